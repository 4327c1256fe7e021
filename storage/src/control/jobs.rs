//! The list of jobs: what each is to do, and how it ended. How far one is lies with its destination.

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{JobKind, OnConflict};
use tidemark_protocol::{
    AccountId, Code, EntryId, JobId, NamespaceId, Path, Time, TokenId, limits,
};
use tidemark_raft::{Fault, kv};

use super::records::keys;
use super::{Done, Namespace, Reader, add_namespace, quota, remove_namespace, roster};
use crate::error::{Result, refuse};
use crate::namespace::Tally;
use crate::record::Key;
use crate::{Claim, Clock, Refusal};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub kind: JobKind,
    pub account: AccountId,
    /// Each step is done with this token's rights, as they are then.
    pub token: TokenId,
    pub source: EntryId,
    /// This and `size` are the source's, when the job began.
    pub path: String,
    pub size: u64,
    /// The leader of its shard, in its home region, runs the job.
    pub destination: NamespaceId,
    pub to: Path,
    pub on_conflict: OnConflict,
    pub started_at: Time,
    /// Why it is to give up. If the source has gone by then, it finishes all the same.
    pub stop: Option<Refusal>,
    pub end: Option<(Time, Ending)>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Ending {
    /// What was made, if it is whole.
    pub top: Option<EntryId>,
    pub done: Tally,
}

/// The first of each stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum JobChange {
    Stop(Refusal),
    /// The namespace that a share fills is whole.
    Open,
    End(Ending),
}

fn job(id: JobId) -> Key<Job> {
    Key::new(32).and(id.to_bytes())
}

/// Oldest first, each with whether it is running.
fn jobs_of(account: AccountId) -> Key<Vec<(JobId, bool)>> {
    Key::new(33).and(account.to_bytes())
}

fn running() -> Key<JobId> {
    Key::new(34)
}

pub(super) fn start(
    state: &mut dyn kv::Write,
    new: &Job,
    forming: Option<Namespace>,
) -> Result<Done> {
    let mut jobs = jobs_of(new.account).get(state)?.unwrap_or_default();
    if jobs.iter().filter(|(_, is_running)| *is_running).count() >= limits::RUNNING_JOBS {
        let detail =
            format!("an account runs at most {} jobs at once; wait for one", limits::RUNNING_JOBS);
        return refuse(Code::TooLarge, detail);
    }
    if jobs.len() >= limits::KEPT_JOBS
        && let Some(oldest) = jobs.iter().position(|(_, is_running)| !is_running)
    {
        job(jobs.remove(oldest).0).delete(state);
    }
    jobs.push((new.id, true));
    jobs_of(new.account).put(state, &jobs)?;
    if let Some(namespace) = forming {
        let namespace = roster::with_free_name(state, namespace)?;
        add_namespace(state, &namespace)?;
        roster::edit(state, new.destination, |roster| roster.is_forming = true)?;
        roster::enrol(state, new.account, new.destination)?;
    }
    running().and(new.id.to_bytes()).put(state, &new.id)?;
    job(new.id).put(state, new)?;
    Ok(Done::Job(new.id))
}

pub(super) fn change(
    state: &mut dyn kv::Write,
    clock: &Clock,
    id: JobId,
    change: JobChange,
) -> Result<()> {
    let Some(mut changed) = job(id).get(state)?.filter(|job| job.end.is_none()) else {
        return Ok(());
    };
    let is_forming =
        changed.kind == JobKind::Share && roster::is_forming(state, changed.destination)?;
    match (change, &changed.stop) {
        (JobChange::Stop(why), _) => _ = changed.stop.get_or_insert(why),
        (JobChange::Open, _) if !is_forming => {}
        (JobChange::Open, Some(why)) => return Err(why.clone().into()),
        (JobChange::Open, None) => {
            roster::edit(state, changed.destination, |it| it.is_forming = false)?
        }
        (JobChange::End(ending), _) => {
            changed.end = Some((clock.now, ending));
            running().and(id.to_bytes()).delete(state);
            let mut jobs = jobs_of(changed.account).require(state)?;
            jobs.iter_mut().for_each(|(other, is_running)| *is_running &= *other != id);
            jobs_of(changed.account).put(state, &jobs)?;
            if let Some(destination) = keys::namespace(changed.destination).get(state)? {
                // It may have grown past its share, on room that the source has now given up.
                quota::renew(state, destination.owner)?;
                if is_forming {
                    remove_namespace(state, clock, &destination)?;
                }
            }
        }
    }
    Ok(job(id).put(state, &changed)?)
}

impl Reader<'_> {
    pub fn job(self, id: JobId) -> Result<Option<Job>, Fault> {
        job(id).get(self.0)
    }

    /// The latest first.
    pub fn jobs_of(self, account: AccountId) -> Result<Vec<Job>, Fault> {
        let jobs = jobs_of(account).get(self.0)?.unwrap_or_default();
        jobs.into_iter().rev().map(|(id, _)| job(id).require(self.0)).collect()
    }

    /// Of every account.
    pub fn running_jobs(self) -> Result<Vec<Job>, Fault> {
        running().records(self.0).map(|id| job(id?).require(self.0)).collect()
    }

    /// The answer that this request has had already.
    pub fn receipt(self, claim: Claim) -> Result<Option<Done>> {
        claim.replay(self.0, &self.clock()?)
    }
}
