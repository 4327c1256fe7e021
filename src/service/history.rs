//! The trash, rewinds and copies.
//!
//! A rewind or a copy is planned from one view, on a node that has a replica, and then committed a
//! batch at a time like anyone's changes. So it is not atomic; it goes on if its caller leaves, and a
//! rewind that was cut short is finished by asking again.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{self, OnConflict};
use tidemark_protocol::{
    Code, Cursor, EntryId, NamespaceId, Path, Problem, Seq, TokenId, VersionId,
};
use tidemark_storage::namespace::{Point, Reader, Rewind, Target, dav, request};
use tidemark_storage::{Error, Paging, Refusal};

use super::run::Run;
use super::{Access, Result, Service, blocking, joined, now, query};
use crate::node::groups::errand::{Errand, report};

/// On one node. Others wait.
pub(super) const PARALLEL_PLANS: usize = 4;

const CLOCK_SLACK: Duration = Duration::from_secs(10 * 60);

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
    /// Makes the top folder, before the rest is planned.
    opening: Option<Box<dav::Request>>,
}

impl Plan {
    pub(crate) fn is_preview(&self) -> bool {
        matches!(self.work, Work::Rewind(Rewinding { preview: true, .. }))
    }

    pub(crate) async fn report(
        self,
        service: &Arc<Service>,
        namespace: NamespaceId,
        token: TokenId,
    ) -> Vec<u8> {
        let access =
            async { service.access(service.directory.caller(token).await?, namespace).await };
        // A plan is held in memory.
        let _turn = service.plans.acquire().await;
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
        self.bulk()?;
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
            opening: None,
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

    pub(super) async fn copy_after(
        &self,
        opening: dav::Request,
        (from, to): (EntryId, Path),
    ) -> Result<wire::Copied> {
        let (on_conflict, opening) = (OnConflict::Copy, Some(opening.into()));
        let work = Work::Copy(Copying { version: None, to, on_conflict, opening });
        self.send(Plan { target: Target::Id(from), device: None, work }).await
    }

    pub(super) fn target_or_root(
        &self,
        id: Option<EntryId>,
        path: Option<String>,
    ) -> Result<Target> {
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
    ) -> Result<(T, Cursor)> {
        let (view, namespace) = (self.scope.view().await?, self.scope.id());
        let planned = blocking(move || {
            let reader = Reader::open(&view, namespace)?;
            Ok::<_, Error>((plan(&reader)?, reader.cursor()))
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
            self.plan(move |reader| {
                check_clock(reader, point)?;
                reader.rewind(&target, point, base)
            })
        };
        let (Rewind { seq, steps, growth }, cursor) = plan(point, base).await?;
        let changes = steps.iter().filter_map(|step| step.change.as_ref());
        let (mut run, undo_seq) = (Run::new(self, device, cursor), cursor.seq);
        let listed = changes.clone().take(listed).cloned().collect();
        if preview {
            changes.for_each(|change| run.count(change));
        } else {
            self.scope.reserve("the rewind", growth).await?;
            let both_tries = async {
                run.carry_out(steps).await?;
                // A step may have lacked room that later ones made, or lost a race with a device.
                if run.result.failed > 0 && run.has_begun {
                    run.carry_out(plan(Point::Seq(seq), None).await?.0.steps).await?;
                }
                Ok(())
            };
            let advice =
                format!("a rewind to seq {seq} finishes it, and one to {undo_seq} undoes it");
            both_tries.await.map_err(|problem| run.cut_short(problem, &advice))?;
        }
        Ok(wire::Rewound {
            preview,
            seq,
            undo_seq,
            counts: run.counts,
            changes: listed,
            result: run.result,
        })
    }

    async fn copy_here(
        &self,
        target: Target,
        Copying { version, to, on_conflict, opening }: Copying,
        device: Option<String>,
    ) -> Result<wire::Copied> {
        let source = target.clone();
        let (is_file, _) = self.plan(move |it| Ok(it.version(&source, version).is_ok())).await?;
        if !is_file {
            self.bulk()?;
        }
        if let Some(opening) = opening {
            self.submit(1, |asker| Ok(asker.dav(*opening))).await?;
        }
        let plan = move |reader: &Reader| reader.copy((&target, version), to, on_conflict);
        let ((steps, size), cursor) = self.plan(plan).await?;
        if on_conflict == OnConflict::Fail {
            self.scope.reserve("the copy", size).await?;
        }
        let mut run = Run::new(self, device, cursor);
        let advice = "the same copy with onConflict=replace finishes it";
        run.carry_out(steps).await.map_err(|problem| run.cut_short(problem, advice))?;
        Ok(wire::Copied { file_count: run.file_count, size: run.size, result: run.result })
    }
}

/// A shard's time never falls, so after a leap ahead its changes all bear one time, in the future.
fn check_clock(reader: &Reader, point: Point) -> Result<(), Refusal> {
    if matches!(point, Point::Time(_)) && reader.last_change_at().since(now()) > CLOCK_SLACK {
        let detail = "the server's clock has been wrong, so times cannot be trusted; rewind by seq";
        return Err(Refusal::new(Code::Conflict, detail));
    }
    Ok(())
}
