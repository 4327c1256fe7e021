//! Starting, watching and cancelling the jobs that carry entries between namespaces. All that can be
//! known to fail is refused here, before any content moves. The `carrier` does the work.

use std::sync::Arc;

use tidemark_protocol::wire::{self, AuditKind, JobKind, JobState, OnConflict};
use tidemark_protocol::{Code, JobId, Path, Problem, limits};
use tidemark_storage::control::{Command, Done, Job, JobChange, Namespace};
use tidemark_storage::namespace::{Arrival, Stage, Tally, Target};
use tidemark_storage::{Claim, Refusal};

use super::carrier::destination;
use super::{Access, Result, Service, now, query, unexpected, unless_absent};
use crate::auth::Caller;

impl Access {
    pub(crate) async fn start_job(&self, mut new: wire::NewJob) -> Result<wire::Job> {
        let (service, caller) = (&self.scope.service, &self.caller);
        let scope = (caller.account.id, Some(self.scope.id()), "job");
        let claim =
            new.idempotency_key.take().map(|key| Claim::new(&key, scope, &new)).transpose()?;
        // A repeat would find its source gone.
        let earlier =
            service.groups.read_control(move |control| Ok(claim.map(|it| control.receipt(it))));
        let done = match earlier.await?.transpose()?.flatten() {
            Some(done) => done,
            None => self.propose_job(new, claim).await?,
        };
        let Done::Job(id) = done else { return Err(unexpected(&done)) };
        service.job(caller, id).await.map_err(|_| {
            Problem::new(Code::OutcomeUnknown, "the job has begun, but cannot be read just now")
        })
    }

    async fn propose_job(&self, new: wire::NewJob, claim: Option<Claim>) -> Result<Done> {
        let (service, caller) = (&self.scope.service, &self.caller);
        let (source, entry) = self.caught_up().await?.source(&new).await?;
        let mut job = Job {
            id: JobId(rand::random()),
            kind: new.kind,
            account: caller.account.id,
            token: caller.token,
            source: entry.file_id,
            path: entry.path.clone(),
            size: entry.size,
            destination: source.scope.id(),
            to: Path::default(),
            on_conflict: OnConflict::Copy,
            started_at: now(),
            stop: None,
            end: None,
        };
        let forming = match new.kind {
            JobKind::Share => Some(source.aim_at_new(&mut job, &new, &entry).await?),
            _ => self.aim(&mut job, new, &source).await.map(|()| None)?,
        };
        let detail = format!("{}: {:?} of {} to {}", job.id, job.kind, job.source, job.destination);
        let command = Command::StartJob { job: job.into(), forming: forming.clone(), claim };
        let done = match &forming {
            Some(created) => service.list_namespace(created, command).await?,
            None => service.amend(command).await?,
        };
        service.audit(caller, AuditKind::Sharing, "job.start", &detail);
        Ok(done)
    }

    /// A mount is copied as what it shows, and cannot be shared or moved.
    async fn source(&self, new: &wire::NewJob) -> Result<(Access, wire::Entry)> {
        let whole = new.kind != JobKind::Copy;
        if new.file_id.is_none() && new.path.is_none() {
            return Err(Problem::new(
                Code::InvalidRequest,
                "name the source, by fileId or by path",
            ));
        }
        let target = self.target_or_root(new.file_id, new.path.clone())?;
        let path = match (self.ask(query::Source { target, whole }).await, &new.path) {
            (Ok(entry), _) if entry.kind != wire::Kind::Mount => {
                return self.clone().leaving(entry, whole);
            }
            (Ok(mount), _) => mount.path.parse()?,
            (Err(problem), Some(path)) if problem.code == Code::InMount => path.parse()?,
            (Err(problem), _) => return Err(problem),
        };
        let place = self.clone().follow(path).await?;
        let access = place.access.caught_up().await?;
        let entry = access.ask(query::Source { target: Target::path(place.path), whole }).await?;
        access.leaving(entry, whole)
    }

    fn leaving(self, entry: wire::Entry, whole: bool) -> Result<(Access, wire::Entry)> {
        if whole {
            self.writing()?;
        }
        Ok((self, entry))
    }

    /// Makes the namespace that a share fills.
    async fn aim_at_new(
        &self,
        job: &mut Job,
        new: &wire::NewJob,
        folder: &wire::Entry,
    ) -> Result<Namespace> {
        self.caller.unbounded()?;
        if new.to.is_some() || new.to_namespace_id.is_some() || new.on_conflict.is_some() {
            return Err(Problem::new(
                Code::InvalidRequest,
                "a folder is shared where it is; give no destination",
            ));
        }
        if self.scope.id() != self.caller.account.home {
            let detail = "that is inside a namespace which can only be shared whole; move it to your drive first";
            return Err(Problem::new(Code::NestedShare, detail));
        }
        let Some(name) = folder.name.as_ref().filter(|_| folder.is_folder()) else {
            return Err(Problem::new(
                Code::NotAFolder,
                format!("{:?} is not a folder", folder.path),
            ));
        };
        self.bulk()?;
        let label = name.as_str().chars().filter(|c| !c.is_control()).take(limits::LABEL_LENGTH);
        let label = String::from_iter(label);
        let label = Some(label.trim()).filter(|label| !label.is_empty()).unwrap_or("Shared");
        let created = self
            .scope
            .service
            .create_namespace(job.account, label, self.scope.space.record.case)
            .await?;
        // The same number, so that a repeat can tell that the namespace it made is not in use.
        (job.id, job.destination) = (JobId(created.id.0), created.id);
        Ok(created)
    }

    async fn aim(&self, job: &mut Job, new: wire::NewJob, source: &Access) -> Result<()> {
        let invalid = |detail: &str| Problem::new(Code::InvalidRequest, detail);
        let to = new.to.ok_or_else(|| invalid("a move or a copy needs `to`"))?.parse()?;
        job.on_conflict = match (new.on_conflict, job.kind) {
            (None | Some(OnConflict::Fail), _) => OnConflict::Fail,
            (Some(on_conflict), JobKind::Copy) => on_conflict,
            (Some(_), _) => return Err(invalid("a move goes only to a path that is free")),
        };
        let start = new.to_namespace_id.unwrap_or(self.scope.id());
        let place = self.scope.service.access(self.caller.clone(), start).await?.follow(to).await?;
        let scope = place.access.writing()?;
        if scope.id() == source.scope.id() {
            return Err(invalid(
                "both are in one namespace, where a commit moves and `copy` copies",
            ));
        }
        self.bulk()?;
        (job.destination, job.to) = (scope.id(), place.path);
        let to = destination(job, source, scope);
        if to.quota.is_some() {
            scope.reserve("it", job.size).await?;
        }
        scope.ask(query::Vacant { to }).await
    }
}

impl Service {
    /// A token that is held to one namespace has none, since each names two.
    async fn own_job(&self, caller: &Caller, id: JobId) -> Result<Job> {
        let job = self.groups.read_control(move |control| control.job(id)).await?;
        job.filter(|job| job.account == caller.account.id && caller.bounds.namespace.is_none())
            .ok_or_else(|| Problem::new(Code::NotFound, format!("there is no job {id}")))
    }

    pub(crate) async fn job(self: &Arc<Self>, caller: &Caller, id: JobId) -> Result<wire::Job> {
        self.describe_job(self.own_job(caller, id).await?).await
    }

    pub(crate) async fn jobs(self: &Arc<Self>, caller: &Caller) -> Result<wire::Jobs> {
        let (account, mut jobs) = (caller.account.id, Vec::new());
        if caller.bounds.namespace.is_none() {
            for job in self.groups.read_control(move |control| control.jobs_of(account)).await? {
                jobs.push(self.describe_job(job).await?);
            }
        }
        Ok(wire::Jobs { jobs })
    }

    pub(crate) async fn cancel_job(&self, caller: &Caller, id: JobId) -> Result<()> {
        let job = self.own_job(caller, id).await?;
        if caller.bounds.read_only {
            return Err(Problem::new(Code::Forbidden, "a read-only token cannot cancel a job"));
        }
        if job.end.is_none() && job.stop.is_none() {
            let stop = JobChange::Stop(Refusal::new(Code::Cancelled, "the job was cancelled"));
            self.amend(Command::ChangeJob(id, stop)).await?;
            self.audit(caller, AuditKind::Sharing, "job.cancel", &id.to_string());
        }
        Ok(())
    }

    async fn describe_job(self: &Arc<Self>, job: Job) -> Result<wire::Job> {
        let top = job.end.and_then(|(_, ending)| ending.top);
        let (state, done, total) = match job.end {
            Some((_, ending)) if top.is_some() => (JobState::Done, ending.done, ending.done),
            Some(_) => {
                (JobState::Failed, Tally::default(), Tally { bytes: job.size, ..Tally::default() })
            }
            None => {
                let arrival = async {
                    self.scope(job.destination).await?.ask(query::Arrived { job: job.id }).await
                };
                progress(&job, &unless_absent(arrival.await)?.unwrap_or_default())
            }
        };
        Ok(wire::Job {
            job_id: job.id,
            kind: job.kind,
            state,
            file_id: job.source,
            path: job.path,
            to_namespace_id: job.destination,
            to: job.to.to_string(),
            to_file_id: top,
            done_bytes: done.bytes,
            total_bytes: total.bytes,
            done_entries: done.entries,
            total_entries: total.entries,
            done_files: done.files,
            skipped_mounts: done.skipped_mounts,
            started_at: job.started_at,
            ended_at: job.end.map(|(at, _)| at),
            error: job.stop.filter(|_| state == JobState::Failed).map(Into::into),
        })
    }
}

fn progress(job: &Job, arrival: &Arrival) -> (JobState, Tally, Tally) {
    let total = if arrival.step == 0 {
        Tally { bytes: job.size, ..Tally::default() }
    } else {
        arrival.total
    };
    if arrival.stage != Stage::Content {
        return (JobState::Entries, Tally { bytes: total.bytes, ..arrival.done }, total);
    }
    let bytes = total.bytes.min(arrival.done.bytes + arrival.stocked_bytes);
    (JobState::Content, Tally { bytes, ..Tally::default() }, total)
}
