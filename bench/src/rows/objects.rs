//! PUT of new files, then GET of the same ones, beside SeaweedFS.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use http_body_util::BodyExt;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::content::noise;
use crate::http::Rest;
use crate::load;
use crate::report::{Figure, Goal, Unit};
use crate::rig::{Rig, Sides, Trial};
use crate::systems::seaweedfs::{DURABLE, NAME, SeaweedFs};
use crate::systems::tidemark::Service;

#[derive(Clone, Copy)]
struct Shape {
    file_bytes: usize,
    connections: u64,
}

/// In files a second.
struct Rates {
    put: f64,
    get: f64,
}

pub(super) async fn small(rig: &Rig) -> Result<Vec<Figure>> {
    let sides = compare(rig, Shape { file_bytes: 4 << 10, connections: 64 }).await?;
    let (what, unit) = ("PUT of new 4 KiB files, 64 connections", Unit::PerSecond);
    Ok(vec![
        sides.figure(what, NAME, unit, |it| it.put).goal(Goal::Times(3.0)),
        sides.figure("GET of those", NAME, unit, |it| it.get).goal(Goal::Times(2.0)),
    ])
}

pub(super) async fn large(rig: &Rig) -> Result<Vec<Figure>> {
    let shape = Shape { file_bytes: 4 << 20, connections: 4 };
    let (sides, bytes) = (compare(rig, shape).await?, shape.file_bytes as f64);
    let (what, unit) = ("PUT of new 4 MiB files, 4 connections", Unit::BytesPerSecond);
    Ok(vec![
        sides.figure(what, NAME, unit, |it| it.put * bytes).goal(Goal::Times(1.5)),
        sides.figure("GET of those", NAME, unit, |it| it.get * bytes).goal(Goal::Times(1.0)),
    ])
}

async fn compare(rig: &Rig, shape: Shape) -> Result<Sides<Rates>> {
    rig.alternate(
        async |trial| {
            let service = Service::single(trial).await?;
            let root = format!("/v1/namespaces/{}/content", service.home().await?.namespace_id);
            let (address, token) = (service.addresses[0], Some(service.token.as_str()));
            put_and_get(trial, shape, Target { address, token, root: &root, put_query: "" }).await
        },
        async |trial| {
            let weed = SeaweedFs::start(trial).await?;
            let target = Target { address: weed.filer, token: None, root: "", put_query: DURABLE };
            put_and_get(trial, shape, target).await
        },
    )
    .await
}

struct Target<'a> {
    address: SocketAddr,
    token: Option<&'a str>,
    root: &'a str,
    put_query: &'static str,
}

async fn put_and_get(trial: &Trial<'_>, shape: Shape, target: Target<'_>) -> Result<Rates> {
    let mut workers = Vec::new();
    for index in 0..shape.connections {
        workers.push(Worker {
            rest: Rest::open(target.address, target.token).await?,
            folder: format!("{}/folder-{index}", target.root),
            put_query: target.put_query,
            file_bytes: shape.file_bytes,
            first_seed: index << 32,
            checksums: Vec::new(),
            reads: 0,
        });
    }
    let (workers, put) = load::measure(&trial.rig.scale, workers, Worker::put).await?;
    rustix::fs::sync();
    let (mut workers, get) = load::measure(&trial.rig.scale, workers, Worker::get).await?;
    for worker in &mut workers {
        while worker.reads < worker.checksums.len() {
            worker.get().await?;
        }
    }
    Ok(Rates { put: put.per_second, get: get.per_second })
}

/// Fills a folder of its own, and reads it back in rounds.
struct Worker {
    rest: Rest,
    folder: String,
    put_query: &'static str,
    file_bytes: usize,
    first_seed: u64,
    checksums: Vec<u64>,
    reads: usize,
}

impl Worker {
    async fn put(&mut self) -> Result<()> {
        let file = self.checksums.len();
        let content = noise(self.first_seed + file as u64, self.file_bytes);
        self.checksums.push(xxh3_64(&content));
        let route = format!("{}/{file}.bin{}", self.folder, self.put_query);
        self.rest.put(&route, content.into()).await
    }

    async fn get(&mut self) -> Result<()> {
        let file = self.reads % self.checksums.len();
        let route = format!("{}/{file}.bin", self.folder);
        let (mut body, mut checksum) = (self.rest.download(&route).await?, Xxh3Default::new());
        while let Some(frame) = body.frame().await {
            checksum.update(&frame?.into_data().unwrap_or_default());
        }
        ensure!(checksum.digest() == self.checksums[file], "{route} came back changed");
        self.reads += 1;
        Ok(())
    }
}
