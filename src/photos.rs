//! Keeps each namespace's timeline true to its tree, and draws thumbnails.
//!
//! The consumer runs on each shard's leader. An event only tells it which files to look at: it reads
//! them as they are now, and proposes the difference. So any change can be repeated, and a rebuild is
//! one more load, which leaves alone what is right and moves no version for that.

mod curator;
mod dating;
mod reading;
pub(crate) mod survey;
mod thumbnails;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tidemark_media::child::Parsers;
use tidemark_protocol::wire::IndexReport;
use tokio::time::sleep;

use self::curator::Curator;
pub(crate) use self::thumbnails::Thumbnail;
use crate::gentle::itself;
use crate::service::{Result, Service};
use crate::views::Follower;

const NAME: &str = "photos";

/// Raise it when the parsers find something else in a file than they did. All are then read again.
const EDITION: u32 = 1;

/// For a rebuild that an admin has asked for.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Photos {
    follower: Mutex<Option<Arc<Follower<Curator>>>>,
    /// Apart from those that draw, which somebody is waiting for.
    probers: Parsers,
    studio: thumbnails::Studio,
}

fn parsers() -> Parsers {
    Parsers::new(|| itself("parse-media"))
}

impl Photos {
    pub(crate) fn new() -> Self {
        Self { follower: Mutex::default(), probers: parsers(), studio: thumbnails::Studio::new() }
    }

    pub(crate) async fn report(&self, service: &Service, report: &mut IndexReport) -> Result<()> {
        let Some(follower) = self.follower.lock().clone() else { return Ok(()) };
        let (wanted, status) =
            (service.groups.read_control(|control| control.rebuilds()).await?, follower.status());
        report.rebuilding |=
            follower.consumer.rebuilds != wanted || (wanted > 0 && status.loading > 0);
        report.consumers.push(status);
        Ok(())
    }
}

pub(crate) async fn run(service: Arc<Service>) {
    let other_than = async |known| loop {
        match service.groups.peek_control(|control| control.rebuilds()).await {
            Ok(rebuilds) if Some(rebuilds) != known => return rebuilds,
            _ => sleep(LOOK_EVERY).await,
        }
    };
    let work = async {
        let mut rebuilds = other_than(None).await;
        loop {
            let follower =
                Follower::new(service.clone(), NAME, Curator::new(service.clone(), rebuilds));
            *service.photos.follower.lock() = Some(follower.clone());
            tokio::select! {
                () = follower.clone().run() => {}
                () = follower.consumer.keep_saved() => {}
                asked = other_than(Some(rebuilds)) => rebuilds = asked,
            }
        }
    };
    service.stopping.run_until_cancelled(work).await;
    *service.photos.follower.lock() = None;
}
