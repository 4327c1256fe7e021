//! Promotion. It fences first, in this order, and any of it can be repeated:
//!
//! 1. This region commits that it grants no more leases.
//! 2. It claims the next reign at the witness, which then grants none either. Only one can win that.
//! 3. It waits until any lease that was granted before has run out.
//! 4. If the fence has stood all the while, the reign begins.
//!
//! A claim is the point of no return: a node that finds one of its own region's finishes the rest.

use std::sync::Arc;
use std::time::Duration;

use tidemark_protocol::{Code, Problem, wire};
use tidemark_storage::content::{Claimant, Verdict};
use tidemark_storage::control::{Amendment, Pairing, Topology};
use tidemark_storage::region::Reign;
use tokio::time::sleep;

use super::lease::{within, witness_failed};
use super::status::{self, Depth};
use crate::service::{Result, Service, joined, now};

/// The two regions' clocks may run at rates that differ by this part.
const DRIFT: u32 = 4;

/// Each but the last ends because another attempt has lifted the fence.
const ATTEMPTS: usize = 3;

fn conflict(detail: impl Into<Box<str>>) -> Problem {
    Problem::new(Code::Conflict, detail)
}

fn unfenced(problem: Problem) -> Problem {
    let detail =
        format!("the other region cannot be fenced without the witness: {}", problem.detail);
    Problem::new(Code::WitnessFailed, detail)
}

impl Service {
    pub(crate) fn is_promoting(&self) -> bool {
        self.groups.accord().pairing.as_ref().is_some_and(|pairing| pairing.fence.is_some())
    }

    pub(crate) async fn promote(
        self: &Arc<Self>,
        wanted: Option<String>,
    ) -> Result<wire::Promotion> {
        let (reign, pairing) = self.pairing().await?;
        let name = pairing.terms.names[0].clone();
        if let Some(other) = wanted.filter(|wanted| wanted.trim().to_lowercase() != name) {
            return Err(conflict(format!("this region is {name:?}; ask a node of {other:?}")));
        }
        let has_claimed = self.check_standing(reign, &pairing).await?;
        if reign.is_ours && !(has_claimed || pairing.has_given || pairing.is_in_doubt) {
            let (epoch, whole_until, missing) = (reign.number, None, wire::Lag::default());
            return Ok(wire::Promotion { name, epoch, promoted: false, whole_until, missing });
        }
        let (heard, began) = (self.latest_heard(&pairing).await, now());
        self.crown_to_the_end(reign, true).await?;
        Ok(wire::Promotion {
            name,
            epoch: reign.number + 1,
            promoted: true,
            whole_until: heard.map(|heard| heard.at - heard.behind),
            missing: heard.map(|heard| status::lag_at(heard, began)).unwrap_or_default(),
        })
    }

    pub(crate) async fn unpair(self: &Arc<Self>, force: bool) -> Result<()> {
        let (reign, pairing) = self.pairing().await?;
        if force {
            let attempt =
                self.fence(reign).await?.ok_or_else(|| conflict("the epoch has changed"))?;
            return self.amend_accord(Amendment::Crown { attempt, stays_paired: false }).await;
        }
        self.check_standing(reign, &pairing).await?;
        let census = self.census(Depth::Exact).await?;
        if census.standby_namespaces > 0 || !census.is_home_to_accounts {
            return Err(conflict(
                "the other region is home to something; first run `tidemark region handover` there, \
                or `tidemark region promote` here if it is lost",
            ));
        }
        self.crown_to_the_end(reign, false).await
    }

    /// Refuses unless the witness shows that this reign stands. Gives whether this region has
    /// claimed the next.
    async fn check_standing(&self, reign: Reign, pairing: &Pairing) -> Result<bool> {
        match self.consult_witness(reign, pairing).await.map_err(unfenced)? {
            Verdict::Stands { own_claim } => Ok(own_claim.is_some()),
            Verdict::Lost(claimed) => Err(self.lost(claimed).await),
            Verdict::Ended => Err(conflict(status::ENDED)),
        }
    }

    async fn lost(&self, claimed: u32) -> Problem {
        self.give_way(claimed).await.err().unwrap_or_else(|| {
            conflict(format!(
                "the other region has just been promoted, to epoch {claimed}; this one is now its standby"
            ))
        })
    }

    /// It goes on if the caller gives up.
    async fn crown_to_the_end(self: &Arc<Self>, reign: Reign, stays_paired: bool) -> Result<()> {
        // So that the claim is not taken for one that was left.
        let (service, _turn) = (self.clone(), self.regions.promoting.clone().try_lock_owned());
        joined(tokio::spawn(async move { service.crown(reign, stays_paired).await })).await
    }

    /// For a claim that was left by a node which stopped, or which never heard that it had won.
    pub(super) fn finish_promotion(self: &Arc<Self>, reign: Reign, stays_paired: bool) {
        let turn = self.regions.promoting.clone().try_lock_owned();
        if let (Ok(turn), true) = (turn, self.groups.leads(Topology::CONTROL)) {
            let service = self.clone();
            tokio::spawn(async move {
                service.crown(reign, stays_paired).await.ok();
                drop(turn);
            });
        }
    }

    /// Gives the fence that stands, or None if the reign has ended.
    async fn fence(&self, reign: Reign) -> Result<Option<u64>> {
        self.amend_accord(Amendment::Fence { reign: reign.number, attempt: rand::random() })
            .await?;
        let (now, pairing) = self.pairing().await?;
        Ok(pairing.fence.filter(|_| now == reign))
    }

    async fn crown(&self, reign: Reign, stays_paired: bool) -> Result<()> {
        let (_, pairing) = self.pairing().await?;
        let (ties, next) = (self.ties(&pairing.terms)?, reign.number + 1);
        for _ in 0..ATTEMPTS {
            if let Some(attempt) = self.fence(reign).await? {
                let claim =
                    ties.witness.claim(next, Claimant { region: pairing.own, stays_paired });
                match within(&pairing, async { claim.await.map_err(witness_failed) }).await {
                    Ok(winner) if winner.region == pairing.own => {
                        sleep(outwait(pairing.terms.lease)).await;
                        let stays_paired = winner.stays_paired;
                        self.amend_accord(Amendment::Crown { attempt, stays_paired }).await?;
                    }
                    Ok(Claimant { stays_paired: true, .. }) => return Err(self.lost(next).await),
                    failed => {
                        self.amend_accord(Amendment::Lift { attempt }).await?;
                        return Err(failed.map_or_else(unfenced, |_| conflict(status::ENDED)));
                    }
                }
            }
            match self.groups.read_control(|control| control.accord()).await?.reign {
                now if now == reign => {}
                now if now.is_ours => {
                    tracing::warn!(epoch = now.number, "this region is the home of everything");
                    return Ok(());
                }
                now => return Err(self.lost(now.number).await),
            }
        }
        Err(conflict("other attempts keep lifting the fence; run this again"))
    }
}

pub(super) fn outwait(lease: Duration) -> Duration {
    lease + lease / DRIFT
}
