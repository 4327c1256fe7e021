//! Collection and rewind, on one node. These rows have no peer.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tidemark_protocol::wire::{Copied, GcReport, Namespace, Rewound, Usage, VerifyReport};
use tidemark_protocol::{Chunk, frame, limits};
use tokio::time::sleep;

use crate::http::Rest;
use crate::load::{self, timed};
use crate::report::{Figure, Goal, Unit, number};
use crate::rig::{Rig, Trial};
use crate::systems::tidemark::{Commits, Service};
use crate::systems::{Cluster, Writer};

const CHUNK_BYTES: usize = 256;

/// Each pack loses the files of one folder, so every pack is sparse.
const FOLDERS: usize = 5;

/// About 3,000 commits a second in all, which leaves the pass some of the two cores.
const WRITERS: usize = 64;
const PERIOD: Duration = Duration::from_millis(20);

/// The home namespace.
struct Drive {
    rest: Rest,
    route: String,
}

impl Drive {
    async fn of(service: &Service) -> Result<Self> {
        let route = format!("/v1/namespaces/{}", service.home().await?.namespace_id);
        Ok(Self { rest: service.connect(0).await?, route })
    }

    async fn call<T: serde::de::DeserializeOwned>(&mut self, rest: &str, json: Value) -> Result<T> {
        self.rest.call(&format!("{}/{rest}", self.route), json).await
    }

    /// Gives every file new content, of so many chunks.
    async fn fill(&mut self, files: usize, chunks_each: usize) -> Result<()> {
        let files = Vec::from_iter(0..files);
        for batch in files.chunks(limits::COMMIT_OPS.min(limits::BATCH_CHUNKS / chunks_each)) {
            let mut frames = Vec::new();
            let mut chunk = |_| {
                let content: [u8; CHUNK_BYTES] = rand::random();
                let chunk = Chunk::of(&content);
                frames.extend(frame::encode_header(chunk).iter().chain(&content));
                chunk
            };
            let ops = batch.iter().map(|file| {
                let path = format!("{}/{}/{file}", file % FOLDERS, file / 1000);
                let chunks = Vec::from_iter((0..chunks_each).map(&mut chunk));
                json!({"op": "put", "path": path, "chunks": chunks, "onConflict": "replace"})
            });
            let commit = json!({"ops": ops.collect::<Value>()});
            self.rest.post_bytes(&format!("{}/chunks", self.route), frames.into()).await?;
            self.call::<Value>("commit", commit).await?;
        }
        Ok(())
    }

    async fn gc(&mut self) -> Result<GcReport> {
        self.ask("/v1/admin/gc").await
    }

    /// With no body: one that is left unread ends the connection.
    async fn ask<T: serde::de::DeserializeOwned>(&mut self, route: &str) -> Result<T> {
        Ok(serde_json::from_slice(&self.rest.post(route, String::new()).await?)?)
    }

    async fn verify(&mut self) -> Result<u64> {
        let (mut chunks, mut page) = (0, Some(String::new()));
        while let Some(from) = page {
            let report: VerifyReport = self.ask(&format!("/v1/admin/verify?page={from}")).await?;
            ensure!(report.findings.is_empty(), "verify found {:?}", report.findings);
            (chunks, page) = (chunks + report.counts.chunks, report.next_page);
        }
        Ok(chunks)
    }
}

pub(super) async fn collect(rig: &Rig) -> Result<Vec<Figure>> {
    let [seconds, quiet_p99, busy_p99] = rig.runs(collect_once).await?;
    let what =
        format!("A pass over {} chunks, a fifth of them dead", number(rig.scale.most_files as f64));
    let p99 = Figure::new("Commit p99 during it", Unit::Seconds, busy_p99);
    Ok(vec![
        Figure::new(what, Unit::Seconds, seconds).goal(Goal::Under(30.0)),
        p99.beside("no pass", quiet_p99).goal(Goal::Times(0.5)),
    ])
}

async fn collect_once(trial: &Trial<'_>) -> Result<[f64; 3]> {
    const CHUNKS_EACH: usize = 10;
    let (scale, service) = (&trial.rig.scale, Service::forgetful(trial).await?);
    let mut drive = Drive::of(&service).await?;
    drive.fill(scale.most_files / CHUNKS_EACH, CHUNKS_EACH).await?;
    drive.call::<Value>("commit", json!({"ops": [{"op": "delete", "path": "0"}]})).await?;
    let commits = Commits::over(service, 16).await?;
    let mut writers = Vec::new();
    for index in 0..WRITERS {
        writers.push(commits.writer(0, index).await?);
    }
    rustix::fs::sync();

    let (writers, ..) = load::beside(sleep(scale.warm_up), PERIOD, writers, Writer::commit).await?;
    let (writers, quiet, ()) =
        load::beside(sleep(scale.load), PERIOD, writers, Writer::commit).await?;
    let (_, busy, pass) = load::beside(timed(drive.gc()), PERIOD, writers, Writer::commit).await?;
    let (seconds, GcReport { counts, .. }) = pass?;
    let dead = (scale.most_files / FOLDERS) as u64;
    ensure!(counts.chunks_deleted == dead && counts.packs_rewritten > 0, "the pass did {counts:?}");
    ensure!(drive.verify().await? >= scale.most_files as u64 - dead, "live chunks are gone");
    Ok([seconds, quiet.p99_seconds, busy.p99_seconds])
}

pub(super) async fn rewind(rig: &Rig) -> Result<Vec<Figure>> {
    let [preview, rewind, copy, verify] = rig.runs(rewind_once).await?;
    let what = format!("A rewind of {} edited files", number(rig.scale.unchanged_files as f64));
    Ok(vec![
        Figure::new(what, Unit::Seconds, rewind).goal(Goal::Under(10.0)),
        Figure::new("Its preview", Unit::Seconds, preview),
        Figure::new("A copy of those files", Unit::Seconds, copy),
        Figure::new("`admin verify` of all that", Unit::Seconds, verify),
    ])
}

async fn rewind_once(trial: &Trial<'_>) -> Result<[f64; 4]> {
    let (files, service) = (trial.rig.scale.unchanged_files, Service::single(trial).await?);
    let mut drive = Drive::of(&service).await?;
    drive.fill(files, 1).await?;
    let Namespace { cursor, size, .. } = service.home().await?;
    drive.fill(files, 2).await?;

    let request = |preview| json!({"seq": cursor.seq, "preview": preview});
    let (preview, _) = timed(drive.call::<Rewound>("rewind", request(true))).await?;
    let (rewind, rewound) = timed(drive.call::<Rewound>("rewind", request(false))).await?;
    let is_back = rewound.counts.updated == files as u64 && service.home().await?.size == size;
    ensure!(is_back, "the rewind did {:?}", rewound.counts);
    let (copy, _) = timed(drive.call::<Copied>("copy", json!({"path": "", "to": "copy"}))).await?;
    let usage: Usage = drive.rest.get(&format!("{}/usage", drive.route)).await?;
    ensure!((usage.size, usage.unique_bytes) == (2 * size, 3 * size), "the copy left {usage:?}");
    Ok([preview, rewind, copy, timed(drive.verify()).await?.0])
}
