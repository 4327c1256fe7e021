//! Backups on a schedule. The control group's leader takes them, and learns when the last one was
//! from the repository itself, so neither a restart nor a new leader takes one too many.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use tidemark_protocol::Time;
use tidemark_protocol::wire::Passphrase;
use tidemark_storage::backup::Progress;
use tidemark_storage::control::Topology;
use tokio::time::sleep;
use url::Url;

use crate::backup;
use crate::service::{Service, Target};

/// How soon a new leader notices that it is one.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// After a failure, unless backups are more frequent anyway.
const RETRY_AFTER: Duration = Duration::from_secs(10 * 60);

#[derive(Clone)]
pub(crate) struct Schedule {
    pub(crate) place: Url,
    pub(crate) passphrase: Passphrase,
    pub(crate) every: Duration,
    pub(crate) keep: NonZeroUsize,
}

pub(crate) async fn run(service: Arc<Service>, schedule: Schedule) {
    let backups = async {
        loop {
            // A leader that is cut off from the others goes on taking itself for one.
            let groups = &service.groups;
            if !groups.leads(Topology::CONTROL) || groups.read_control(|_| Ok(())).await.is_err() {
                sleep(LOOK_EVERY).await;
                continue;
            }
            let pause = take_if_due(&service, &schedule).await.unwrap_or_else(|error| {
                service.backup_failed(&format_args!("{error:#}"));
                schedule.every.min(RETRY_AFTER)
            });
            sleep(pause).await;
        }
    };
    service.stopping.run_until_cancelled(backups).await;
}

/// Gives how long it is until the next.
async fn take_if_due(service: &Service, schedule: &Schedule) -> Result<Duration> {
    // Making it would fill the disk below a mount point, with backups that nobody can find.
    if let Ok(folder) = schedule.place.to_file_path() {
        let exists = tokio::fs::try_exists(&folder).await?;
        ensure!(exists, "there is no folder {}; mount it, or make it", folder.display());
    }
    let whereabouts = &service.foundation.whereabouts;
    let options = whereabouts.backup_place(schedule.place.as_str(), backup::aws_variables())?;
    let target = Target { options, passphrase: schedule.passphrase.clone() };
    let cluster = service.groups.read_control(|control| control.cluster()).await?;
    let cluster = cluster.context("the cluster has no id")?.id;

    let progress = Progress::default();
    let turn = service.backup_turn(&target, &progress).await?;
    let latest = turn.lock.during(async {
        let listed = turn.repository.backups().await?.into_iter().filter_map(|(_, it)| it.ok());
        let own = Vec::from_iter(listed.filter(|backup| backup.cluster == cluster));
        if let Some(sound) = own.iter().rfind(|backup| backup.damaged_packs == 0) {
            service.metrics.backup_succeeded(sound.time);
        }
        let started = Time::from(SystemTime::now());
        // One from the future was stamped by a wrong clock, and must not put the next one off.
        let is_recent =
            |time: &Time| time.since(started).max(started.since(*time)) < schedule.every;
        match own.last().map(|backup| backup.time).filter(is_recent) {
            Some(recent) => Ok(recent),
            None => turn.take(Some(schedule.keep)).await.map(|_| started),
        }
    });
    let latest = latest.await?;
    Ok(schedule.every.saturating_sub(Time::from(SystemTime::now()).since(latest)).max(LOOK_EVERY))
}
