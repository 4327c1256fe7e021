//! The calls of one round. Each write has content that no other has.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde::Serialize;
use tidemark_client::{Client, Config, PutContent};
use tidemark_protocol::wire::NewNamespace;
use tidemark_protocol::{Cursor, EntryId, NamespaceId, VersionId};
use tokio::time::{Instant, sleep_until};

use super::stage::Stage;
use crate::history::{History, Log, Source};
use crate::service::ATTEMPT_LIMIT;

/// That a round begins with, and that it may grow to.
const NAMESPACES: usize = 2;
const MOST_NAMESPACES: usize = 5;

/// In each namespace, that writers contend for.
const SHARED_FILES: u32 = 2;

/// For each region.
const ACTORS: usize = 4;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "f", content = "value", rename_all = "lowercase")]
pub(super) enum Call {
    Put { region: usize, namespace: NamespaceId, path: String, label: u64 },
    Read { region: usize, namespace: NamespaceId },
    Create { region: usize },
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Answer {
    pub cursor: Cursor,
    pub version: Option<(EntryId, VersionId)>,
}

pub(super) struct Traffic<'a> {
    pub history: &'a History,
    pub log: Log<Call, Answer>,
    pub namespaces: RefCell<Vec<NamespaceId>>,
    /// By region and node. Each makes one attempt, at that node.
    clients: [Vec<Client>; 2],
    /// The latest version of each path that anybody was told of.
    bases: RefCell<HashMap<(NamespaceId, String), VersionId>>,
}

impl Call {
    pub(super) fn region(&self) -> usize {
        let (Self::Put { region, .. } | Self::Read { region, .. } | Self::Create { region }) = self;
        *region
    }
}

/// Some are of several chunks.
pub(super) fn content(label: u64) -> Vec<u8> {
    let length = if label.is_multiple_of(64) { 1 << 20 } else { 100 };
    [&label.to_be_bytes()[..], &tidemark_testbed::noise(label, length)].concat()
}

impl<'a> Traffic<'a> {
    pub(super) async fn open(stage: &Stage, history: &'a History) -> Result<Self> {
        let mut namespaces = Vec::new();
        while namespaces.len() < NAMESPACES {
            namespaces.push(stage.regions[0].service.new_namespace(super::NAME).await?);
        }
        stage.level().await?;
        let [east, west] = stage.regions.each_ref().map(|region| {
            let (patience, config) = (Duration::ZERO, region.service.config.clone());
            let config =
                Config { patience, stall_timeout: ATTEMPT_LIMIT, follow_regions: false, ..config };
            let single =
                |url: &_| Client::new(Config { urls: vec![Clone::clone(url)], ..config.clone() });
            config.urls.iter().map(single).collect::<Result<_, _>>()
        });
        let (log, bases) = Default::default();
        Ok(Self { history, log, namespaces: namespaces.into(), clients: [east?, west?], bases })
    }

    /// The traffic lasts as long as `faults`.
    pub(super) async fn drive<T>(
        &self,
        rate: u32,
        rng: &mut StdRng,
        faults: impl Future<Output = T>,
    ) -> T {
        let (period, is_over) = (Duration::from_secs(ACTORS as u64) / rate, &Cell::new(false));
        let actors = (0..2 * ACTORS).map(|index| {
            let (mut rng, region) = (StdRng::from_rng(rng), index % 2);
            async move {
                while !is_over.get() {
                    let next = Instant::now() + period.mul_f64(rng.random_range(0.0..2.0));
                    self.step(region, &mut rng).await;
                    sleep_until(next).await;
                }
            }
        });
        let actors = join_all(actors);
        let faults = async {
            let outcome = faults.await;
            is_over.set(true);
            outcome
        };
        tokio::join!(faults, actors).0
    }

    fn choose(&self, region: usize, rng: &mut StdRng) -> Call {
        let namespaces = self.namespaces.borrow();
        let (namespace, label) = (*namespaces.choose(rng).expect("not empty"), rng.random::<u64>());
        let put = |path| Call::Put { region, namespace, path, label };
        match rng.random_range(0..40) {
            0 if namespaces.len() < MOST_NAMESPACES => Call::Create { region },
            0..8 => Call::Read { region, namespace },
            8..24 => put(format!("shared-{}", rng.random_range(..SHARED_FILES))),
            // A commit of two events.
            _ => put(format!("{label}/own")),
        }
    }

    async fn step(&self, region: usize, rng: &mut StdRng) {
        let (call, index) =
            (self.choose(region, rng), rng.random_range(..self.clients[region].len()));
        let (client, node) = (&self.clients[region][index], region * self.clients[0].len() + index);
        let source = Source { workload: super::NAME, process: self.history.new_process(), node };
        let op = self.history.record(source, call.clone(), self.send(client, call)).await;
        self.log.borrow_mut().push(op);
    }

    async fn send(&self, client: &Client, call: Call) -> tidemark_client::Result<Answer> {
        let described = match call {
            Call::Read { namespace, .. } => client.namespace(namespace).await?,
            Call::Create { .. } => {
                let name = format!("jepsen-made-{:016x}", rand::random::<u64>());
                let new = NewNamespace { name, case: Default::default(), idempotency_key: None };
                let made = client.create_namespace(new).await?;
                self.namespaces.borrow_mut().push(made.namespace_id);
                made
            }
            Call::Put { namespace, path, label, .. } => {
                let (file, key) = (path.parse().expect("a valid path"), (namespace, path));
                let base_version_id = self.bases.borrow().get(&key).copied();
                let options = PutContent { base_version_id, ..PutContent::default() };
                let put =
                    client.put_content(namespace, &file, content(label).into(), options).await?;
                self.bases
                    .borrow_mut()
                    .extend(put.file_version_id.filter(|_| !put.conflict).map(|id| (key, id)));
                return Ok(Answer {
                    cursor: put.cursor,
                    version: put.file_version_id.map(|id| (put.file_id, id)),
                });
            }
        };
        Ok(Answer { cursor: described.cursor, version: None })
    }
}
