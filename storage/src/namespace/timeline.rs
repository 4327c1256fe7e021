//! The photo timeline: a namespace's photos in order of date, cut into clusters.
//!
//! It is derived from the tree, but kept in the shard, so that every node gives the same version. A
//! consumer says what each photo should be, `plan` turns that into an [`Edit`] from a view, and apply
//! takes it if the timeline has not moved meanwhile. An edit is a list of [`Delta`]s, which are also
//! what clients catch up by. It takes no seq.
//!
//! A cluster is a range of ranks. No photo names its cluster, so a merge rewrites no more than it
//! must tell clients.

mod check;
mod deltas;
mod extent;
mod plan;
mod read;

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{self, DateSource};
use tidemark_protocol::{Code, EntryId, Hash, LocalTime, Name, Seq, Time, VersionId, limits};
use tidemark_raft::{Fault, kv};

pub(super) use self::deltas::{Batch, Client, drop_oldest, report};
use self::extent::Extent;
pub use self::extent::{Day, merged_clusters};
pub use self::read::{Member, Outline, Span};
use super::keys::Keys;
use crate::content::ContentId;
use crate::error::{Result, refuse};

/// See [`wire::Photo::rank`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Rank(#[serde(with = "serde_bytes")] Vec<u8>);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Timeline {
    /// At least the shard's time in milliseconds, so a cluster restored from a copy reuses none.
    version: u64,
    /// The latest state of the tree that an edit was made from.
    seen: Seq,
    photos: u64,
    clusters_made: u64,
    /// The oldest version that deltas go on from.
    oldest: u64,
    /// Of all the deltas there have been, and of those that were dropped.
    weight: u64,
    dropped_weight: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Look {
    pub width: u32,
    pub height: u32,
    pub orientation: u8,
    pub duration_ms: Option<u64>,
    pub has_preview: bool,
}

/// What a parser found in one content. Its thumbnails are kept for as long as this is.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Facts {
    /// Of the parsers.
    pub edition: u32,
    pub manifest: Hash,
    pub look: Look,
    pub taken: Option<(LocalTime, DateSource)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Photo {
    pub id: EntryId,
    pub version: VersionId,
    pub name: Name,
    pub manifest: Hash,
    pub size: u64,
    pub taken: LocalTime,
    pub source: DateSource,
    pub is_video: bool,
    pub look: Look,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Cluster {
    id: u64,
    extent: Extent,
}

/// What an edit does to one cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Delta {
    id: u64,
    is_new: bool,
    /// None if it goes.
    extent: Option<Extent>,
    /// Those that are new to it, or have changed.
    photos: Vec<Photo>,
    /// Those that leave the timeline.
    removed: Vec<EntryId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    base: u64,
    seen: Seq,
    deltas: Vec<Delta>,
    pub learned: Vec<(ContentId, Facts)>,
}

impl Photo {
    pub fn rank(&self) -> Vec<u8> {
        wire::Photo::rank(self.taken.ms, &self.name, self.id)
    }

    /// That of their ranks.
    pub fn order(&self, other: &Self) -> Ordering {
        (self.taken.ms, &self.name, self.id).cmp(&(other.taken.ms, &other.name, other.id))
    }
}

impl Timeline {
    fn read(state: &dyn kv::Read, keys: Keys) -> Result<Self, Fault> {
        Ok(keys.timeline().get(state)?.unwrap_or_default())
    }
}

fn weight(deltas: &[Delta]) -> u64 {
    deltas.iter().map(|delta| 1 + delta.photos.len() + delta.removed.len()).sum::<usize>() as u64
}

/// The tree has gone back to this event, so edits that were made from it must be taken again.
pub(super) fn rewind(state: &mut dyn kv::Write, keys: Keys, seq: Seq) -> Result<(), Fault> {
    let timeline = Timeline::read(state, keys)?;
    keys.timeline().put(state, &Timeline { seen: timeline.seen.min(seq), ..timeline })
}

/// Gives whether the version has moved.
pub(super) fn edit(state: &mut dyn kv::Write, keys: Keys, now: Time, edit: Edit) -> Result<bool> {
    let mut timeline = Timeline::read(state, keys)?;
    // A leader that has been replaced may still propose what it made of an older tree.
    if edit.base != timeline.version || edit.seen < timeline.seen {
        return refuse(Code::Conflict, "the timeline has moved on");
    }
    timeline.seen = edit.seen;
    for (content, facts) in edit.learned {
        keys.facts(content).put(state, &facts)?;
    }
    let has_moved = !edit.deltas.is_empty();
    if has_moved {
        for delta in edit.deltas.iter().filter(|delta| !delta.is_new) {
            let end = keys.cluster_end(delta.id).require(state)?;
            keys.clusters().and(end.0).delete(state);
        }
        edit.deltas.iter().try_for_each(|delta| timeline.take(state, keys, delta))?;
        timeline.append(state, keys, now, edit.deltas)?;
        while timeline.weight - timeline.dropped_weight > limits::KEPT_DELTAS {
            timeline.drop_oldest(state, keys)?;
        }
    }
    keys.timeline().put(state, &timeline)?;
    Ok(has_moved)
}

impl Timeline {
    fn take(&mut self, state: &mut dyn kv::Write, keys: Keys, delta: &Delta) -> Result<(), Fault> {
        for &id in delta.removed.iter().chain(delta.photos.iter().map(|photo| &photo.id)) {
            if let Some(rank) = keys.photo_rank(id).get(state)? {
                keys.photos().and(rank.0).delete(state);
                keys.photo_rank(id).delete(state);
                self.photos -= 1;
            }
        }
        for photo in &delta.photos {
            let rank = Rank(photo.rank());
            keys.photos().and(&rank.0).put(state, photo)?;
            keys.photo_rank(photo.id).put(state, &rank)?;
            self.photos += 1;
        }
        self.clusters_made = self.clusters_made.max(delta.id);
        let Some(extent) = delta.extent.clone() else {
            keys.cluster_end(delta.id).delete(state);
            return Ok(());
        };
        keys.cluster_end(delta.id).put(state, &extent.last)?;
        keys.clusters().and(&extent.last.0).put(state, &Cluster { id: delta.id, extent })
    }
}

impl From<Photo> for wire::Photo {
    fn from(photo: Photo) -> Self {
        let Look { width, height, orientation, duration_ms, has_preview } = photo.look;
        Self {
            file_id: photo.id,
            file_version_id: photo.version,
            name: photo.name,
            manifest_hash: photo.manifest,
            size: photo.size,
            taken_at: photo.taken,
            date_source: photo.source,
            width,
            height,
            orientation,
            video: photo.is_video,
            duration_ms,
            has_preview,
            thumbnail_url: format!("/v1/files/{}/thumbnail?versionId={}", photo.id, photo.version),
        }
    }
}
