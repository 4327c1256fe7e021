//! The lag. Each leader measures what the other region lacks of its groups, and the leaders of the two
//! control groups tell each other the sum, so that a standby knows it after its home is gone.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{self, Lag, Remote};
use tidemark_protocol::{Code, Problem, Time};
use tidemark_raft::{GroupId, View};
use tidemark_storage::content::Verdict;
use tidemark_storage::control::{Amendment, Heard, Outpost, Pairing, Topology};
use tidemark_storage::region::{Reign, Role, Standing, Subject};
use tokio::time::{Instant, sleep, timeout};

use super::Task;
use super::calls::Call;
use super::lease::within;
use super::promote::outwait;
use super::shipper::{Lane, each_standing};
use crate::service::{Result, Service, blocking, now};

pub(super) const ENDED: &str = "the other region has ended the pairing, so this one is out of date \
    for good; shut it down";

const WATCH_EVERY: Duration = Duration::from_millis(500);

/// What was heard is written down this often, for a region that restarts before it is promoted.
const RECORD_EVERY: Duration = Duration::from_secs(15);

/// For the other nodes' measurements.
const CENSUS_LIMIT: Duration = Duration::from_secs(20);

const LISTED_ERRORS: usize = 5;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Depth {
    /// Only the subjects that have lanes. It leaves out the last moment's writes, and counts nothing.
    Quick,
    /// Reads the head of every namespace.
    Exact,
    /// Only what was heard.
    Hearsay,
}

/// This node's last word from the other region, and the reign that it was of.
#[derive(Default)]
pub(super) struct Hearing(Mutex<Option<(Reign, Heard)>>);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Census {
    groups: BTreeSet<GroupId>,
    outbound: Lag,
    home_namespaces: u64,
    pub(super) standby_namespaces: u64,
    pub(super) is_home_to_accounts: bool,
    heard: Option<Heard>,
    errors: Vec<String>,
}

/// The answer to a survey. It has no lag if some group has no leader to tell it.
type Sight = (Reign, Vec<Outpost>, Option<Lag>);

/// All that came after a report may be missing too.
pub(super) fn lag_at(heard: Heard, time: Time) -> Lag {
    let Heard { at, behind, bytes, namespaces } = heard;
    Lag { seconds: (time.since(at) + behind).as_secs_f64(), bytes, namespaces }
}

fn latest(heard: impl IntoIterator<Item = Option<Heard>>) -> Option<Heard> {
    heard.into_iter().flatten().max_by_key(|heard| heard.at)
}

impl Census {
    fn count(
        &mut self,
        (view, reign): (&View, Reign),
        (subject, Standing { post, position, .. }): (Subject, Standing),
        lane: Option<&Arc<Lane>>,
    ) -> Result<()> {
        let post = post.under(reign)?;
        match (subject, post.role) {
            (Subject::Accounts, role) => self.is_home_to_accounts = role != Role::Standby,
            (_, Role::Standby) => self.standby_namespaces += 1,
            _ => self.home_namespaces += 1,
        }
        if let Some(problem) = lane.and_then(|lane| lane.failure())
            && self.errors.len() < LISTED_ERRORS
        {
            self.errors.push(format!("{subject}: {}", problem.detail));
        }
        let shipped = lane.map_or(post.shipped, |lane| lane.shipped(post));
        if post.role != Role::Standby && shipped != Some(position) {
            let oldest = shipped.map(|it| subject.time_after(view, it)).transpose()?.flatten();
            let age = oldest.map(|time| now().since(time)).or(lane.map(|lane| lane.waited()));
            let bytes = position.bytes().saturating_sub(shipped.map_or(0, |it| it.bytes()));
            let lag = Lag { seconds: age.unwrap_or_default().as_secs_f64(), bytes, namespaces: 1 };
            self.outbound = self.outbound.plus(lag);
        }
        // An old home's tail is in this region alone too, and only the new home can size it.
        self.outbound.namespaces += u64::from(post.role == Role::Standby && !post.is_settled);
        Ok(())
    }

    fn plus(mut self, other: Self) -> Self {
        self.groups.extend(other.groups);
        self.errors.extend(other.errors.into_iter().take(LISTED_ERRORS - self.errors.len()));
        Self {
            outbound: self.outbound.plus(other.outbound),
            home_namespaces: self.home_namespaces + other.home_namespaces,
            standby_namespaces: self.standby_namespaces + other.standby_namespaces,
            is_home_to_accounts: self.is_home_to_accounts || other.is_home_to_accounts,
            heard: latest([self.heard, other.heard]),
            ..self
        }
    }
}

impl Service {
    /// Of the groups that this node leads.
    pub(super) async fn measure(self: &Arc<Self>, depth: Depth) -> Result<Census> {
        let (shipper, reign) = (&self.regions.shipper, self.groups.reign());
        let mut census = Census { heard: self.heard(), ..Census::default() };
        let led = match depth {
            Depth::Hearsay => return Ok(census),
            Depth::Quick => Vec::from_iter(shipper.swept()),
            Depth::Exact => [self.groups.shards(), vec![Topology::CONTROL]].concat(),
        };
        // The lanes first: one that is further than a view would seem to lack something.
        let (lanes, mut views) = (shipper.lanes(), Vec::new());
        for group in led.into_iter().filter(|group| self.groups.leads(*group)) {
            if depth == Depth::Exact {
                self.groups.borrow_view(group).await?;
            }
            views.extend(self.groups.peek(group).map(|view| (group, view)));
        }
        blocking(move || {
            for (group, view) in views {
                let mut count = |subject, standing| {
                    census.count((&view, reign), (subject, standing), lanes.get(&subject))
                };
                if depth == Depth::Exact {
                    each_standing(group, &view, &mut count)?;
                } else {
                    let is_in_group =
                        |it: &&Subject| (**it == Subject::Accounts) == (group == Topology::CONTROL);
                    for &subject in lanes.keys().filter(is_in_group) {
                        subject.standing(&view).ok().map(|it| count(subject, it)).transpose()?;
                    }
                }
                census.groups.insert(group);
            }
            Ok(census)
        })
        .await
    }

    /// Of the whole region.
    pub(super) async fn census(&self, depth: Depth) -> Result<Census> {
        let answers = timeout(CENSUS_LIMIT, self.cluster.ask_all(Task::Measure(depth))).await;
        let census = answers.into_iter().flatten().flatten().fold(Census::default(), Census::plus);
        let mut groups = self.groups.shards().into_iter().chain([Topology::CONTROL]);
        match groups.find(|group| !census.groups.contains(group)) {
            Some(group) => {
                Err(Problem::new(Code::Unavailable, format!("no leader answers for group {group}")))
            }
            None => Ok(census),
        }
    }

    fn heard(&self) -> Option<Heard> {
        let known = *self.regions.hearing.0.lock();
        known.filter(|(reign, _)| *reign == self.groups.reign()).map(|(_, heard)| heard)
    }

    pub(super) async fn latest_heard(&self, pairing: &Pairing) -> Option<Heard> {
        let asked = self.cluster.ask_all::<Census>(Task::Measure(Depth::Hearsay));
        let answers = timeout(WATCH_EVERY, asked).await.into_iter().flatten().flatten();
        latest(answers.map(|census| census.heard).chain([self.heard(), pairing.heard]))
    }

    pub(super) fn own_outposts(&self) -> Vec<Outpost> {
        let (accord, topology) = (self.groups.accord(), self.groups.topology());
        let members = accord.outposts.iter().filter(|(node, _)| topology.nodes.contains_key(node));
        members.map(|(_, outpost)| outpost.clone()).collect()
    }

    async fn learn(&self, outposts: Vec<Outpost>) -> Result<()> {
        if !outposts.is_empty() && self.groups.accord().paired()?.peer_outposts != outposts {
            self.amend_accord(Amendment::Hear(outposts, None)).await?;
        }
        Ok(())
    }

    pub(super) async fn answer_survey(
        &self,
        outposts: Vec<Outpost>,
        depth: Depth,
    ) -> Result<Sight> {
        self.learn(outposts).await?;
        let reign = self.groups.reign();
        let lag = self.census(depth).await.ok().map(|census| census.outbound);
        Ok((reign, self.own_outposts(), lag))
    }

    /// What the other region says that this one lacks.
    async fn survey(&self, pairing: &Pairing, depth: Depth) -> Result<Lag> {
        let (own, at, survey) =
            (self.groups.reign(), now(), Call::Survey(self.own_outposts(), depth));
        let (reign, outposts, lag): Sight = within(pairing, self.call(&survey)).await?;
        self.learn(outposts).await?;
        let unknown =
            || Problem::new(Code::Unavailable, "the other region cannot tell its lag yet");
        let lag = lag.filter(|_| reign.number == own.number).ok_or_else(unknown)?;
        let behind = Duration::try_from_secs_f64(lag.seconds).unwrap_or_default();
        let heard = Heard { at, behind, bytes: lag.bytes, namespaces: lag.namespaces };
        *self.regions.hearing.0.lock() = Some((own, heard));
        Ok(lag)
    }

    /// What this region lacks, and why that is not known better.
    async fn inbound(&self, pairing: &Pairing, depth: Depth) -> (Lag, Option<Problem>) {
        let is_all_here = self.groups.reign().is_ours && !pairing.has_given;
        match self.survey(pairing, depth).await {
            Ok(lag) => (lag, None),
            Err(problem) if is_all_here => (Lag::default(), Some(problem)),
            Err(problem) => {
                let heard = self.latest_heard(pairing).await;
                (heard.map(|heard| lag_at(heard, now())).unwrap_or_default(), Some(problem))
            }
        }
    }

    pub(crate) async fn region_status(&self) -> Result<wire::RegionStatus> {
        let accord = self.groups.read_control(|control| control.accord()).await?;
        let (reign, Some(pairing)) = (accord.reign, &accord.pairing) else {
            return Ok(wire::RegionStatus::default());
        };
        let (census, (inbound, silence), verdict) = tokio::join!(
            self.census(Depth::Exact),
            self.inbound(pairing, Depth::Exact),
            self.consult_witness(reign, pairing)
        );
        let (census, [name, other]) = (census?, pairing.terms.names.clone());
        let doubt = "this region was recovered from a loss of its majority; promote one of the two";
        let errors = [
            silence.as_ref().map(|problem| problem.detail.to_string()),
            verdict.as_ref().err().map(|problem| format!("the witness: {}", problem.detail)),
            (verdict == Ok(Verdict::Ended)).then(|| ENDED.into()),
            pairing.is_in_doubt.then(|| doubt.into()),
        ];
        let reachable = silence.is_none() || self.reaches_there();
        // While the other region is away, every lane says only that.
        let held_up = census.errors.into_iter().filter(|_| reachable);
        let (url, witness) = (self.outposts_there().into_iter().next(), self.ties(&pairing.terms)?);
        let witness = Some(witness.witness.url().to_string());
        Ok(wire::RegionStatus {
            paired: true,
            name,
            epoch: reign.number,
            answering: self.holds_lease(reign),
            promoting: pairing.fence.is_some(),
            home_to_accounts: census.is_home_to_accounts,
            home_namespaces: census.home_namespaces,
            standby_namespaces: census.standby_namespaces,
            peer: Some(Remote { name: Some(other), url: url.map(|it| it.url), reachable }),
            witness: Some(Remote { name: None, url: witness, reachable: verdict.is_ok() }),
            outbound: census.outbound,
            inbound,
            errors: errors.into_iter().flatten().chain(held_up).collect(),
        })
    }

    pub(super) async fn keep_watch(self: &Arc<Self>) {
        let outward = async {
            loop {
                let (reign, lease) = (self.groups.reign(), &self.regions.lease);
                let lag = self.measure(Depth::Quick).await.map(|census| census.outbound);
                let reaches = [self.reaches_there(), *lease.reaches_witness.borrow()];
                let gauges = &self.metrics.regions;
                gauges.show(reign, self.holds_lease(reign), reaches, lag.unwrap_or_default());
                sleep(WATCH_EVERY).await;
            }
        };
        tokio::join!(outward, self.watch_there());
    }

    /// The control group's leader does this for the region.
    async fn watch_there(&self) {
        let (mut recorded_at, mut fence) = (None::<Instant>, None);
        loop {
            let (accord, mut inbound) = (self.groups.accord(), Lag::default());
            if let Some(pairing) =
                accord.pairing.as_ref().filter(|_| self.groups.leads(Topology::CONTROL))
            {
                let silence;
                (inbound, silence) = self.inbound(pairing, Depth::Quick).await;
                let is_due = pairing.heard.is_none()
                    || recorded_at.is_none_or(|at| at.elapsed() > RECORD_EVERY);
                if is_due && silence.is_none() {
                    self.amend_accord(Amendment::Hear(Vec::new(), self.heard())).await.ok();
                    recorded_at = Some(Instant::now());
                }
                // One whose promotion died before it had claimed anything would stand for ever.
                fence.take_if(|(attempt, _)| pairing.fence != Some(*attempt));
                if let Some(attempt) = pairing.fence
                    && fence.get_or_insert((attempt, Instant::now())).1.elapsed()
                        > 4 * outwait(pairing.terms.lease)
                {
                    self.amend_accord(Amendment::Lift { attempt }).await.ok();
                }
            }
            self.metrics.regions.show_inbound(accord.reign, inbound);
            sleep(WATCH_EVERY).await;
        }
    }
}
