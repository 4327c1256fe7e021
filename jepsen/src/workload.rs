//! Traffic, and the checkers that judge it.
//!
//! A workload lives for one round, in a namespace of its own, which bounds its memory and the time
//! that its check takes. To add one, implement [`Workload`] and list it in [`ALL`].

mod collection;
mod content;
mod feed;
mod register;
mod retry;
mod sync;
mod tree;

use std::fmt::Debug;
use std::path::Path;

use anyhow::Result;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use rand::RngExt;
use rand::rngs::StdRng;
use serde::Serialize;
use tidemark_client::Client;
use tidemark_protocol::Code;
use tidemark_protocol::wire::{self, Commit, OnConflict};

use crate::history::{History, Log, Op, Outcome, Source};
use crate::options::Options;
use crate::service::Service;

pub(crate) const ALL: &[Kind] = &[
    Kind::of::<register::Registers>(),
    Kind::of::<tree::Tree>(),
    Kind::of::<feed::Feed>(),
    Kind::of::<retry::Retries>(),
    Kind::of::<content::Content>(),
    Kind::of::<sync::Devices>(),
    Kind::of::<collection::Collection>(),
];

/// Variables, and their values.
pub(crate) type Settings = &'static [(&'static str, &'static str)];

pub(crate) trait Workload: Sized + 'static {
    const NAME: &str;

    /// What it needs of the nodes. Workloads that need different settings get a cluster each.
    const SETTINGS: Settings = &[];

    /// The service is whole. `scratch` is for local files, and goes when the round has passed.
    async fn open(service: &Service, scratch: &Path) -> Result<Self>;

    /// One or a few calls. Many actors run this at once, while faults strike.
    async fn step(&self, actor: &mut Actor<'_>);

    /// The faults are healed and the actors have stopped. Gives each broken promise.
    async fn check(&self, actor: &mut Actor<'_>) -> Result<Vec<String>>;
}

/// A [`Workload`] of any type.
pub(crate) trait Running {
    fn step<'a>(&'a self, actor: &'a mut Actor<'_>) -> LocalBoxFuture<'a, ()>;
    fn check<'a>(&'a self, actor: &'a mut Actor<'_>) -> LocalBoxFuture<'a, Result<Vec<String>>>;
}

impl<W: Workload> Running for W {
    fn step<'a>(&'a self, actor: &'a mut Actor<'_>) -> LocalBoxFuture<'a, ()> {
        Workload::step(self, actor).boxed_local()
    }

    fn check<'a>(&'a self, actor: &'a mut Actor<'_>) -> LocalBoxFuture<'a, Result<Vec<String>>> {
        Workload::check(self, actor).boxed_local()
    }
}

type Opening<'a> = LocalBoxFuture<'a, Result<Box<dyn Running>>>;

#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub name: &'static str,
    pub settings: Settings,
    pub open: for<'a> fn(&'a Service, &'a Path) -> Opening<'a>,
}

impl Kind {
    /// Those that are named. By default that is all, but on someone's own cluster only those that
    /// need no settings.
    pub(crate) fn chosen(options: &Options) -> Vec<Self> {
        let is_chosen = |kind: &Self| match &options.workload[..] {
            [] => options.url.is_empty() || kind.settings.is_empty(),
            names => names.iter().any(|name| name.eq_ignore_ascii_case(kind.name)),
        };
        ALL.iter().copied().filter(is_chosen).collect()
    }

    const fn of<W: Workload>() -> Self {
        Self {
            name: W::NAME,
            settings: W::SETTINGS,
            open: |service, scratch| {
                async move { Ok(Box::new(W::open(service, scratch).await?) as _) }.boxed_local()
            },
        }
    }
}

/// One client, with one call in flight. It stays with its node unless it is told to roam, so that
/// a node that hangs holds up only its own share of the traffic.
pub(crate) struct Actor<'a> {
    pub service: &'a Service,
    pub rng: StdRng,
    /// Among those of its workload.
    pub index: usize,
    history: &'a History,
    source: Source,
}

impl<'a> Actor<'a> {
    pub(crate) fn new(
        service: &'a Service,
        history: &'a History,
        workload: &'static str,
        index: usize,
        rng: StdRng,
    ) -> Self {
        let (process, node) = (history.new_process(), index % service.nodes.len());
        Self { service, rng, index, history, source: Source { workload, process, node } }
    }

    fn visit(&mut self, node: usize) {
        self.source.node = node % self.service.nodes.len();
    }

    fn roam(&mut self) {
        let node = self.rng.random_range(..self.service.nodes.len());
        self.visit(node);
    }

    /// Makes one attempt at the actor's node, and records it.
    async fn perform<C: Serialize, R: Serialize + Clone>(
        &mut self,
        log: &Log<C, R>,
        call: C,
        request: impl AsyncFnOnce(&Client) -> tidemark_client::Result<R>,
    ) -> Outcome<R> {
        let request = request(&self.service.nodes[self.source.node]);
        let op = self.history.record(self.source, call, request).await;
        let outcome = op.outcome.clone();
        if let Outcome::Unknown(_) = outcome {
            self.source.process = self.history.new_process();
        }
        log.borrow_mut().push(op);
        outcome
    }
}

/// Names the op by its place in the history's files.
pub(crate) fn blame<C: Debug, R>(op: &Op<C, R>, what: impl std::fmt::Display) -> String {
    format!("event {} at {:.3?}, {:?}: {what}", op.index, op.began, op.call)
}

/// A complaint for each refusal that no state of the service could justify.
pub(crate) fn odd_refusals<C: Debug, R>(
    ops: &[Op<C, R>],
    may_be: impl Fn(&C, Code) -> bool,
) -> Vec<String> {
    let complaint = |op: &Op<C, R>| match op.outcome {
        Outcome::Refused(code) if !may_be(&op.call, code) => {
            Some(blame(op, format!("refused with {code}")))
        }
        _ => None,
    };
    ops.iter().filter_map(complaint).collect()
}

/// A commit whose events name it as their device, so that the feed tells whether it took effect.
fn labelled(label: u64, ops: Vec<wire::Op>) -> Commit {
    Commit { device: Some(label.to_string()), ops, ..Commit::default() }
}

/// A symlink is a leaf with content that needs no upload.
pub(crate) fn put_link(path: String, target: String) -> wire::Op {
    wire::Op::Put(wire::Put {
        path: Some(path),
        symlink_target: Some(target),
        on_conflict: Some(OnConflict::Replace),
        ..wire::Put::default()
    })
}

pub(crate) fn delete(path: String) -> wire::Op {
    wire::Op::Delete(wire::Delete { path: Some(path), ..wire::Delete::default() })
}

/// Gives 0, 1, 2 and so on.
#[derive(Default)]
struct Counter(std::cell::Cell<u64>);

impl Counter {
    fn next(&self) -> u64 {
        self.0.replace(self.0.get() + 1)
    }
}

/// What the checkers need of a change.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    seq: u64,
    commit_seq: u64,
    /// See [`labelled`].
    label: Option<u64>,
    operation: wire::Operation,
    path: String,
}

impl From<wire::Change> for Event {
    fn from(change: wire::Change) -> Self {
        let wire::Change { seq, commit_seq, device, operation, path, .. } = change;
        Self { seq: seq.0, commit_seq: commit_seq.0, label: device.parse().ok(), operation, path }
    }
}

async fn events(service: &Service, of: tidemark_protocol::NamespaceId) -> Result<Vec<Event>> {
    Ok(service.feed(of).await?.into_iter().map(Event::from).collect())
}

/// The events of each commit.
fn commits(feed: &[Event]) -> impl Iterator<Item = &[Event]> {
    feed.chunk_by(|one, next| one.commit_seq == next.commit_seq)
}
