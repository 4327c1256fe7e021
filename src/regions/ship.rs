//! One turn at a subject, on the leader of its group: whatever its role and its standby need now.

use std::time::Duration;

use bytes::Bytes;
use tidemark_protocol::{Code, Problem};
use tidemark_storage::region::{Epoch, Position, Post, Reign, Role, Standing, Step};
use tokio::time::{Instant, sleep};

use super::calls::Call;
use super::shipper::{Lane, Urgency};
use super::ward::{Ward, read};
use crate::jobs::carry;
use crate::service::Result;

/// How long a copy tries one page again, before it begins anew.
const PAGE_PATIENCE: Duration = Duration::from_secs(60);
const PAGE_RETRY: Duration = Duration::from_millis(500);

/// Whether a turn would find anything to do, by the stored state alone.
pub(super) fn needs_turn(standing: &Standing, reign: Reign) -> bool {
    let Ok(post) = standing.post.under(reign) else { return true };
    let owes = post.role == Role::Leaving
        || (post.role == Role::Home && post.shipped != Some(standing.position));
    post.is_installing()
        || !post.is_settled
        || (reign.is_paired && (owes || standing.damaged_chunks > 0))
}

impl Ward {
    pub(super) async fn turn(&self, lane: &Lane, urgency: Urgency) -> Result<()> {
        let (service, accord) = (&self.service, self.service.groups.accord());
        let room = service.regions.shipper.turns.acquire().await;
        let mut standing = self.standing().await?;
        if standing.post.under(accord.reign)?.epoch != standing.post.epoch {
            // Any step brings it under the reign.
            standing = self.step(Step::Install).await?;
        }
        let Standing { post, damaged_chunks, .. } = self.install(standing).await?;
        if post.role == Role::Home && !post.is_settled {
            if let Some(scope) = &self.scope {
                carry::settle_one(&service.groups, scope.record()).await?;
            }
            self.step(Step::Settled(post.epoch)).await?;
        }
        if accord.pairing.as_ref().is_none_or(|pairing| pairing.is_in_doubt) {
            return Ok(());
        }
        let lost_at = match post.role {
            Role::Home => self.ship(lane, post, urgency).await?,
            // The other region may have taken it already, and then refuses all else.
            Role::Leaving if self.leave(standing).await.is_ok() => return Ok(()),
            Role::Leaving => self.ship(lane, post, Urgency::Now).await?,
            Role::Standby => None,
        };
        drop(room);
        if let Some(position) = lost_at {
            let _room = service.regions.shipper.copies.acquire().await;
            self.recover(position.events).await?;
            lane.note(post.epoch, self.copy(post.epoch).await?);
            // It has taken a while, and whoever waits wants what came meanwhile too.
            return Box::pin(self.turn_after_copy(lane, post, standing)).await;
        }
        match post.role {
            Role::Leaving => self.leave(standing).await?,
            // Its home may not know that this copy has a tail.
            Role::Standby if !post.is_settled => service.catch_up(self.subject).await?,
            _ => {}
        }
        if let Some(scope) = self.scope.as_ref().filter(|_| lane.is_news(damaged_chunks)) {
            scope.heal_from_there().await?;
            lane.healed(self.standing().await?.damaged_chunks);
        }
        Ok(())
    }

    async fn turn_after_copy(&self, lane: &Lane, post: Post, standing: Standing) -> Result<()> {
        if self.ship(lane, post, Urgency::Routine).await?.is_some() {
            let detail = "what came during a copy is no longer kept; another follows";
            return Err(Problem::new(Code::Unavailable, detail));
        }
        if post.role == Role::Leaving { self.leave(standing).await } else { Ok(()) }
    }

    /// Brings the standby up to this copy as it is now. If it cannot follow, gives where it is.
    async fn ship(&self, lane: &Lane, post: Post, urgency: Urgency) -> Result<Option<Position>> {
        let (subject, epoch) = (self.subject, post.epoch);
        let mut known = lane.shipped(post);
        loop {
            let is_hearsay = known.is_some();
            let mut at = match known.take() {
                Some(position) => position,
                None => self.step_there(Step::Greet(epoch)).await?.position,
            };
            // After the greeting, so that it holds whatever an earlier leader has shipped.
            let (state, own) = self.view().await?;
            let mut is_confirmed = is_hearsay && urgency == Urgency::Routine;
            loop {
                if is_confirmed && at == own.position {
                    return Ok(None);
                }
                let Some(shipment) = read(&state, move |it| subject.shipment(it, at)).await? else {
                    break;
                };
                let to = shipment.to;
                match self.step_there(Step::Follow(epoch, shipment.into())).await {
                    Ok(theirs) if theirs.position == to && theirs.post.is_settled => {}
                    Ok(_) if is_hearsay => break,
                    Ok(_) => {
                        return Err(Problem::new(Code::Unavailable, "another node is shipping"));
                    }
                    Err(problem) if problem.code == Code::CursorDiverged => {
                        tracing::error!(%subject, %problem, "a standby cannot follow");
                        return Ok(Some(at));
                    }
                    Err(problem) => return Err(problem),
                }
                lane.note(epoch, to);
                (at, is_confirmed) = (to, true);
            }
            if !is_hearsay {
                return Ok(Some(at));
            }
        }
    }

    /// Gives the position that the standby then has.
    async fn copy(&self, epoch: Epoch) -> Result<Position> {
        let (subject, id) = (self.subject, rand::random());
        tracing::info!(%subject, "sending the other region a whole copy");
        self.service.metrics.regions.copies.inc();
        self.step_there(Step::Begin(epoch, id)).await?;
        let ((state, own), mut next) = (self.view().await?, Some(Bytes::new()));
        while let Some(from) = next {
            let page = read(&state, move |state| subject.page(state, from)).await?;
            next = page.until.clone();
            self.send_page(&Call::Page(subject, id, page)).await?;
        }
        let image = read(&state, move |state| subject.image(state)).await?;
        self.step_there(Step::Seal(id, image)).await.map(|_| own.position)
    }

    async fn send_page(&self, page: &Call) -> Result<()> {
        let (reign, mut failing_since) = (self.service.groups.reign(), None);
        loop {
            match self.service.call(page).await {
                Err(problem)
                    if problem.status == 503
                        && self.service.groups.reign() == reign
                        && failing_since.get_or_insert_with(Instant::now).elapsed()
                            < PAGE_PATIENCE =>
                {
                    sleep(PAGE_RETRY).await;
                }
                sent => return sent,
            }
        }
    }

    /// The end of a handover. This copy has stood still since it was fenced.
    async fn leave(&self, own: Standing) -> Result<()> {
        let theirs = self.step_there(Step::Take(own.post.epoch, own.position)).await?;
        self.step(Step::Greet(theirs.post.epoch)).await?;
        tracing::info!(subject = %self.subject, epoch = %theirs.post.epoch, "handed over");
        Ok(())
    }

    /// Records how far the standby is, for the next leader, and drops the notes that it has.
    pub(super) async fn save(&self, epoch: Epoch, position: Position) -> Result<()> {
        loop {
            let post = self.step(Step::Shipped(epoch, position)).await?.post;
            if post.shipped != Some(position) || !post.keeps_notes_up_to(position) {
                return Ok(());
            }
        }
    }
}
