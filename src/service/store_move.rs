//! Moving a lone node's store. The move runs by itself; callers start it and ask how far it is.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::ensure;
use tidemark_protocol::{Code, Problem, wire};
use tidemark_storage::content::{Move, MoveProgress, StoreOptions};
use tokio::task::JoinHandle;
use url::Url;

use super::{Admin, Result, Service, blocking, joined};

/// How long a caller waits for the end before it gets a report.
const REPORT_AFTER: Duration = Duration::from_millis(500);

pub(super) struct Running {
    url: Url,
    progress: Arc<MoveProgress>,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Admin {
    /// Also says whether this call began the move.
    pub(crate) async fn move_store(
        &self,
        request: wire::MoveStore,
    ) -> Result<(wire::StoreMove, bool)> {
        let service = &self.0;
        let to = service.foundation.whereabouts.destination(&request.url, request.aws);
        let to = to.map_err(|error| Problem::new(Code::InvalidRequest, format!("{error:#}")))?;
        let mut slot = service.store_move.lock().await;
        slot.take_if(|running| running.url != to.url && running.task.is_finished());
        let began = slot.is_none();
        let running = match &mut *slot {
            Some(running) if running.url == to.url => running,
            Some(other) => {
                return Err(Problem::new(
                    Code::Conflict,
                    format!("the store is being moved to {}", other.url),
                ));
            }
            None if service.foundation.store.url() == to.url => {
                return Ok((wire::StoreMove { done: true, ..Default::default() }, false));
            }
            None => {
                let (url, progress) = (to.url.clone(), Arc::<MoveProgress>::default());
                slot.insert(Running {
                    url,
                    task: tokio::spawn(run(service.clone(), to, progress.clone())),
                    progress,
                })
            }
        };

        let ended = tokio::time::timeout(REPORT_AFTER, joined(&mut running.task)).await.ok();
        let report = wire::StoreMove {
            done: ended.is_some(),
            verified_objects: running.progress.verified_objects.load(Relaxed),
            verified_bytes: running.progress.verified_bytes.load(Relaxed),
            uploaded_bytes: running.progress.uploaded_bytes.load(Relaxed),
            total_bytes: running.progress.total_bytes.load(Relaxed),
        };
        slot.take_if(|_| report.done);
        match ended {
            Some(Err(error)) => Err(Problem::new(
                Code::MoveFailed,
                format!("{error:#}; the move goes on from here if you run it again"),
            )),
            _ => Ok((report, began)),
        }
    }
}

async fn run(
    service: Arc<Service>,
    to: StoreOptions,
    progress: Arc<MoveProgress>,
) -> anyhow::Result<()> {
    let check_alone = async || {
        ensure!(
            service.groups.is_alone().await?,
            "only a lone node can move its store, and this cluster has others"
        );
        Ok(())
    };
    check_alone().await?;
    let (url, whereabouts) = (to.url.clone(), service.foundation.whereabouts.clone());
    let moving = Move::begin(&service.foundation.store, &to, progress).await?;
    let record = async {
        check_alone().await?;
        blocking(move || whereabouts.record(&to)).await
    };
    moving.finish(record).await?;
    tracing::info!(%url, "the store has moved");
    Ok(())
}
