//! What a device does for the server's sake: it reports its cursor, and heals damaged chunks. Neither
//! touches the trees, and a failure of either only means another try later.

use std::time::Duration;

use tidemark_protocol::wire::{Damage, DeviceReport};
use tidemark_protocol::{Cursor, NamespaceId, Time};

use super::{Engine, Purpose};
use crate::sync::feed::Feed;
use crate::sync::heal::Patient;
use crate::sync::job::Job;
use crate::sync::trees::{Bar, Side, Trees};

/// The least time between two reports, and the most: a silent device is forgotten.
const REPORT_PAUSE: Duration = Duration::from_secs(2);
const REPORT_RENEWAL: Duration = Duration::from_secs(6 * 60 * 60);

const RETRY_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Upkeep {
    is_reporting: bool,
    reported: Option<Cursor>,
    reported_at: Option<Duration>,
    /// The damage that has been seen to, or is being.
    treated: Option<Time>,
    healing: Healing,
}

#[derive(Default)]
enum Healing {
    #[default]
    Idle,
    /// A job is out. Afterwards the list goes on at this page, if any.
    Busy(Option<String>),
    Listed(Damage),
    Unlisted(String),
    Failed {
        retry_at: Duration,
    },
}

impl Upkeep {
    pub(super) fn reported(&mut self, succeeded: bool, now: Duration) {
        self.is_reporting = false;
        self.reported_at = Some(if succeeded { now } else { now + RETRY_PAUSE });
        self.reported = self.reported.filter(|_| succeeded);
    }

    pub(super) fn listed(&mut self, damage: Option<Damage>, now: Duration) {
        self.healing =
            damage.map_or(Healing::Failed { retry_at: now + RETRY_PAUSE }, Healing::Listed);
    }

    pub(super) fn healed(&mut self, succeeded: bool, now: Duration) {
        self.healing = match std::mem::take(&mut self.healing) {
            _ if !succeeded => Healing::Failed { retry_at: now + RETRY_PAUSE },
            Healing::Busy(Some(page)) => Healing::Unlisted(page),
            _ => Healing::Idle,
        };
    }

    fn next_healing(
        &mut self,
        trees: &Trees,
        namespace: NamespaceId,
        feed: &Feed,
        now: Duration,
    ) -> Option<Job> {
        let is_new = feed.damage_seen_at > self.treated;
        let (job, next_page) = match std::mem::take(&mut self.healing) {
            Healing::Idle if is_new => {
                self.treated = feed.damage_seen_at;
                (Job::ListDamage(namespace, None), None)
            }
            Healing::Failed { retry_at } if retry_at <= now => {
                (Job::ListDamage(namespace, None), None)
            }
            Healing::Unlisted(page) => (Job::ListDamage(namespace, Some(page)), None),
            Healing::Listed(Damage { versions, next_page }) => {
                let patients = versions.into_iter().filter_map(|version| {
                    let id = trees.by_entry(version.file_id);
                    let id = id.filter(|&id| trees[id].has(Side::Local))?;
                    Some(Patient { path: trees.path(id), version })
                });
                (Job::Heal(namespace, patients.collect()), next_page)
            }
            waiting => {
                self.healing = waiting;
                return None;
            }
        };
        self.healing = Healing::Busy(next_page);
        Some(job)
    }
}

impl Engine {
    pub(super) fn upkeep(&mut self, now: Duration, jobs: &mut Vec<Job>) {
        if self.config.purpose == Purpose::DryRun || !self.is_steady() {
            return;
        }
        let realm = &self.trees.realm;
        let open = [realm.home].into_iter().chain(realm.mounts.keys().copied());
        let open: Vec<_> = open.filter(|&it| realm.bar(it) != Some(Bar::Everything)).collect();
        self.upkeep.retain(|namespace, _| open.contains(namespace));
        for namespace in open {
            let Some(feed) = self.feeds.get(namespace) else { continue };
            let mut upkeep = self.upkeep.remove(&namespace).unwrap_or_default();
            if realm.bar(namespace).is_none() {
                jobs.extend(upkeep.next_healing(&self.trees, namespace, feed, now));
            } else {
                upkeep.healing = Healing::Idle;
            }
            if let Some(cursor) = feed.position.cursor
                && self.report_due(namespace, &upkeep).is_some_and(|due| due <= now)
            {
                (upkeep.is_reporting, upkeep.reported) = (true, Some(cursor));
                let (device_id, device) =
                    (self.config.device_id.clone(), self.config.device.clone());
                let report =
                    DeviceReport { device_id: Some(device_id), device: Some(device), cursor };
                jobs.push(Job::Report(report));
            }
            self.upkeep.insert(namespace, upkeep);
        }
    }

    /// A single run reports once, at its end.
    fn report_due(&self, namespace: NamespaceId, upkeep: &Upkeep) -> Option<Duration> {
        let has_moved = upkeep.reported != self.feeds.get(namespace)?.position.cursor;
        match (self.config.purpose, upkeep.reported_at) {
            _ if upkeep.is_reporting => None,
            (Purpose::Follow, None) => Some(Duration::ZERO),
            (Purpose::Follow, Some(at)) => {
                Some(at + if has_moved { REPORT_PAUSE } else { REPORT_RENEWAL })
            }
            (Purpose::Once, None) => self.is_synced().then_some(Duration::ZERO),
            _ => None,
        }
    }

    pub(super) fn upkeep_deadlines(&self) -> impl Iterator<Item = Option<Duration>> {
        self.upkeep.iter().flat_map(|(&namespace, upkeep)| {
            let retry_at = match upkeep.healing {
                Healing::Failed { retry_at } => Some(retry_at),
                _ => None,
            };
            [retry_at, self.report_due(namespace, upkeep)]
        })
    }

    /// Whether a single run should wait for it before it ends.
    pub(super) fn is_upkeep_under_way(&self) -> bool {
        let is_busy = |it: &Upkeep| {
            it.is_reporting || !matches!(it.healing, Healing::Idle | Healing::Failed { .. })
        };
        self.config.purpose == Purpose::Once && self.upkeep.values().any(is_busy)
    }
}
