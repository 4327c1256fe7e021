//! What one backup is.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Time, wire};
use tidemark_raft::GroupId;

use super::{Error, Tree};
use crate::content::{ClusterId, Key};

/// Backups are ordered by number, so that a wrong clock cannot make the newest look old.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BackupId(pub(super) u64);

/// It holds a key, so it has no `Debug`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Backup {
    pub id: BackupId,
    pub cluster: ClusterId,
    /// Every change that was acknowledged before this is in it.
    pub time: Time,
    /// Packs that it needs, and of which the repository had no sound copy.
    pub damaged_packs: u64,
    pub control: Tree,
    pub shards: BTreeMap<GroupId, Tree>,
    /// The names of the packs that its shards list, as keys.
    pub packs: Tree,
    pub(super) wrapping_key: [u8; 32],
}

impl Backup {
    /// Unwraps the keys in its control state.
    pub fn wrapping_key(&self) -> Key {
        Key::from_bytes(self.wrapping_key)
    }

    pub fn describe(&self) -> wire::Backup {
        wire::Backup {
            backup_id: self.id.to_string(),
            cluster_id: self.cluster.to_string(),
            time: self.time,
            damaged_packs: self.damaged_packs,
        }
    }
}

/// Each cluster's, in the order given.
pub(super) fn by_cluster(backups: &[Backup]) -> BTreeMap<ClusterId, Vec<&Backup>> {
    let mut clusters = BTreeMap::<_, Vec<_>>::new();
    backups.iter().for_each(|backup| clusters.entry(backup.cluster).or_default().push(backup));
    clusters
}

impl fmt::Display for BackupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for BackupId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.trim().parse().map(Self).map_err(|_| Error::NoSuchBackup(format!("{text:?}")))
    }
}
