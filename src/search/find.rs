//! Answering a search. The index only suggests: each hit is checked against the caller's access and the
//! entry as it is now, and gets its path from there.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures::future::try_join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{Hit, Hits, Row, Span};
use tidemark_protocol::{Code, EntryId, NamespaceId, Path, limits};
use tidemark_raft::GroupId;
use tidemark_storage::namespace::Target;
use tidemark_text::{Query, Snippet, snippet};

use super::document::{Key, Stamp, Summary};
use super::index::Scoped;
use crate::auth::Caller;
use crate::grouping::by_namespace;
use crate::node::groups::errand::{Errand, read, report};
use crate::service::{Access, Result, Service, blocking, query, unless_absent};
use crate::views::Placement;

const SNIPPET_CHARS: usize = 200;

/// A folder filter is given to the index if the folder holds no more entries than this. The hits of a
/// larger one are sifted afterwards.
const LISTED_ENTRIES: u64 = 20_000;

pub(crate) struct Request {
    pub(crate) text: String,
    pub(crate) namespace: Option<NamespaceId>,
    /// How many of the index's suggestions earlier pages have used up.
    pub(crate) offset: usize,
    pub(crate) limit: usize,
}

/// What is asked of one node's index.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Lookup {
    Find(Scoped),
    Snippets(Query, Vec<Key>),
}

impl Lookup {
    pub(crate) async fn report(self, service: &Service) -> Vec<u8> {
        let index = match service.search.live() {
            Ok(live) => live.follower.consumer.index.clone(),
            Err(problem) => return report::<()>(Err(problem)),
        };
        match self {
            Self::Find(scoped) => report(index.find(&scoped).await),
            Self::Snippets(query, keys) => {
                let texts = index.stored(&keys).await;
                let cut = move |text: &String| snippet(text, &query, SNIPPET_CHARS);
                report(blocking(move || Ok(Vec::from_iter(texts?.iter().map(cut)))).await)
            }
        }
    }

    /// `shard` is None for this node's own index.
    async fn send<T: DeserializeOwned + Send>(
        self,
        service: &Service,
        shard: Option<GroupId>,
    ) -> Result<T> {
        match shard {
            None => read(&self.report(service).await),
            Some(shard) => service.groups.send(shard, Errand::Search(self)).await,
        }
    }
}

/// A namespace to look in.
struct Place {
    access: Access,
    /// Whose index has it.
    shard: Option<GroupId>,
    /// What a hit's path must begin with, if there is a folder filter.
    prefixes: Vec<String>,
    folders: Option<Vec<EntryId>>,
}

struct Searcher<'a> {
    service: &'a Arc<Service>,
    query: Query,
    places: HashMap<NamespaceId, Place>,
}

impl Service {
    pub(crate) async fn search(
        self: &Arc<Self>,
        caller: Arc<Caller>,
        request: Request,
    ) -> Result<Hits> {
        let is_shared = self.search.engine()?.placement() == Placement::Leader;
        let query = Query::parse(&request.text);
        let readable = match request.namespace {
            Some(id) => vec![self.access(caller.clone(), id).await?],
            None => self.readable(&caller).await?,
        };
        let top = request.namespace.or(caller.bounds.namespace).unwrap_or(caller.home());
        let mut places = HashMap::new();
        for access in readable.into_iter().filter(|_| !query.is_empty()) {
            let shard =
                Some(access.shard()).filter(|shard| !is_shared && !self.groups.holds(*shard));
            places
                .insert(access.id(), Place { access, shard, prefixes: Vec::new(), folders: None });
        }
        let mut searcher = Searcher { service: self, query, places };
        searcher.narrow(top).await?;
        searcher.page(request.offset, request.limit).await
    }
}

impl Searcher<'_> {
    /// Applies the folder filter, whose paths are in the namespace `top`.
    async fn narrow(&mut self, top: NamespaceId) -> Result<()> {
        if self.query.filters.folders.iter().any(String::is_empty)
            || self.query.filters.folders.is_empty()
        {
            return Ok(());
        }
        let mut found: HashMap<_, Vec<_>> = HashMap::new();
        for path in self.query.filters.folders.iter().filter_map(|typed| typed.parse::<Path>().ok())
        {
            for (id, path) in self.reach(top, path).await? {
                let Some(place) = self.places.get(&id) else { continue };
                match place
                    .access
                    .ask(query::Folders { target: Target::path(path), limit: LISTED_ENTRIES })
                    .await
                {
                    Err(problem) if problem.code == Code::NotFound => {}
                    folder => found.entry(id).or_default().push(folder?),
                }
            }
        }
        self.places.retain(|id, _| found.contains_key(id));
        for (id, place) in &mut self.places {
            let (paths, folders): (Vec<String>, Vec<_>) =
                found.remove(id).into_iter().flatten().unzip();
            place.prefixes = paths
                .iter()
                .map(|it| if it.is_empty() { String::new() } else { format!("{it}/") })
                .collect();
            place.folders = folders.into_iter().collect::<Option<Vec<_>>>().map(|all| all.concat());
        }
        Ok(())
    }

    /// The folders that a path of `top` stands for: where it leads, and what is mounted below it.
    async fn reach(&self, top: NamespaceId, path: Path) -> Result<Vec<(NamespaceId, Path)>> {
        let Some(Place { access, .. }) = self.places.get(&top) else { return Ok(Vec::new()) };
        let Some(place) = unless_absent(access.clone().follow(path).await)? else {
            return Ok(Vec::new());
        };
        let mounted = place.access.mounted_below(&place.path).await?;
        let tops = mounted.into_iter().map(|id| (id, Path::default()));
        Ok(tops.chain([(place.access.id(), place.path)]).collect())
    }

    async fn page(&self, mut offset: usize, limit: usize) -> Result<Hits> {
        let (mut hits, mut seen, mut margin) = (Vec::new(), HashSet::new(), 1);
        loop {
            let depth = (offset + limit - hits.len() + margin).min(limits::SEARCH_DEPTH);
            let suggested = self.suggest(depth).await?;
            let is_last = suggested.len() < depth || depth == limits::SEARCH_DEPTH;
            let mut rest = suggested.get(offset..).unwrap_or_default();
            seen.extend(suggested[..suggested.len() - rest.len()].iter().map(|it| it.key.id));
            while hits.len() < limit && !rest.is_empty() {
                let (used, current) = self.current(rest, limit - hits.len(), &mut seen).await?;
                (offset, rest) = (offset + used, &rest[used..]);
                hits.extend(self.describe(current).await?);
            }
            if hits.len() == limit || is_last {
                let has_more = !rest.is_empty() || !is_last;
                return Ok(Hits { hits, next_page: has_more.then(|| offset.to_string()) });
            }
            margin = 4 * (margin + limit);
        }
    }

    /// The best of every index that has some of the places.
    async fn suggest(&self, limit: usize) -> Result<Vec<Summary>> {
        let mut by_shard: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (id, place) in &self.places {
            by_shard.entry(place.shard).or_default().push((*id, place.folders.clone()));
        }
        let lookups = by_shard.into_iter().map(|(shard, places)| {
            Lookup::Find(Scoped { query: self.query.clone(), places, limit })
                .send(self.service, shard)
        });
        let found: Vec<Vec<(f32, Summary)>> = try_join_all(lookups).await?;
        let mut found = found.concat();
        found.sort_by(|one, other| other.0.total_cmp(&one.0));
        Ok(found.into_iter().take(limit).map(|(_, summary)| summary).collect())
    }

    /// Up to `wanted` suggestions that are still true, and how many it took to find them.
    async fn current(
        &self,
        suggested: &[Summary],
        wanted: usize,
        seen: &mut HashSet<EntryId>,
    ) -> Result<(usize, Vec<(Summary, Row)>)> {
        let ids = by_namespace(suggested.iter().map(|it| (it.key.id.namespace, it.key.id)));
        let asks = ids.into_iter().filter_map(|(namespace, ids)| {
            Some(self.places.get(&namespace)?.access.ask(query::RowsOf { ids }))
        });
        let rows: HashMap<_, _> =
            try_join_all(asks).await?.into_iter().flat_map(|it| it.rows).collect();
        let (mut used, mut current) = (0, Vec::new());
        while let Some(summary) = suggested.get(used).filter(|_| current.len() < wanted) {
            used += 1;
            // While a namespace is loaded again, a stale twin may come first.
            let Some(row) = rows.get(&summary.key.id) else { continue };
            let prefixes = &self.places[&summary.key.id.namespace].prefixes;
            let is_within =
                prefixes.is_empty() || prefixes.iter().any(|it| row.path.starts_with(it));
            if is_within
                && Stamp::of(row).version == summary.stamp.version
                && seen.insert(summary.key.id)
            {
                current.push((*summary, row.clone()));
            }
        }
        Ok((used, current))
    }

    async fn describe(&self, current: Vec<(Summary, Row)>) -> Result<Vec<Hit>> {
        let mut by_shard: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (Summary { key, .. }, row) in &current {
            let place = &self.places[&key.id.namespace];
            if row
                .version
                .as_ref()
                .is_some_and(|it| it.infection.is_none() || place.access.is_owner())
            {
                by_shard.entry(place.shard).or_default().push(*key);
            }
        }
        let lookups = by_shard.into_iter().map(async |(shard, keys)| {
            let lookup = Lookup::Snippets(self.query.clone(), keys.clone());
            lookup
                .send(self.service, shard)
                .await
                .map(|snippets: Vec<Snippet>| keys.into_iter().zip(snippets))
        });
        let mut snippets: HashMap<_, _> =
            try_join_all(lookups).await?.into_iter().flatten().collect();
        let hits = current.into_iter().filter_map(|(Summary { key, stamp, .. }, row)| {
            let snippet = snippets.remove(&key).unwrap_or_default();
            // It may have been found by a name that it no longer has.
            let is_sure = stamp.name == Stamp::of(&row).name || !snippet.highlights.is_empty();
            is_sure.then(|| hit(key.id, row, snippet))
        });
        Ok(hits.collect())
    }
}

fn hit(file_id: EntryId, row: Row, Snippet { text, highlights }: Snippet) -> Hit {
    let chars = |bytes: usize| text[..bytes].chars().count();
    Hit {
        namespace_id: file_id.namespace,
        file_id,
        path: row.path,
        kind: row.kind,
        size: row.size,
        mtime: row.version.map(|version| version.mtime),
        highlights: highlights
            .iter()
            .map(|it| Span { start: chars(it.start), end: chars(it.end) })
            .collect(),
        snippet: text,
    }
}
