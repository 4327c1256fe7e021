//! The trash, rewinds and copies.
//!
//! A rewind or a copy is planned from one view, on a node that has a replica, and then committed a
//! batch at a time like anyone's changes. So it is not atomic; it goes on if its caller leaves, and a
//! rewind that was cut short is finished by asking again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{self, OnConflict, Operation};
use tidemark_protocol::{
    Code, EntryId, NamespaceId, Path, Problem, Seq, TokenId, VersionId, limits,
};
use tidemark_storage::namespace::{Planned, Point, Reader, Rewind, Target, request};
use tidemark_storage::{Error, Paging};

use super::{Access, Result, Service, blocking, joined, query};
use crate::node::groups::errand::{Errand, report};

const LISTED_FAILURES: usize = 1000;

/// For each batch. Its ops can be repeated, so a change of leader need not end the whole.
const RETRIES: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    target: Target,
    device: Option<String>,
    work: Work,
}

#[derive(Clone, Serialize, Deserialize)]
enum Work {
    Rewind(Rewinding),
    Copy(Copying),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Rewinding {
    point: Point,
    base: Option<Seq>,
    preview: bool,
    listed: usize,
}

#[derive(Clone, Serialize, Deserialize)]
struct Copying {
    version: Option<VersionId>,
    to: Path,
    on_conflict: OnConflict,
}

impl Plan {
    pub(crate) async fn report(
        self,
        service: &Arc<Service>,
        namespace: NamespaceId,
        token: TokenId,
    ) -> Vec<u8> {
        let access =
            async { service.access(service.directory.caller(token).await?, namespace).await };
        match (access.await, self.work) {
            (Err(problem), _) => report::<()>(Err(problem)),
            (Ok(access), Work::Rewind(work)) => {
                report(access.rewind_here(self.target, work, self.device).await)
            }
            (Ok(access), Work::Copy(work)) => {
                report(access.copy_here(self.target, work, self.device).await)
            }
        }
    }
}

impl Access {
    pub(crate) async fn trash(
        &self,
        folder: Option<EntryId>,
        paging: Paging,
    ) -> Result<wire::Trash> {
        let retention = self.scope.service.policy.retention.history;
        self.ask(query::Trash { folder, paging, retention }).await
    }

    /// `listed` is how many of the changes to name.
    pub(crate) async fn rewind(
        &self,
        request: wire::Rewind,
        listed: usize,
    ) -> Result<wire::Rewound> {
        let point = match (request.time, request.seq) {
            (Some(time), None) => Point::Time(time),
            (None, Some(seq)) => Point::Seq(seq),
            _ => {
                return Err(Problem::new(
                    Code::InvalidRequest,
                    "a rewind takes either time or seq",
                ));
            }
        };
        if !request.preview {
            self.writing()?;
        }
        let work = Rewinding { point, base: request.base_seq, preview: request.preview, listed };
        let target = self.target_or_root(request.file_id, request.path)?;
        self.send(Plan { target, device: request.device, work: Work::Rewind(work) }).await
    }

    pub(crate) async fn copy(&self, request: wire::CopyEntry) -> Result<wire::Copied> {
        self.writing()?;
        let work = Copying {
            version: request.version_id,
            to: request.to.parse()?,
            on_conflict: request.on_conflict.unwrap_or(OnConflict::Fail),
        };
        if request.file_id.is_none() && request.path.is_none() {
            return Err(Problem::new(
                Code::InvalidRequest,
                "name what to copy, by fileId or by path",
            ));
        }
        let target = self.target_or_root(request.file_id, request.path)?;
        self.send(Plan { target, device: request.device, work: Work::Copy(work) }).await
    }

    fn target_or_root(&self, id: Option<EntryId>, path: Option<String>) -> Result<Target> {
        match (id, path.filter(|path| !path.is_empty())) {
            (None, None) => Ok(Target::Id(EntryId::root(self.scope.id()))),
            (id, path) => Ok(request::target(id, None, path)?),
        }
    }

    async fn send<T: DeserializeOwned + Send + 'static>(&self, plan: Plan) -> Result<T> {
        let (service, shard) = (self.scope.service.clone(), self.scope.shard());
        let errand = Errand::Plan(self.scope.id(), self.caller.token, Box::new(plan));
        joined(tokio::spawn(async move { errand.anywhere(&service, shard).await })).await
    }

    async fn plan<T: Send + 'static>(
        &self,
        plan: impl FnOnce(&Reader) -> Result<T, Error> + Send + 'static,
    ) -> Result<(T, wire::PlanResult)> {
        let (view, namespace) = (self.scope.view().await?, self.scope.id());
        let planned = blocking(move || {
            let reader = Reader::open(&view, namespace)?;
            let untouched =
                wire::PlanResult { failed: 0, failures: vec![], cursor: reader.cursor() };
            Ok::<_, Error>((plan(&reader)?, untouched))
        });
        Ok(planned.await?)
    }

    async fn rewind_here(
        &self,
        target: Target,
        Rewinding { point, base, preview, listed }: Rewinding,
        device: Option<String>,
    ) -> Result<wire::Rewound> {
        let plan = |point, base| {
            let target = target.clone();
            self.plan(move |reader| reader.rewind(&target, point, base))
        };
        let (Rewind { seq, steps }, mut result) = plan(point, base).await?;
        let undo_seq = result.cursor.seq;
        let changes = steps.iter().filter_map(|step| step.change.as_ref());
        let (counts, changes) = (count(changes.clone()), changes.take(listed).cloned().collect());
        if !preview {
            self.carry_out(steps, &device, &mut result).await?;
        }
        // A step may have failed for want of room that later ones made, or in a race with a device.
        if result.failed > 0 && result.cursor.seq > undo_seq {
            let rest;
            (rest, result) = plan(Point::Seq(seq), None).await.map_err(cut_short)?;
            self.carry_out(rest.steps, &device, &mut result).await.map_err(cut_short)?;
        }
        Ok(wire::Rewound { preview, seq, undo_seq, counts, changes, result })
    }

    async fn copy_here(
        &self,
        target: Target,
        Copying { version, to, on_conflict }: Copying,
        device: Option<String>,
    ) -> Result<wire::Copied> {
        let plan = move |reader: &Reader| reader.copy((&target, version), to, on_conflict);
        let ((steps, size), mut result) = self.plan(plan).await?;
        if on_conflict == OnConflict::Fail {
            self.scope.reserve(size).await?;
        }
        let changes = steps.iter().filter_map(|step| step.change.as_ref());
        let file_count = changes.filter(|change| change.kind != wire::Kind::Folder).count() as u64;
        self.carry_out(steps, &device, &mut result).await?;
        Ok(wire::Copied { file_count, size, result })
    }

    /// A step that is refused is noted and left out.
    async fn carry_out(
        &self,
        steps: Vec<Planned>,
        device: &Option<String>,
        result: &mut wire::PlanResult,
    ) -> Result<()> {
        let (mut rest, began) = (VecDeque::from(steps), result.cursor);
        let (mut width, mut retries) = (limits::COMMIT_OPS, 0);
        while !rest.is_empty() {
            let (batch, device) =
                (Vec::from_iter(rest.iter().take(width).cloned()), device.clone());
            let length = batch.len();
            let problem = match self.submit(0, move |asker| asker.planned(batch, device)).await {
                Ok(done) => {
                    result.cursor = self.committed(done)?.cursor;
                    (_, retries) = (rest.drain(..length), 0);
                    continue;
                }
                Err(problem) => problem,
            };
            match problem.code {
                Code::TooLarge if length > 1 => width = length / 2,
                _ if !problem.failures.is_empty() => set_aside(&mut rest, problem, result),
                _ if problem.status == 503 && retries < RETRIES => {
                    retries += 1;
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                _ if result.cursor == began && retries == 0 => return Err(problem),
                _ => return Err(cut_short(problem)),
            }
        }
        Ok(())
    }
}

fn set_aside(rest: &mut VecDeque<Planned>, refusal: Problem, result: &mut wire::PlanResult) {
    for (removed, failure) in refusal.failures.into_iter().enumerate() {
        let Some(change) = rest.remove(failure.index - removed).and_then(|it| it.change) else {
            continue;
        };
        result.failed += 1;
        if result.failures.len() < LISTED_FAILURES {
            let (code, detail) = (failure.code, failure.detail);
            result.failures.push(wire::PathFailure { path: change.path, code, detail });
        }
    }
}

fn cut_short(problem: Problem) -> Problem {
    let detail = format!("it stopped partway, and asking again does the rest: {}", problem.detail);
    Problem::new(Code::OutcomeUnknown, detail)
}

fn count<'a>(changes: impl Iterator<Item = &'a wire::PlannedChange>) -> wire::ChangeCounts {
    let mut counts = wire::ChangeCounts::default();
    for change in changes {
        *match change.operation {
            Operation::Create => &mut counts.created,
            Operation::Update => &mut counts.updated,
            Operation::Move => &mut counts.moved,
            Operation::Delete => &mut counts.deleted,
            Operation::Restore => &mut counts.restored,
        } += 1;
    }
    counts
}
