//! The lease under which a node answers as a home. One covers all that its region is home to.
//!
//! Either of two can extend it, so losing one stops nothing: the other region, unless it is being
//! promoted, or the witness, unless it shows a later reign. A promotion shuts both, and then waits.
//! A lease counts from when it was asked for, on a clock that runs while the machine is suspended.

use std::sync::Arc;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tidemark_protocol::{Code, Problem};
use tidemark_storage::content::{StoreError, Verdict};
use tidemark_storage::control::{Accord, Amendment, Pairing};
use tidemark_storage::region::Reign;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::calls::Call;
use crate::service::{Result, Service};

/// Renewals in the length of one lease.
const RENEWALS: u32 = 8;

/// While the other region answers, the witness is asked only this often.
const WITNESS_EVERY: Duration = Duration::from_secs(10);

/// How long a request waits for a lease, as just after a start.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Lease {
    /// A reign's number, and until when.
    held: watch::Sender<(u32, Duration)>,
    pub(super) reaches_peer: watch::Sender<bool>,
    pub(super) reaches_witness: watch::Sender<bool>,
    /// Many calls bring the news of a promotion at once, and one acts on it.
    yielding: tokio::sync::Mutex<()>,
}

fn uptime() -> Duration {
    #[cfg(target_os = "linux")]
    const CLOCK: ClockId = ClockId::Boottime;
    #[cfg(not(target_os = "linux"))]
    const CLOCK: ClockId = ClockId::Monotonic;
    clock_gettime(CLOCK).try_into().expect("it is not negative")
}

pub(super) fn witness_failed(error: StoreError) -> Problem {
    Problem::new(Code::WitnessFailed, format!("cannot use the witness: {error}"))
}

impl Service {
    pub(crate) fn holds_lease(&self, reign: Reign) -> bool {
        #[cfg(feature = "planted")]
        if tidemark_raft::planted::is("skipped-lease-check") {
            return true;
        }
        let (number, until) = *self.regions.lease.held.borrow();
        number == reign.number && uptime() < until
    }

    /// Succeeds if the other region cannot have been promoted since this node knew that reign.
    pub(crate) async fn confirm_lease(&self, reign: Reign) -> Result<()> {
        if self.holds_lease(reign) { Ok(()) } else { Box::pin(self.await_lease(reign)).await }
    }

    async fn await_lease(&self, before: Reign) -> Result<()> {
        let mut renewals = self.regions.lease.held.subscribe();
        let is_held = |now: Reign| {
            let is_unbroken = now == before || (now.is_ours && now.number == before.number + 1);
            is_unbroken.then(|| !now.is_paired || self.holds_lease(now))
        };
        let renewed = async {
            while !is_held(self.groups.reign())? {
                renewals.changed().await.ok()?;
            }
            Some(())
        };
        timeout(PATIENCE, renewed).await.ok().flatten().ok_or_else(|| {
            let detail = "this region cannot tell that it is still the home, since neither the \
                other region nor the witness says so; see `tidemark region status`";
            Problem::new(Code::Unavailable, detail)
        })
    }

    pub(crate) fn reaches_there(&self) -> bool {
        *self.regions.lease.reaches_peer.borrow()
    }

    /// The other region's side. It gives its own reign too, for a caller that has been replaced.
    pub(super) async fn grant_lease(&self, theirs: Reign) -> Result<(bool, Reign)> {
        let (reign, pairing) = self.pairing().await?;
        Ok((
            reign.number == theirs.number && pairing.fence.is_none() && !pairing.is_in_doubt,
            reign,
        ))
    }

    /// Gives way if the other region has begun a later reign.
    pub(super) async fn heed(&self, theirs: Reign) -> Result<()> {
        if theirs.is_ours { self.give_way(theirs.number).await } else { Ok(()) }
    }

    pub(super) async fn give_way(&self, reign: u32) -> Result<()> {
        let is_news = || reign > self.groups.reign().number;
        if is_news()
            && let _alone = self.regions.lease.yielding.lock().await
            && is_news()
        {
            self.amend_accord(Amendment::Yield(reign)).await?;
            tracing::warn!(epoch = reign, "the other region was promoted; this one is its standby");
        }
        Ok(())
    }

    pub(super) async fn keep_lease(self: &Arc<Self>) {
        tokio::join!(self.renew_by_peer(), self.renew_by_witness());
    }

    async fn renew_by_peer(&self) {
        let mut held_in = None;
        loop {
            let accord = self.groups.accord();
            if let Some(pairing) = &accord.pairing {
                self.ask_peer(accord.reign, pairing).await;
            }
            // Long polls must not sit out their time at a home that has been replaced.
            let now = Some(accord.reign).filter(|reign| self.holds_lease(*reign));
            if std::mem::replace(&mut held_in, now).is_some_and(|before| Some(before) != now) {
                self.groups.wake_all();
            }
            self.pause_after(&accord).await;
        }
    }

    async fn renew_by_witness(self: &Arc<Self>) {
        let (lease, mut asked_at) = (&self.regions.lease, None::<Instant>);
        loop {
            let (accord, (number, until)) = (self.groups.accord(), *lease.held.borrow());
            if let Some(pairing) = &accord.pairing {
                let is_ample = until > uptime() + pairing.terms.lease * 3 / 4;
                let is_well =
                    is_ample && number == accord.reign.number && *lease.reaches_witness.borrow();
                if !is_well || asked_at.is_none_or(|at| at.elapsed() > WITNESS_EVERY) {
                    asked_at = Some(Instant::now());
                    self.ask_witness(accord.reign, pairing).await;
                }
            }
            self.pause_after(&accord).await;
        }
    }

    /// Until the next renewal is due, or there is a new reign or a new way to the other region.
    async fn pause_after(&self, known: &Accord) {
        let gist = |it: &Accord| (it.reign, it.pairing.as_ref().map(|it| it.peer_outposts.clone()));
        let news = async {
            while let changed = self.groups.revision.changed()
                && gist(&self.groups.accord()) == gist(known)
            {
                changed.await;
            }
        };
        match &known.pairing {
            Some(pairing) => _ = timeout(pairing.terms.lease / RENEWALS, news).await,
            None => news.await,
        }
    }

    fn extend(&self, reign: Reign, pairing: &Pairing, asked_at: Duration) {
        if !pairing.is_in_doubt {
            let granted = (reign.number, asked_at + pairing.terms.lease);
            self.regions.lease.held.send_modify(|held| *held = granted.max(*held));
        }
    }

    async fn ask_peer(&self, reign: Reign, pairing: &Pairing) {
        let asked_at = uptime();
        let answer = within(pairing, self.call::<(bool, Reign)>(&Call::Lease)).await;
        note(&self.regions.lease.reaches_peer, "the other region", answer.as_ref().err());
        match answer {
            Ok((true, theirs)) if theirs.number == reign.number => {
                self.extend(reign, pairing, asked_at)
            }
            Ok((_, theirs)) => _ = self.heed(theirs).await,
            Err(_) if pairing.peer_outposts.len() > 1 => {
                self.ties(&pairing.terms).iter().for_each(|ties| ties.link.move_on());
            }
            Err(_) => {}
        }
    }

    async fn ask_witness(self: &Arc<Self>, reign: Reign, pairing: &Pairing) {
        let asked_at = uptime();
        let verdict = self.consult_witness(reign, pairing).await;
        note(&self.regions.lease.reaches_witness, "the witness", verdict.as_ref().err());
        match verdict {
            Ok(Verdict::Stands { own_claim }) => {
                self.extend(reign, pairing, asked_at);
                own_claim.inspect(|claim| self.finish_promotion(reign, claim.stays_paired));
            }
            Ok(Verdict::Lost(claimed)) => _ = self.give_way(claimed).await,
            Ok(Verdict::Ended) | Err(_) => {}
        }
    }

    pub(super) async fn consult_witness(&self, reign: Reign, pairing: &Pairing) -> Result<Verdict> {
        let ties = self.ties(&pairing.terms)?;
        let look =
            async { ties.witness.look(reign.number, pairing.own).await.map_err(witness_failed) };
        within(pairing, look).await
    }
}

/// An answer that comes later is of little use.
pub(super) async fn within<T>(
    pairing: &Pairing,
    ask: impl Future<Output = Result<T>>,
) -> Result<T> {
    let limit = pairing.terms.lease / 2;
    let late = |_| Problem::new(Code::Unavailable, format!("no answer came in {limit:?}"));
    timeout(limit, ask).await.map_err(late)?
}

fn note(reaches: &watch::Sender<bool>, whom: &str, failure: Option<&Problem>) {
    let now = failure.is_none();
    match (reaches.send_if_modified(|reaches| std::mem::replace(reaches, now) != now), failure) {
        (false, _) => {}
        (true, None) => tracing::info!("{whom} answers"),
        (true, Some(problem)) => tracing::warn!(%problem, "{whom} does not answer"),
    }
}
