//! The timeline's recent edits, by which a client catches up. Each is stored under the version that
//! it goes on from and names the one it leads to, so apply can follow them with no scan.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{self, DeltaKind};
use tidemark_protocol::{AccountId, Code, Time, limits};
use tidemark_raft::{Fault, kv};

use super::{Delta, Photo, Timeline, weight};
use crate::error::{Result, refuse};
use crate::namespace::keys::Keys;
use crate::namespace::{Chore, Reader};

/// A reply ends with the edit that reaches this weight.
const REPLY_WEIGHT: u64 = 5000;

/// A snapshot is the cheaper way once more is left than this, and than twice the photos.
const FAR_BEHIND: u64 = 10_000;

#[derive(Serialize, Deserialize)]
pub(in crate::namespace) struct Batch {
    version: u64,
    weight_before: u64,
    deltas: Vec<Delta>,
}

#[derive(Serialize, Deserialize)]
pub(in crate::namespace) struct Client {
    account: AccountId,
    id: String,
    version: u64,
    reported_at: Time,
}

impl Timeline {
    pub(super) fn append(
        &mut self,
        state: &mut dyn kv::Write,
        keys: Keys,
        now: Time,
        deltas: Vec<Delta>,
    ) -> Result<(), Fault> {
        let version = (self.version + 1).max(now.unix_ms().max(0) as u64);
        let batch = Batch { version, weight_before: self.weight, deltas };
        keys.batch_after(self.version).put(state, &batch)?;
        (self.version, self.weight) = (version, self.weight + weight(&batch.deltas));
        Ok(())
    }

    pub(super) fn drop_oldest(
        &mut self,
        state: &mut dyn kv::Write,
        keys: Keys,
    ) -> Result<(), Fault> {
        let batch = keys.batch_after(self.oldest).require(state)?;
        keys.batch_after(self.oldest).delete(state);
        (self.oldest, self.dropped_weight) =
            (batch.version, batch.weight_before + weight(&batch.deltas));
        Ok(())
    }
}

/// If it is still the edit after `version`.
pub(in crate::namespace) fn drop_oldest(
    state: &mut dyn kv::Write,
    keys: Keys,
    version: u64,
) -> Result<(), Fault> {
    let mut timeline = Timeline::read(state, keys)?;
    if timeline.oldest == version && version != timeline.version {
        timeline.drop_oldest(state, keys)?;
        keys.timeline().put(state, &timeline)?;
    }
    Ok(())
}

pub(in crate::namespace) fn report(
    state: &mut dyn kv::Write,
    keys: Keys,
    reported_at: Time,
    (account, id): (AccountId, String),
    version: u64,
) -> Result<()> {
    if version > Timeline::read(state, keys)?.version {
        return refuse(Code::CursorDiverged, "the timeline has no such version; take a snapshot");
    }
    let mut clients = keys.timeline_clients().get(state)?.unwrap_or_default();
    clients.retain(|client| (client.account, &client.id) != (account, &id));
    clients.push(Client { account, id, version, reported_at });
    clients.drain(..clients.len().saturating_sub(limits::TIMELINE_CLIENTS));
    Ok(keys.timeline_clients().put(state, &clients)?)
}

impl Reader<'_> {
    /// The weight of the edits after a version, if they are kept.
    pub fn weight_after(&self, version: u64) -> Result<Option<u64>, Fault> {
        let timeline = Timeline::read(self.state, self.keys())?;
        let next = self.keys().batch_after(version).get(self.state)?;
        let behind = next.map(|batch| timeline.weight - batch.weight_before);
        Ok(behind.or((version == timeline.version).then_some(0)))
    }

    /// Some of the edits after a version, folded into one delta for each cluster.
    pub fn deltas(&self, since: u64) -> Result<wire::Deltas> {
        let timeline = Timeline::read(self.state, self.keys())?;
        let lost = |code, why| refuse(code, format!("{why}; take a snapshot"));
        match self.weight_after(since)? {
            Some(left) if left <= FAR_BEHIND.max(2 * timeline.photos) => {}
            Some(_) => return lost(Code::CursorExpired, "that version is far behind"),
            None if since < timeline.oldest => {
                return lost(
                    Code::CursorExpired,
                    "the deltas after that version are no longer kept",
                );
            }
            None => return lost(Code::CursorDiverged, "the timeline has no such version"),
        }
        let (mut version, mut deltas, mut read) = (since, Vec::new(), 0);
        while version != timeline.version && read < REPLY_WEIGHT {
            let batch = self.keys().batch_after(version).require(self.state)?;
            (version, read) = (batch.version, read + weight(&batch.deltas));
            deltas.extend(batch.deltas);
        }
        Ok(wire::Deltas { deltas: fold(deltas), version, has_more: version != timeline.version })
    }

    /// Plans to drop the edits that are older than `cutoff`, or that every known client has. A client
    /// that has been silent since then, or that needs a snapshot anyway, holds none back.
    pub(in crate::namespace) fn outlived_deltas(&self, cutoff: Time) -> Result<Vec<Chore>, Fault> {
        let timeline = Timeline::read(self.state, self.keys())?;
        let clients = self.keys().timeline_clients().get(self.state)?.unwrap_or_default();
        let known =
            clients.iter().filter(|it| it.reported_at >= cutoff && it.version >= timeline.oldest);
        let passed = known.map(|client| client.version).min().unwrap_or_default();
        let through = passed.max(cutoff.unix_ms().max(0) as u64).min(timeline.version);
        let (mut chores, mut version) = (Vec::new(), timeline.oldest);
        while version < through {
            let next = self.keys().batch_after(version).require(self.state)?.version;
            chores.extend((next <= through).then_some(Chore::DropDeltas(version)));
            version = next;
        }
        Ok(chores)
    }
}

/// Each cluster and each photo as the last delta that names it leaves it.
fn fold(deltas: Vec<Delta>) -> Vec<wire::Delta> {
    let (mut clusters, mut photos) = (BTreeMap::<u64, Delta>::new(), HashMap::new());
    for mut delta in deltas {
        photos.extend(delta.photos.drain(..).map(|photo| (photo.id, (delta.id, Some(photo)))));
        photos.extend(delta.removed.drain(..).map(|id| (id, (delta.id, None))));
        delta.is_new = clusters.get(&delta.id).unwrap_or(&delta).is_new;
        clusters.insert(delta.id, delta);
    }
    for (id, (cluster, photo)) in photos {
        let delta = clusters.get_mut(&cluster).expect("it came from that delta");
        match photo {
            Some(photo) => delta.photos.push(photo),
            None => delta.removed.push(id),
        }
    }
    // A cluster that came and went may have taken with it a photo that the client has elsewhere.
    clusters
        .retain(|_, delta| !delta.is_new || delta.extent.is_some() || !delta.removed.is_empty());
    let in_order = |mut delta: Delta| {
        delta.photos.sort_by(Photo::order);
        delta.removed.sort_unstable();
        delta.into()
    };
    clusters.into_values().map(in_order).collect()
}

impl From<Delta> for wire::Delta {
    fn from(Delta { id, is_new, extent, photos, removed }: Delta) -> Self {
        let kind = match extent {
            None => DeltaKind::Deleted,
            Some(_) if is_new => DeltaKind::Created,
            Some(_) => DeltaKind::Changed,
        };
        let (cluster, photos) =
            (extent.map(|it| it.shown(id)), photos.into_iter().map(Into::into).collect());
        Self { kind, cluster_id: format!("c{id}"), cluster, photos, removed }
    }
}
