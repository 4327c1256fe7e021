//! The service layer. Every front end calls it, so that authorisation, upload and commit are each
//! written once. It speaks wire types and problems, and knows nothing of HTTP.
//!
//! All work in a namespace goes through an [`Access`], which only [`Service::access`] hands out,
//! or for a link's visitor through a [`Visit`].

mod access;
mod accounts;
mod albums;
mod audit;
mod backup;
mod browser;
mod capture;
mod carrier;
mod credentials;
mod damage;
mod dav;
mod devices;
mod download;
mod feed;
mod history;
mod hold;
mod home;
mod intake;
mod job;
mod limits;
mod links;
mod mounts;
mod photos;
pub(crate) mod query;
mod quota;
mod readiness;
mod resumable;
mod run;
mod sealed;
mod sessions;
mod sharing;
mod signed;
mod snapshot;
mod stock;
mod store_move;
mod transfer;
mod upload;
mod visit;
mod zip;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tidemark_protocol::{Code, NamespaceId, Problem, Time, wire};
use tidemark_raft::{GroupId, View};
use tidemark_storage::Refusal;
use tidemark_storage::content::{Key, Packer, Store, StoreError};
use tidemark_storage::control::Namespace;
use tidemark_storage::namespace::request::{Asker, Prepared};
use tidemark_storage::namespace::{Action, Done, Reader, Retention};
use tokio::sync::{Mutex, MutexGuard, Semaphore};
use tokio_util::sync::CancellationToken;

pub(crate) use self::access::{Access, Visit};
pub(crate) use self::accounts::{Admin, check_account_name};
pub(crate) use self::backup::Target;
pub(crate) use self::capture::Start;
pub(crate) use self::carrier::Pace;
pub(crate) use self::dav::{Carried, Drive, Transfer};
pub(crate) use self::download::{Download, Opened};
pub(crate) use self::history::Plan;
use self::home::Source;
pub(crate) use self::limits::{Allowance, Held, Timeouts};
pub(crate) use self::mounts::Place;
use self::query::Query;
pub(crate) use self::resumable::Upload;
pub(crate) use self::sessions::bad_page;
pub(crate) use self::snapshot::Subject;
pub(crate) use self::stock::{Care, Parcel};
pub(crate) use self::upload::{Body, Checksum, PutFile};
pub(crate) use self::visit::{Knock, Offer, for_visitor};
pub(crate) use self::zip::Zip;
use crate::auth::{Directory, Gate, LinkKey, Passwords, Space};
use crate::gentle::gently;
use crate::metrics::Metrics;
use crate::node::groups::Groups;
use crate::node::{Cluster, Keyring, Whereabouts};
use crate::photos::Photos;
use crate::regions::Regions;
use crate::scan::Scanning;
use crate::search::Search;
use crate::views::Crowding;

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

/// The operator's choices of how long things last, and how large they grow.
#[derive(Clone, Copy)]
pub(crate) struct Policy {
    pub(crate) retention: Retention,
    pub(crate) gc_interval: Duration,
    pub(crate) scrub_interval: Duration,
    pub(crate) scrub_bytes_per_second: u64,
    /// For new accounts.
    pub(crate) quota: Option<u64>,
    /// In one namespace.
    pub(crate) uncommitted_bytes: u64,
    pub(crate) signed_url_ttl: Duration,
    /// Whether shared caches may keep what a signed URL downloads.
    pub(crate) cdn_cache: bool,
    pub(crate) allowance: Allowance,
}

/// What a node needs that is not in its logs.
pub(crate) struct Foundation {
    pub(crate) store: Store,
    pub(crate) whereabouts: Whereabouts,
    /// Its master key changes at a rotation, under `rotating`, which is held while the disk is written.
    pub(crate) keyring: parking_lot::Mutex<Keyring>,
    pub(crate) rotating: parking_lot::Mutex<()>,
    /// Wraps every key in the control state. It never changes.
    pub(crate) wrapping: Key,
    pub(crate) signing: Key,
}

pub(crate) struct Service {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) groups: Groups,
    pub(crate) directory: Directory,
    pub(crate) policy: Policy,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) stopping: CancellationToken,
    pub(crate) foundation: Foundation,
    pub(crate) packer: Packer,
    pub(crate) limits: limits::Limits,
    /// For all the visitors of an account's links, so that they cannot hold up its own work.
    visitor_limits: limits::Limits,
    pub(crate) search: Search,
    pub(crate) scanning: Scanning,
    pub(crate) crowding: Crowding,
    pub(crate) photos: Photos,
    pub(crate) regions: Regions,
    gate: Gate,
    link_gate: Gate,
    link_key: LinkKey,
    passwords: Passwords,
    audit: audit::Audit,
    /// A permit for each byte between the network and the store.
    intake_bytes: Arc<Semaphore>,
    /// The same for the other region, apart so that a slow link holds up no upload.
    region_bytes: Semaphore,
    /// So that callers who ask together share a snapshot.
    snapshot_turns: Turns,
    /// By owner.
    quota_turns: Turns,
    plans: Semaphore,
    pub(crate) collection_turns: Turns,
    store_move: Mutex<Option<store_move::Running>>,
    backups: backup::Backups,
    readiness: readiness::Readiness,
}

/// Locks by id, in bounded memory. Some ids share one.
#[derive(Default)]
pub(crate) struct Turns([Mutex<()>; 32]);

impl Turns {
    pub(crate) async fn take(&self, id: u64) -> MutexGuard<'_, ()> {
        self.0[id as usize % self.0.len()].lock().await
    }
}

/// One namespace, for nobody in particular: what background jobs work through.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) service: Arc<Service>,
    space: Arc<Space>,
    source: Source,
}

impl Service {
    pub(crate) fn new(
        cluster: Arc<Cluster>,
        foundation: Foundation,
        policy: Policy,
        (search, regions): (Search, Regions),
        metrics: Arc<Metrics>,
        stopping: CancellationToken,
    ) -> Arc<Self> {
        let groups = cluster.groups.clone();
        Arc::new(Self {
            directory: Directory::new(groups.clone(), foundation.wrapping.clone()),
            packer: Packer::new(foundation.store.clone()),
            intake_bytes: Arc::new(Semaphore::new(intake::NODE_BYTES)),
            region_bytes: Semaphore::new(intake::NODE_BYTES),
            snapshot_turns: Turns::default(),
            quota_turns: Turns::default(),
            plans: Semaphore::new(history::PARALLEL_PLANS),
            collection_turns: Turns::default(),
            limits: limits::Limits::new(policy.allowance),
            visitor_limits: limits::Limits::new(policy.allowance),
            gate: Gate::new("attempts to sign in"),
            link_gate: Gate::new("attempts at this link's password"),
            link_key: LinkKey::new(&foundation.signing),
            passwords: Passwords::new(),
            audit: Default::default(),
            store_move: Mutex::default(),
            backups: Default::default(),
            readiness: Default::default(),
            scanning: Scanning::default(),
            crowding: Crowding::default(),
            photos: Photos::new(),
            search,
            regions,
            cluster,
            groups,
            policy,
            metrics,
            stopping,
            foundation,
        })
    }

    pub(crate) async fn scope(self: &Arc<Self>, id: NamespaceId) -> Result<Scope> {
        let space = self.directory.space(id).await?;
        Ok(Scope { service: self.clone(), space, source: Source::AnyCopy })
    }
}

impl Scope {
    pub(crate) fn id(&self) -> NamespaceId {
        self.space.record.id
    }

    pub(crate) fn record(&self) -> &Namespace {
        &self.space.record
    }

    /// What its root is called outside, where it needs a name.
    fn root_name(&self) -> String {
        self.space.record.name.clone()
    }

    pub(crate) fn shard(&self) -> GroupId {
        self.space.record.shard
    }

    pub(crate) fn store(&self) -> &Store {
        &self.service.foundation.store
    }

    /// Linearizable. For work that an errand has brought to a node with a replica.
    pub(crate) async fn view(&self) -> Result<View> {
        let lost = || Problem::new(Code::Unavailable, "this node's replica has fallen behind");
        let view = self.service.groups.view(self.shard()).await?.ok_or_else(lost)?;
        self.check_source().await.map(|()| view)
    }

    /// For a long read that nobody waits for. It gives way to requests.
    pub(crate) async fn ask_gently<Q: Query>(&self, query: Q) -> Result<Q::Answer> {
        let (id, view) = (self.id(), self.service.groups.view(self.shard()).await?);
        let Some(view) = view else { return self.ask(query).await };
        self.check_source().await?;
        Ok(gently(move || query.run(&Reader::open(&view, id)?)).await?)
    }

    /// Proposes something that shows to no caller, so that its unknown outcome is none of theirs.
    async fn prepare(&self, action: Action) -> Result<Done> {
        self.propose(action).await.map_err(|problem| match problem.code {
            Code::OutcomeUnknown => {
                Problem::new(Code::Unavailable, "nothing was done, because the log did not answer")
            }
            _ => problem,
        })
    }
}

impl Access {
    pub(crate) fn id(&self) -> NamespaceId {
        self.scope.id()
    }

    pub(crate) fn shard(&self) -> GroupId {
        self.scope.shard()
    }

    pub(crate) async fn ask<Q: Query>(&self, query: Q) -> Result<Q::Answer> {
        match self.scope.source {
            Source::Home => self.scope.ask(query).await,
            // A copy that is only behind would take a good cursor for a lost one.
            Source::AnyCopy => self.ask_nearest(Code::CursorDiverged, query).await,
        }
    }

    pub(crate) async fn commit(&self, request: wire::Commit) -> Result<wire::Committed> {
        let chunks = request.ops.iter().map(|op| match op {
            wire::Op::Put(put) => put.chunks.as_ref().map_or(1, |chunks| 1 + chunks.len()),
            _ => 1,
        });
        self.committed(self.submit(chunks.sum(), |asker| asker.commit(request)).await?)
    }

    /// Runs a request that names `weight` ops and chunks.
    async fn submit(
        &self,
        weight: usize,
        prepare: impl FnOnce(Asker) -> Result<Prepared, Refusal> + Send + 'static,
    ) -> Result<Done> {
        const LIGHT: usize = 256;
        self.writing()?;
        let asker = self.asker();
        let (staging, action) =
            blocking_if(weight > LIGHT, || prepare(asker).map(Prepared::into_actions)).await?;
        for pages in staging {
            self.scope.prepare(pages).await?;
        }
        match self.scope.space.quota {
            None => self.propose(action).await,
            Some(_) => Box::pin(self.scope.within_quota(|| self.propose(action.clone()))).await,
        }
    }

    fn asker(&self) -> Asker {
        let author = self.caller.author();
        let quota = self.scope.space.quota.map(|quota| quota.round);
        Asker { author, namespace: self.scope.id(), quota }
    }

    fn committed(&self, done: Done) -> Result<wire::Committed> {
        let Done::Committed(committed) = done else { return Err(unexpected(&done)) };
        let metrics = &self.scope.service.metrics;
        metrics.commits.inc();
        metrics
            .conflicted_copies
            .inc_by(committed.outcomes.iter().filter(|outcome| outcome.conflict).count() as u64);
        Ok(committed.into())
    }

    /// The result of a commit of one op.
    fn outcome(&self, done: Done) -> Result<wire::Outcome> {
        Ok(self.committed(done)?.results.remove(0))
    }
}

/// Runs work that may wait for the disk, or take long, off the async workers.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(tokio::task::spawn_blocking(work)).await
}

/// For computation that is often too brief to be worth another thread.
pub(crate) async fn blocking_if<T: Send + 'static>(
    heavy: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if heavy { blocking(work).await } else { work() }
}

pub(crate) async fn joined<T>(task: impl Future<Output = Result<T, tokio::task::JoinError>>) -> T {
    match task.await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Only the end of the runtime cancels a task that is awaited, and it will drop us too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Runs `work` even while nobody polls for it, until the returned future is dropped.
pub(crate) fn in_background<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> {
    joined(tokio_util::task::AbortOnDropHandle::new(tokio::spawn(work)))
}

/// Takes `not_found` for an answer.
pub(crate) fn unless_absent<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(problem) if problem.code == Code::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub(crate) fn now() -> Time {
    SystemTime::now().into()
}

/// The cause names buckets and folders, so it goes to the operator and not to the caller.
pub(crate) fn store_problem(error: StoreError) -> Problem {
    tracing::error!(%error, "the store failed");
    Problem::new(
        Code::StoreUnavailable,
        "the server's object store is full or unreachable; try again later",
    )
}

pub(crate) fn unexpected(answer: &impl std::fmt::Debug) -> Problem {
    Problem::new(Code::Internal, format!("the log gave the wrong kind of answer: {answer:?}"))
}
