//! A round: fresh namespaces, traffic under faults, healing, and the checks. A run is rounds on one
//! cluster, so its memory and the time of a check do not grow with its length.

use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::{join_all, try_join_all};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tidemark_protocol::Cursor;
use tidemark_protocol::wire::Commit;
use tokio::time::{Instant, sleep_until};

use crate::cluster::{Cluster, compare_digests};
use crate::history::History;
use crate::report::Report;
use crate::service::{RECOVERY_LIMIT, Service, eventually};
use crate::workload::{Actor, Kind, Running, put_link};

/// For each node, so that calls overlap even on one.
const ACTORS: usize = 2;

pub(crate) struct Rounds<'a> {
    pub service: &'a Service,
    pub cluster: Option<&'a Cluster>,
    pub history: &'a History,
    pub workloads: &'a [Kind],
    pub rate: u32,
    pub scratch: &'a Path,
    pub rng: StdRng,
    /// Where each namespace of the earlier rounds ended.
    pub past: Vec<Cursor>,
}

impl<'a> Rounds<'a> {
    /// The traffic lasts as long as `faults`.
    pub(crate) async fn play(
        &mut self,
        faults: impl Future<Output = Result<()>>,
        report: &mut Report,
    ) -> Result<()> {
        let scratch = self.scratch.join("round");
        fs::create_dir_all(&scratch)?;
        let mut running = Vec::new();
        for kind in self.workloads {
            let workload = (kind.open)(self.service, &scratch).await;
            running.push((
                kind.name,
                workload.with_context(|| format!("cannot begin {}", kind.name))?,
            ));
        }
        let start = Instant::now();
        let raged = self.drive(&running, faults).await;
        report.traffic += start.elapsed();
        report.rounds += 1;
        report.note("harness", raged.map(|()| Vec::new()));

        let start = Instant::now();
        report.note("recovery", self.recover().await.map(|()| Vec::new()));
        report.slowest_recovery = report.slowest_recovery.max(start.elapsed());
        let mut checkers: Vec<_> = running.iter().map(|(name, _)| self.actor(name, 0)).collect();
        let checks = running.iter().zip(&mut checkers).map(|((_, it), actor)| it.check(actor));
        for ((name, _), verdict) in running.iter().zip(join_all(checks).await) {
            report.note(name, verdict);
        }
        drop(running);
        if report.passed() {
            report.note("digests", compare_digests(self.service).await);
            self.remember().await?;
        }
        report.note("crash", self.cluster.map_or(Ok(Vec::new()), Cluster::take_crashes));
        if report.passed() {
            fs::remove_dir_all(scratch)?;
        }
        Ok(())
    }

    fn actor(&mut self, workload: &'static str, index: usize) -> Actor<'a> {
        Actor::new(self.service, self.history, workload, index, StdRng::from_rng(&mut self.rng))
    }

    async fn drive(
        &mut self,
        running: &[(&'static str, Box<dyn Running>)],
        faults: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let count = ACTORS * self.service.nodes.len();
        let (period, is_over) = (Duration::from_secs(count as u64) / self.rate, &Cell::new(false));
        let mut actors = Vec::new();
        for (name, workload) in running {
            for index in 0..count {
                let mut actor = self.actor(name, index);
                actors.push(async move {
                    while !is_over.get() {
                        let next =
                            Instant::now() + period.mul_f64(actor.rng.random_range(0.0..2.0));
                        workload.step(&mut actor).await;
                        sleep_until(next).await;
                    }
                });
            }
        }
        let faults = async {
            let raged = faults.await;
            is_over.set(true);
            raged
        };
        tokio::join!(faults, join_all(actors)).0
    }

    /// Every node must write and read again, in every namespace's shard.
    async fn recover(&self) -> Result<()> {
        let namespace = self.service.new_namespace("recovery");
        self.cluster.map(Cluster::supervise).transpose()?;
        let namespace = namespace.await.context("no namespace can be made")?;
        let current = &self.service.namespaces()[self.past.len()..];
        let nodes = self.service.nodes.iter().enumerate().map(async |(index, node)| {
            let serves = eventually(RECOVERY_LIMIT, async || {
                let ops = vec![put_link(index.to_string(), "x".to_owned())];
                node.commit(namespace, Commit { ops, ..Commit::default() }).await?;
                try_join_all(current.iter().map(|&it| node.namespace(it))).await?;
                Ok(())
            });
            serves.await.with_context(|| format!("node {index} does not serve after healing"))
        });
        try_join_all(nodes).await?;
        match self.cluster {
            Some(cluster) => cluster.await_whole(self.service).await,
            None => Ok(()),
        }
    }

    async fn remember(&mut self) -> Result<()> {
        for &namespace in &self.service.namespaces()[self.past.len()..] {
            self.past.push(self.service.patient.namespace(namespace).await?.cursor);
        }
        Ok(())
    }

    /// A cursor holds a digest of all the events before it, so one that is still honoured shows that
    /// later faults took nothing from an earlier round.
    pub(crate) async fn check_past(&self) -> Result<Vec<String>> {
        let mut complaints = Vec::new();
        for &cursor in &self.past {
            match self.service.patient.changes(cursor, Some(1), Duration::ZERO).await {
                Err(error) if !error.is_retryable() => {
                    complaints.push(format!("{} lost its history: {error}", cursor.namespace));
                }
                other => drop(other?),
            }
        }
        Ok(complaints)
    }
}
