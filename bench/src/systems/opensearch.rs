//! OpenSearch as one would use it directly: the standard analyser, bulk loads, and highlights.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::http::Rest;

pub(crate) const NAME: &str = "OpenSearch";

const BULK_BYTES: usize = 5 << 20;
const LOADERS: usize = 2;

/// As much of a file as Tidemark indexes, and as much as it makes snippets from.
const TEXT_BYTES: usize = 8 << 20;
const HIGHLIGHTED_CHARS: usize = 256 << 10;

pub(crate) struct OpenSearch(tidemark_testbed::OpenSearch);

impl OpenSearch {
    pub(crate) async fn start() -> Result<Self> {
        let server =
            Self(tidemark_testbed::OpenSearch::start_in(&std::env::temp_dir(), "2g").await);
        let index = json!({
            "settings": {"number_of_replicas": 0, "refresh_interval": -1},
            "mappings": {"properties": {"name": {"type": "text"}, "text": {"type": "text"}}},
        });
        server.connect().await?.put_json("/files", index).await?;
        Ok(server)
    }

    pub(crate) async fn connect(&self) -> Result<Rest> {
        Rest::open(self.0.address(), None).await
    }

    /// Returns when they can be found.
    pub(crate) async fn load(&self, files: &[PathBuf]) -> Result<()> {
        let loader = async |first: usize| {
            let (mut rest, mut lines) = (self.connect().await?, String::new());
            let mut share = files.iter().skip(first).step_by(LOADERS).peekable();
            while let Some(file) = share.next() {
                let content = std::fs::read(file)?;
                let text = String::from_utf8_lossy(&content[..content.len().min(TEXT_BYTES)]);
                let name = file.file_name().unwrap_or_default().to_string_lossy();
                lines += &format!("{{\"index\":{{}}}}\n{}\n", json!({"name": name, "text": text}));
                if lines.len() >= BULK_BYTES || share.peek().is_none() {
                    let reply = rest
                        .post("/files/_bulk?filter_path=errors", std::mem::take(&mut lines))
                        .await?;
                    ensure!(reply == r#"{"errors":false}"#, "a bulk load failed");
                }
            }
            Ok(())
        };
        try_join_all((0..LOADERS).map(loader)).await?;
        self.connect().await?.post("/files/_refresh", String::new()).await.map(drop)
    }

    /// How many hits its first page has.
    pub(crate) async fn search(rest: &mut Rest, query: &str) -> Result<usize> {
        let body = json!({
            "query": {"simple_query_string": {"query": query, "fields": ["name^4", "text"], "default_operator": "and"}},
            "highlight": {"fields": {"text": {"number_of_fragments": 1}}, "max_analyzer_offset": HIGHLIGHTED_CHARS},
            "_source": ["name"],
            "track_total_hits": false,
            "size": 20,
        });
        let reply: Value = rest.call("/files/_search", body).await?;
        Ok(reply["hits"]["hits"].as_array().map_or(0, Vec::len))
    }
}
