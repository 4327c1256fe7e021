//! One index on the server. A document's external version is its seq, so the server itself turns a
//! late write away. It forgets a deleted document's version after a minute, hence the tombstones.

use std::ops::Range;

use async_trait::async_trait;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidemark_protocol::wire::IndexCounts;
use tidemark_protocol::{Code, EntryId, Hash, NamespaceId, Seq};

use super::query::{self, term};
use super::{Server, failed};
use crate::gentle::gently;
use crate::search::document::{Document, Key, Stamp, State, Summary};
use crate::search::index::{Index, Removal, Scoped};
use crate::service::{Result, now};
use crate::views::{Checkpoint, Load};

const PAGE: usize = 5000;

const SUMMARY: [&str; 5] = ["file_id", "load", "seq", "state", "stamp"];
const TOKENS: [&str; 4] = ["name_words", "name_parts", "text_words", "text_parts"];

pub(super) fn definition() -> Value {
    let (keyword, long) = (json!({"type": "keyword"}), json!({"type": "long"}));
    let mut properties = json!({
        "namespace": keyword, "state": keyword, "types": keyword, "parsed": keyword,
        "load": long, "id": long, "size": long, "mtime": long, "written": long,
        "stamp": {"properties": {"parent": long}},
    });
    for field in TOKENS {
        properties[field] = json!({"type": "text", "analyzer": "whitespace"});
    }
    json!({
        "settings": {"auto_expand_replicas": "0-1", "translog.durability": "request"},
        "mappings": {"dynamic": false, "_source": {"excludes": TOKENS}, "properties": properties},
    })
}

pub(super) struct Remote {
    pub(super) server: Server,
    pub(super) alias: String,
}

/// A [`Summary`], as its fields are named there.
#[derive(Serialize, Deserialize)]
struct Head {
    file_id: EntryId,
    load: Load,
    seq: Seq,
    state: State,
    stamp: Stamp,
}

#[derive(Deserialize)]
struct Found<T> {
    #[serde(rename = "_score")]
    score: Option<f32>,
    #[serde(rename = "_source")]
    source: T,
    #[serde(default)]
    sort: Value,
}

impl From<Head> for Summary {
    fn from(Head { file_id, load, seq, state, stamp }: Head) -> Self {
        Self { key: Key { load, id: file_id }, seq, state, stamp }
    }
}

fn id(Key { load, id }: Key) -> String {
    format!("{:x}-{:x}", load.0, id.seq.0)
}

fn source(Document { summary, error, body }: Document) -> Value {
    let Summary { key: Key { load, id }, seq, state, stamp } = summary;
    let mut source = json!(Head { file_id: id, load, seq, state, stamp });
    let mut set = |field: &str, value: Value| source[field] = value;
    set("namespace", json!(id.namespace));
    set("id", json!(id.seq));
    set("error", json!(error));
    set("written", json!((state == State::Tombstone).then(|| now().unix_ms())));
    if let Some(body) = body {
        let tokens = [body.name.words, body.name.parts, body.text.words, body.text.parts];
        TOKENS.into_iter().zip(tokens).for_each(|(field, tokens)| set(field, tokens.into()));
        set("stored", body.stored.into());
        set("parsed", json!(body.parsed));
        set("types", body.types.into());
        set("size", json!(body.size.map(|(size, _)| size)));
        set("mtime", json!(body.size.map(|(_, mtime)| mtime)));
    }
    source
}

/// The lines of a bulk request for a write that is conditional on its version.
fn item(id: String, version: u64, source: Value) -> Vec<u8> {
    let action = json!({"index": {"_id": id, "version": version, "version_type": "external_gte"}});
    let mut lines = Vec::new();
    for line in [action, source] {
        serde_json::to_writer(&mut lines, &line).expect("JSON serialises");
        lines.push(b'\n');
    }
    lines
}

impl Remote {
    /// For each item, why it will never be taken. If they are too large together, each goes alone.
    async fn send(&self, items: &[Vec<u8>]) -> Result<Vec<Option<String>>> {
        match self.send_bulk(items.concat(), items.len()).await {
            Err(problem) if problem.code == Code::TooLarge => {}
            sent => return sent,
        }
        let mut refusals = Vec::new();
        for item in items {
            match self.send_bulk(item.clone(), 1).await {
                Err(problem) if problem.code == Code::TooLarge => {
                    refusals.push(Some(problem.detail.to_string()));
                }
                sent => refusals.extend(sent?),
            }
        }
        Ok(refusals)
    }

    /// A bulk reply is a success even if each item failed.
    async fn send_bulk(&self, lines: Vec<u8>, count: usize) -> Result<Vec<Option<String>>> {
        let route = format!(
            "{}/_bulk?require_alias=true&filter_path=items.*.status,items.*.error",
            self.alias
        );
        let reply: Value = self.server.post_lines(&route, lines).await?;
        let items = reply["items"].as_array().filter(|items| items.len() == count);
        let judge = |item: &Value| {
            let (status, error) = (&item["index"]["status"], &item["index"]["error"]["type"]);
            match status.as_u64() {
                // A conflict means that something newer is there.
                Some(200 | 201 | 409) => Ok(None),
                // Its reason may quote the file, so only its type is kept.
                Some(400) => Ok(Some(format!("the search server refused it: {error}"))),
                _ => Err(failed(format!("{status} {error}"))),
            }
        };
        items
            .ok_or_else(|| failed("its reply does not fit the request"))?
            .iter()
            .map(judge)
            .collect()
    }

    /// Users' searches go here, since another node may switch and delete this index at any time.
    fn live_alias(&self) -> &str {
        &self.server.prefix
    }

    async fn search<T: DeserializeOwned>(&self, body: Value) -> Result<Vec<Found<T>>> {
        self.search_in(&self.alias, body).await
    }

    async fn search_in<T: DeserializeOwned>(
        &self,
        alias: &str,
        mut body: Value,
    ) -> Result<Vec<Found<T>>> {
        body["track_total_hits"] = false.into();
        let route = format!("{alias}/_search?allow_partial_search_results=false");
        let mut reply: Value = self.server.post(&route, &body).await?;
        serde_json::from_value(reply["hits"]["hits"].take()).map_err(failed)
    }

    /// All that match. `order` is a field in which no two of them are alike.
    async fn scan<T: DeserializeOwned>(
        &self,
        filter: Value,
        order: &str,
        fields: &[&str],
    ) -> Result<Vec<T>> {
        self.refresh().await?;
        let mut body = json!({"query": {"bool": {"filter": filter}}, "sort": [order], "_source": fields, "size": PAGE});
        let mut all = Vec::new();
        loop {
            let page = self.search::<T>(body.clone()).await?;
            let next = page.get(PAGE - 1).map(|last| last.sort.clone());
            all.extend(page.into_iter().map(|found| found.source));
            let Some(next) = next else { return Ok(all) };
            body["search_after"] = next;
        }
    }

    async fn refresh(&self) -> Result<()> {
        let request =
            self.server.request(reqwest::Method::POST, &format!("{}/_refresh", self.alias));
        self.server.send::<IgnoredAny>(request).await.map(drop)
    }
}

#[async_trait]
impl Index for Remote {
    async fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        let found: Vec<Value> =
            self.scan(term("state", "checkpoint"), "namespace", &["checkpoint"]).await?;
        found
            .into_iter()
            .map(|mut it| serde_json::from_value(it["checkpoint"].take()).map_err(failed))
            .collect()
    }

    async fn write(&self, documents: Vec<Document>) -> Result<Vec<(Summary, String)>> {
        let summaries: Vec<_> = documents.iter().map(|document| document.summary).collect();
        let items =
            documents.into_iter().map(|it| item(id(it.summary.key), it.summary.seq.0, source(it)));
        let refusals = self.send(&gently(move || Vec::from_iter(items)).await).await?;
        Ok(summaries
            .into_iter()
            .zip(refusals)
            .filter_map(|(summary, why)| Some((summary, why?)))
            .collect())
    }

    async fn remove(&self, removal: Removal) -> Result<()> {
        let query = match removal {
            Removal::Namespace(namespace) => term("namespace", namespace),
            Removal::OtherLoads(namespace, load) => json!({"bool": {
                "filter": term("namespace", namespace),
                "must_not": [term("load", load), term("state", "checkpoint")],
            }}),
            Removal::Tombstones(before) => json!({"range": {"written": {"lt": before.unix_ms()}}}),
        };
        let route = format!("{}/_delete_by_query?conflicts=proceed", self.alias);
        let reply: Value = self.server.post(&route, &json!({ "query": query })).await?;
        let is_whole = reply["failures"] == json!([]) && reply["timed_out"] == false;
        if is_whole { Ok(()) } else { Err(failed("a delete was cut short")) }
    }

    async fn commit(&self, checkpoints: Vec<Checkpoint>) -> Result<()> {
        // First, so that whoever sees a checkpoint can also find all that came before it.
        self.refresh().await?;
        for page in checkpoints.chunks(PAGE) {
            let items = page.iter().map(|checkpoint| {
                let namespace = checkpoint.cursor.namespace;
                let source = json!({"namespace": namespace, "state": "checkpoint", "checkpoint": checkpoint});
                item(namespace.to_string(), checkpoint.at.unix_ms().max(0) as u64, source)
            });
            if let Some(why) = self.send(&Vec::from_iter(items)).await?.into_iter().flatten().next()
            {
                return Err(failed(why));
            }
        }
        Ok(())
    }

    /// What was written stays, and is written again.
    async fn abort(&self) -> Result<()> {
        Ok(())
    }

    async fn find(&self, scoped: &Scoped) -> Result<Vec<(f32, Summary)>> {
        let body =
            json!({"query": query::search(scoped), "_source": SUMMARY, "size": scoped.limit});
        let found = self.search_in::<Head>(self.live_alias(), body).await?.into_iter();
        Ok(found.map(|found| (found.score.unwrap_or_default(), found.source.into())).collect())
    }

    async fn stored(&self, keys: &[Key]) -> Result<Vec<String>> {
        let ids = json!({"ids": Vec::from_iter(keys.iter().copied().map(id))});
        let reply: Value =
            self.server.post(&format!("{}/_mget?_source=stored", self.live_alias()), &ids).await?;
        let text = |index: usize| {
            reply["docs"][index]["_source"]["stored"].as_str().unwrap_or_default().to_owned()
        };
        Ok((0..keys.len()).map(text).collect())
    }

    async fn parsed(&self, namespace: NamespaceId, content: Hash) -> Result<Option<String>> {
        let filter = [term("namespace", namespace), term("parsed", content)];
        let body = json!({"query": {"bool": {"filter": filter}}, "_source": ["stored"], "size": 1});
        Ok(self
            .search::<Value>(body)
            .await?
            .first()
            .and_then(|it| it.source["stored"].as_str())
            .map(str::to_owned))
    }

    async fn summaries(&self, load: Load, ids: Range<Seq>) -> Result<Vec<Summary>> {
        let filter =
            json!([term("load", load), {"range": {"id": {"gte": ids.start, "lt": ids.end}}}]);
        Ok(self.scan::<Head>(filter, "id", &SUMMARY).await?.into_iter().map(Into::into).collect())
    }

    async fn dead_letters(&self, limit: usize) -> Result<Vec<(Summary, String)>> {
        let body = json!({"query": term("state", State::Dead), "_source": {"excludes": ["stored"]}, "size": limit});
        let letter = |Found { source, .. }: Found<Value>| {
            let error = source["error"].as_str().unwrap_or_default().to_owned();
            Ok((serde_json::from_value::<Head>(source).map_err(failed)?.into(), error))
        };
        self.search(body).await?.into_iter().map(letter).collect()
    }

    async fn counts(&self) -> Result<IndexCounts> {
        let body = json!({"size": 0, "aggs": {"states": {"terms": {"field": "state"}}}});
        let reply: Value = self.server.post(&format!("{}/_search", self.alias), &body).await?;
        let buckets = reply["aggregations"]["states"]["buckets"].as_array().into_iter().flatten();
        let count = |state| {
            let bucket = buckets.clone().find(|bucket| bucket["key"] == json!(state));
            bucket.and_then(|bucket| bucket["doc_count"].as_u64()).unwrap_or_default()
        };
        let (documents, tombstones) = (count(State::Live), count(State::Tombstone));
        Ok(IndexCounts { documents, tombstones, dead_letters: count(State::Dead) })
    }
}
