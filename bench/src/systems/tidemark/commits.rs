//! Conditional commits over REST, each writer on a connection of its own.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;
use tidemark_protocol::wire::{History, Namespace};
use tidemark_protocol::{Chunk, NamespaceId, VersionId, manifest_hash};

use super::Service;
use crate::http::Rest;
use crate::process::Process;
use crate::rig::Trial;
use crate::systems::{Cluster, Writer, value};

const NAMESPACES: usize = 16;

/// A service whose namespaces hold the chunks of both values. Writers take the namespaces in turn.
pub(crate) struct Commits {
    pub(crate) service: Service,
    pub(crate) namespaces: Vec<NamespaceId>,
}

impl Commits {
    pub(crate) async fn over(service: Service, count: usize) -> Result<Self> {
        let mut rest = service.connect(0).await?;
        let mut namespaces = Vec::new();
        for index in 0..count {
            let new = json!({ "name": format!("bench-{index}") }).to_string();
            let made: Namespace = serde_json::from_slice(&rest.post("/v1/namespaces", new).await?)?;
            let id = made.namespace_id;
            for nth in 0..2 {
                rest.put(&format!("/v1/namespaces/{id}/content/{nth}"), value(nth).into()).await?;
            }
            namespaces.push(id);
        }
        Ok(Self { service, namespaces })
    }
}

impl Cluster for Commits {
    type Writer = FileWriter;

    async fn start(trial: &Trial<'_>, nodes: usize) -> Result<Self> {
        let service = match nodes {
            1 => Service::single(trial).await?,
            _ => Service::cluster(trial, nodes).await?,
        };
        Self::over(service, NAMESPACES).await
    }

    fn processes(&mut self) -> &mut [Process] {
        &mut self.service.processes
    }

    async fn leader(&self, trial: &Trial<'_>) -> Result<usize> {
        if self.service.processes.len() == 1 { Ok(0) } else { self.service.leader(trial) }
    }

    async fn writer(&self, node: usize, index: usize) -> Result<FileWriter> {
        let namespace = self.namespaces[index % self.namespaces.len()];
        let path = format!("file-{index}");
        let put = |nth| {
            let chunks = json!([Chunk::of(value(nth))]);
            format!(r#""op":"put","path":"{path}","onConflict":"fail","chunks":{chunks}"#)
        };
        Ok(FileWriter {
            rest: self.service.connect(node).await?,
            route: format!("/v1/namespaces/{namespace}/commit"),
            history_route: format!("/v1/namespaces/{namespace}/versions/{path}"),
            puts: [put(0), put(1)],
            version: None,
            commits: 0,
        })
    }

    async fn verify(&self, node: usize, writer: &FileWriter) -> Result<()> {
        let (mut rest, route) = (self.service.connect(node).await?, &writer.history_route);
        let History { mut versions, mut next_page, .. } = rest.get(route).await?;
        while let Some(page) = next_page {
            let more: History = rest.get(&format!("{route}?page={page}")).await?;
            versions.extend(more.versions);
            next_page = more.next_page;
        }
        let current = &versions.first().with_context(|| format!("{route} is empty"))?.version;
        let found = (versions.len(), Some(current.file_version_id), current.manifest_hash);
        let manifest = manifest_hash(&[Chunk::of(value(writer.commits))]);
        let expected = (writer.commits, writer.version, manifest);
        ensure!(found == expected, "{route} should end at {expected:?}, but ends at {found:?}");
        Ok(())
    }
}

pub(crate) struct FileWriter {
    rest: Rest,
    route: String,
    history_route: String,
    /// For each value, the fields of the op that never change.
    puts: [String; 2],
    version: Option<VersionId>,
    commits: usize,
}

/// As much of a reply as a writer needs.
#[derive(Deserialize)]
struct Committed {
    results: [Outcome; 1],
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    file_version_id: VersionId,
    conflict: bool,
}

impl Writer for FileWriter {
    async fn commit(&mut self) -> Result<()> {
        let (key, put) = (rand::random::<u128>(), &self.puts[(self.commits + 1) % 2]);
        let base = serde_json::to_string(&self.version)?;
        let body = format!(
            r#"{{"idempotencyKey":"{key:032x}","ops":[{{{put},"baseVersionId":{base}}}]}}"#
        );
        let reply = self.rest.post(&self.route, body).await?;
        let Committed { results: [outcome] } = serde_json::from_slice(&reply)?;
        let version = Some(outcome.file_version_id);
        ensure!(!outcome.conflict && version != self.version, "a commit made no new version");
        self.version = version;
        self.commits += 1;
        Ok(())
    }
}
