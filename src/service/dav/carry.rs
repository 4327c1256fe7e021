//! COPY and MOVE. Within a namespace each is one commit, but for the children of a copied folder.
//! Between two it is a job, which the request waits for.

use std::time::Duration;

use tidemark_protocol::wire::{self, JobKind, JobState, Kind, NewJob, OnConflict, PathFailure};
use tidemark_protocol::{Code, Path, Problem, VersionId};
use tidemark_storage::namespace::dav::{Guard, Request, Verb};
use tidemark_storage::namespace::{Outcome, Precondition, Tags, Target};

use super::Drive;
use crate::service::{Access, Place, Result, joined, now, query};

const FIRST_LOOK: Duration = Duration::from_millis(5);
const SLOWEST_LOOK: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Transfer {
    Move,
    Copy,
    /// Leaves a folder's children out.
    ShallowCopy,
}

pub(crate) struct Carried {
    /// Nothing had the destination before.
    pub(crate) created: bool,
    /// The destination's, if it is a file.
    pub(crate) version: Option<VersionId>,
    /// What was left out, by its path in the drive.
    pub(crate) failures: Vec<PathFailure>,
}

/// A transfer whose two ends are known.
struct Carrying {
    transfer: Transfer,
    from: Place,
    to: Place,
    overwrite: bool,
    guard: Guard,
}

impl Drive {
    pub(crate) async fn carry(
        &self,
        transfer: Transfer,
        [source, destination]: [&Path; 2],
        overwrite: bool,
        guard: Guard,
    ) -> Result<Carried> {
        let from = match transfer {
            Transfer::Move => self.named(source).await?,
            _ => self.inside(source).await?,
        };
        let to = self.named(destination).await?;
        to.access.writing()?;
        let guard = self.localise(guard, source, &from).await?;
        let carrying = Carrying { transfer, from, to, overwrite, guard };
        // It has several steps, and must not stop between two because its caller has left.
        joined(tokio::spawn(carrying.run())).await
    }
}

impl Carrying {
    async fn run(self) -> Result<Carried> {
        let mut carried = match self.from.access.id() == self.to.access.id() {
            true => self.within().await?,
            false => self.across().await?,
        };
        carried.failures.iter_mut().for_each(|failure| self.to.as_asked(&mut failure.path));
        Ok(carried)
    }

    async fn source(&self, whole: bool) -> Result<wire::Entry> {
        let target = Target::path(self.from.path.clone());
        self.from.access.ask(query::Source { target, whole }).await
    }

    fn at_source(&self, verb: Verb) -> Request {
        Request { path: self.from.path.clone(), guard: self.guard.clone(), verb }
    }

    /// The guard's conditions are the source's, so this has only its tokens.
    async fn at_destination(&self, verb: Verb) -> Result<Outcome> {
        let guard = Guard { tokens: self.guard.tokens.clone(), ..Guard::default() };
        let request = Request { path: self.to.path.clone(), guard, verb };
        self.to.access.carry_out(request).await
    }

    async fn within(&self) -> Result<Carried> {
        let (access, to, overwrite) = (&self.to.access, self.to.path.clone(), self.overwrite);
        let request = self.at_source(match self.transfer {
            Transfer::Move => Verb::Move { to, overwrite },
            _ => Verb::Copy { to, overwrite },
        });
        if self.transfer == Transfer::Copy {
            let source = self.source(false).await?;
            if source.is_folder() {
                let created = access.rehearse(request.clone()).await?;
                access.writing()?.reserve("the copy", source.size).await?;
                let copied = access.copy_after(request, (source.file_id, self.to.path.clone()));
                let failures = copied.await?.result.failures;
                return Ok(Carried { created, version: None, failures });
            }
        }
        let outcome = access.carry_out(request).await?;
        Ok(Carried { created: outcome.created, version: outcome.version, failures: Vec::new() })
    }

    async fn across(&self) -> Result<Carried> {
        let (from, is_move) = (&self.from.access, self.transfer == Transfer::Move);
        let source = self.source(is_move).await?;
        if is_move {
            from.rehearse(self.at_source(Verb::Delete)).await?;
        } else {
            let (path, guard) = (self.from.path.clone(), self.guard.clone());
            from.ask(query::DavAllows { path, guard, now: now() }).await?;
        }
        let is_file = source.kind != Kind::Folder;
        let expect = Verb::Expect { is_file, overwrite: self.overwrite };
        let Outcome { created, entry: displaced, version, .. } =
            self.at_destination(expect).await?;
        let mut carried = Carried { created, version: None, failures: Vec::new() };
        if self.transfer == Transfer::ShallowCopy && !is_file {
            self.copy_folder_alone().await?;
            return Ok(carried);
        }

        // A job moves only to a free path. A file that is in the way gets a version instead.
        let replaces = is_file && version.is_some();
        let kind = if is_move && !replaces { JobKind::Move } else { JobKind::Copy };
        let job = NewJob {
            to_namespace_id: Some(self.to.access.id()),
            to: Some(self.to.path.to_string()),
            on_conflict: replaces.then_some(OnConflict::Replace),
            ..NewJob::of(kind, source.file_id)
        };
        let job = match async { from.finish_job(from.start_job(job).await?).await }.await {
            Err(problem) if !created && !replaces && problem.code != Code::OutcomeUnknown => {
                // If this fails too, what made way is in the trash.
                let restore = wire::Restore { file_id: Some(displaced), ..Default::default() };
                let commit =
                    wire::Commit { ops: vec![wire::Op::Restore(restore)], ..Default::default() };
                self.to.access.commit(commit).await.ok();
                return Err(problem);
            }
            job => job?,
        };
        if is_move && replaces {
            let mut delete = self.at_source(Verb::Delete);
            let copied = Tags::Of(Vec::from_iter(source.version.map(|it| it.file_version_id)));
            delete.guard.precondition =
                Precondition { if_match: Some(copied), if_none_match: None };
            from.carry_out(delete).await?;
        }
        if job.skipped_mounts > 0 {
            let detail = "shared folders in it were left out; copy each by itself".into();
            carried.failures.push(PathFailure { path: job.to, code: Code::NestedShare, detail });
        }
        Ok(carried)
    }

    async fn copy_folder_alone(&self) -> Result<()> {
        let asked = query::DavResource { path: self.from.path.clone(), now: now() };
        let properties = self.from.access.ask(asked).await?.properties;
        let changes = properties.into_iter().map(|it| (it.name, Some(it.xml))).collect();
        self.at_destination(Verb::MakeFolder).await?;
        self.at_destination(Verb::Patch { changes, mtime: None }).await.map(drop)
    }
}

impl Access {
    async fn finish_job(&self, mut job: wire::Job) -> Result<wire::Job> {
        let (service, mut pause) = (&self.scope.service, FIRST_LOOK);
        while !matches!(job.state, JobState::Done | JobState::Failed) {
            let looked = service.stopping.run_until_cancelled(async {
                tokio::time::sleep(pause).await;
                service.job(&self.caller, job.job_id).await.ok()
            });
            let Some(latest) = looked.await.flatten() else {
                let detail = format!("job {} goes on, but cannot be read just now", job.job_id);
                return Err(Problem::new(Code::OutcomeUnknown, detail));
            };
            (job, pause) = (latest, (pause * 2).min(SLOWEST_LOOK));
        }
        job.error.take().map_or(Ok(job), Err)
    }
}
