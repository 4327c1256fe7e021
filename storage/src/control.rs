//! The control machine: the cluster's identity and topology, its accounts and their tokens, and the
//! list of namespaces with the shard that holds each. Every node keeps a copy.

mod accounts;
mod audit;
mod jobs;
mod links;
pub(crate) mod mirror;
mod pairing;
mod passes;
mod quota;
mod rebuilds;
mod records;
mod revision;
mod roster;
mod tail;
#[cfg(test)]
mod tests;
mod topology;

use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::AuditEvent;
use tidemark_protocol::{AccountId, Code, JobId, NamespaceId, limits};
use tidemark_raft::{Fault, Machine, Stamp, kv};

pub use self::accounts::{Change, Warrant};
pub use self::jobs::{Ending, Job, JobChange};
pub use self::links::Link;
use self::mirror::Accounts;
pub use self::mirror::rehouse;
pub use self::pairing::{Accord, Amendment, Heard, Outpost, Pairing, Terms};
pub use self::quota::{Quota, QuotaRound};
use self::records::keys;
pub use self::records::{Account, Bounds, Cluster, Namespace, Password, Reader, Remains, Token};
use self::revision::Reach;
pub use self::revision::Revision;
pub use self::roster::{Member, Roster, RosterChange};
pub use self::tail::{Decided, Redo};
pub use self::topology::{Edit, Node, Topology, Voters};
use crate::content::ClusterId;
use crate::error::{Result, refuse, reply};
use crate::region::{self, Mark, Standing, Step};
use crate::{Claim, Clock, Refusal, receipt};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// Only advances the clock.
    Tick,
    /// Does nothing if the cluster has been founded.
    Found(Cluster),
    /// A namespace is created in its shard first, so that whatever is listed here works.
    AddAccount {
        account: Account,
        home: Namespace,
        token: Token,
        password: Option<Password>,
    },
    AddNamespace {
        namespace: Namespace,
        claim: Option<Claim>,
    },
    ChangeAccount(AccountId, Warrant, Change),
    /// Refused unless the account has been deleted for `retention`, by a clock that has been steady
    /// for `grace`.
    PurgeAccount {
        id: AccountId,
        namespaces: Vec<NamespaceId>,
        retention: Duration,
        grace: Duration,
    },
    ForgetRemains(NamespaceId),
    Audit(Vec<AuditEvent>),
    Edit(Edit),
    SetQuota(AccountId, Option<u64>),
    /// Begins a new round of dealing out the account's quota.
    RenewQuota(AccountId),
    /// The report of a pass of collection.
    RecordPass(String),
    /// The state has come from a backup, and is now that of another cluster.
    Restored(ClusterId),
    /// On the word of this account.
    ChangeRoster(NamespaceId, AccountId, RosterChange),
    StartJob {
        job: Box<Job>,
        /// For a share, the namespace that it fills.
        forming: Option<Namespace>,
        claim: Option<Claim>,
    },
    ChangeJob(JobId, JobChange),
    RebuildIndex,
    Amend(Amendment),
    Step(Step),
    /// For this note of an old home's tail.
    Redo(Mark, Box<Redo>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Done {
    Nothing,
    Namespace(NamespaceId),
    Quota(Option<Quota>),
    Job(JobId),
    Stepped(Box<Standing>),
    /// Why something of a tail no longer applies.
    PassedOver(String),
}

pub type Reply = Result<Done, Refusal>;

#[derive(Default)]
pub struct Control {
    pub revision: Revision,
    /// Of the commands that have been applied and do not show yet.
    reaches: Mutex<Vec<Reach>>,
}

impl Command {
    /// The others change only what each region keeps for itself.
    pub fn needs_home(&self) -> bool {
        !matches!(
            self,
            Self::Tick
                | Self::Found(_)
                | Self::ForgetRemains(_)
                | Self::Audit(_)
                | Self::Edit(_)
                | Self::RecordPass(_)
                | Self::Restored(_)
                | Self::RebuildIndex
                | Self::Amend(_)
                | Self::Step(_)
        )
    }

    fn reach(&self) -> Reach {
        match self {
            Self::Step(Step::Follow(_, shipment)) if !shipment.writes.is_empty() => {
                Reach::Everybody
            }
            Self::Step(Step::Seal(..) | Step::Install) => Reach::Everybody,
            Self::Step(_) | Self::Amend(_) => Reach::Nobody,
            Self::Tick
            | Self::AddAccount { .. }
            | Self::ChangeAccount(_, _, Change::AddToken(_) | Change::AddLink(_))
            | Self::ForgetRemains(_)
            | Self::Audit(_)
            | Self::RecordPass(_)
            | Self::RebuildIndex
            | Self::Edit(_) => Reach::Nobody,
            Self::SetQuota(..)
            | Self::ChangeRoster(..)
            | Self::RenewQuota(_)
            | Self::StartJob { .. }
            | Self::ChangeJob(..) => Reach::Namespaces,
            Self::ChangeAccount(id, ..) => Reach::Account(*id),
            // A long poll on all of the owner's timelines must take it in.
            Self::AddNamespace { namespace, .. } => Reach::Account(namespace.owner),
            _ => Reach::Everybody,
        }
    }
}

impl Machine for Control {
    type Command = Command;
    type Reply = Reply;

    fn apply(
        &self,
        state: &mut dyn kv::Write,
        stamp: Stamp,
        command: Command,
    ) -> Result<Reply, Fault> {
        let clock = Clock::advance(state, stamp)?;
        let member = match &command {
            Command::ChangeRoster(id, by, change) => roster::concerned(state, *id, *by, change)?,
            _ => None,
        };
        let (reach, mut overlay) = (command.reach(), kv::Overlay::new(state));
        let run = |state: &mut dyn kv::Write, command| run(state, &clock, command);
        let done = reply(match command.needs_home() {
            true => {
                Accounts::admit(&mut overlay).and_then(|it| it.noting(&mut overlay, command, run))
            }
            false => run(&mut overlay, command),
        })?;
        if done.is_ok() {
            overlay.into_changes().write_to(state);
            // In this order, so that the member's long polls wake to the new roster.
            self.reaches.lock().extend([reach].into_iter().chain(member.map(Reach::Account)));
        }
        Ok(done)
    }

    fn applied(&self, _: &[Reply]) {
        self.revision.advance(std::mem::take(&mut *self.reaches.lock()));
    }

    fn replaced(&self) {
        self.revision.advance([Reach::Everybody]);
    }
}

fn run(state: &mut dyn kv::Write, clock: &Clock, command: Command) -> Result<Done> {
    match command {
        Command::Tick => {}
        Command::Found(cluster) => {
            if keys::cluster().get(state)?.is_none() {
                keys::cluster().put(state, &cluster)?;
            }
        }
        Command::AddAccount { account, home, token, password } => {
            accounts::add(state, &account, &token)?;
            add_namespace(state, &home)?;
            if let Some(password) = password {
                keys::password(account.id).put(state, &password)?;
            }
        }
        Command::AddNamespace { namespace, claim } => {
            return receipt::once(state, clock, claim, |state| add_namespace(state, &namespace));
        }
        Command::ChangeAccount(id, warrant, change) => {
            accounts::change(state, clock, id, &warrant, change)?;
        }
        Command::PurgeAccount { id, namespaces, retention, grace } => {
            accounts::purge(state, clock, id, &namespaces, (retention, grace))?;
        }
        Command::ForgetRemains(id) => keys::remains(id).delete(state),
        Command::Audit(events) => audit::append(state, events)?,
        Command::Edit(edit) => topology::edit(state, clock.now, edit)?,
        Command::SetQuota(account, bytes) => _ = quota::set(state, account, bytes)?,
        Command::RenewQuota(account) => return Ok(Done::Quota(quota::renew(state, account)?)),
        Command::ChangeRoster(id, by, change) => roster::change(state, id, by, change)?,
        Command::StartJob { job, forming, claim } => {
            return receipt::once(state, clock, claim, |state| jobs::start(state, &job, forming));
        }
        Command::ChangeJob(id, change) => jobs::change(state, clock, id, change)?,
        Command::RebuildIndex => rebuilds::ask(state)?,
        Command::RecordPass(report) => passes::record(state, &report)?,
        Command::Restored(id) => {
            let cluster = Cluster { id, ..keys::cluster().require(state)? };
            keys::cluster().put(state, &cluster)?;
            quota::skip_rounds(state)?;
            pairing::restored(state)?;
        }
        Command::Amend(amendment) => pairing::amend(state, clock.now, amendment)?,
        Command::Redo(mark, redo) => return tail::redo(state, clock, mark, *redo),
        Command::Step(step) => {
            let accounts = Accounts::admit(state)?;
            return Ok(Done::Stepped(region::run(state, clock, accounts, step)?.into()));
        }
    }
    Ok(Done::Nothing)
}

fn add_namespace(state: &mut dyn kv::Write, namespace: &Namespace) -> Result<Done> {
    own(state, namespace)?;
    count_in(state, namespace)?;
    Ok(Done::Namespace(namespace.id))
}

/// Destroys its key. What it holds in its shard and the store is swept up later.
fn remove_namespace(state: &mut dyn kv::Write, clock: &Clock, namespace: &Namespace) -> Result<()> {
    disown(state, namespace)?;
    roster::dissolve(state, namespace)?;
    keys::namespace(namespace.id).delete(state);
    Ok(count_out(state, clock, namespace)?)
}

fn count_in(state: &mut dyn kv::Write, namespace: &Namespace) -> Result<(), Fault> {
    let load = keys::load(namespace.shard).get(state)?.unwrap_or_default();
    keys::load(namespace.shard).put(state, &(load + 1))?;
    // It may come back, from a region that was promoted before it heard of the removal.
    keys::remains(namespace.id).delete(state);
    Ok(())
}

fn count_out(state: &mut dyn kv::Write, clock: &Clock, namespace: &Namespace) -> Result<(), Fault> {
    let &Namespace { id, shard, .. } = namespace;
    let load = keys::load(shard).require(state)?;
    keys::load(shard).put(state, &(load - 1))?;
    keys::remains(id).put(state, &Remains { namespace: id, shard, since: clock.now })
}

/// Stores a namespace as its owner's.
fn own(state: &mut dyn kv::Write, namespace: &Namespace) -> Result<()> {
    let Namespace { owner, name, .. } = namespace;
    if keys::account(*owner).require(state)?.deleted_at.is_some() {
        return refuse(Code::Conflict, "a deleted account cannot be given a namespace");
    }
    if keys::namespace_named(*owner, name).get(state)?.is_some() {
        return refuse(Code::AlreadyExists, format!("you already have a namespace named {name:?}"));
    }
    let owned = keys::owned(*owner).get(state)?.unwrap_or_default();
    if owned >= limits::ACCOUNT_NAMESPACES {
        let detail = format!("an account has at most {} namespaces", limits::ACCOUNT_NAMESPACES);
        return refuse(Code::TooLarge, detail);
    }
    Ok(list(state, namespace)?)
}

fn list(state: &mut dyn kv::Write, namespace: &Namespace) -> Result<(), Fault> {
    let owned = keys::owned(namespace.owner).get(state)?.unwrap_or_default();
    keys::owned(namespace.owner).put(state, &(owned + 1))?;
    keys::namespace_named(namespace.owner, &namespace.name).put(state, &namespace.id)?;
    keys::namespace(namespace.id).put(state, namespace)
}

fn disown(state: &mut dyn kv::Write, namespace: &Namespace) -> Result<(), Fault> {
    keys::namespace_named(namespace.owner, &namespace.name).delete(state);
    let owned = keys::owned(namespace.owner).get(state)?.unwrap_or_default();
    keys::owned(namespace.owner).put(state, &owned.saturating_sub(1))
}

/// The name of an account, a namespace or a device, without the spaces around it.
pub fn check_label<'a>(what: &str, label: &'a str) -> Result<&'a str, Refusal> {
    let label = label.trim();
    if label.is_empty()
        || label.chars().count() > limits::LABEL_LENGTH
        || label.contains(char::is_control)
    {
        let detail = format!(
            "{what} has 1 to {} characters, none of them a control character",
            limits::LABEL_LENGTH
        );
        return Err(Refusal::new(Code::InvalidName, detail));
    }
    Ok(label)
}
