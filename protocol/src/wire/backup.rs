use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Case, Time};

/// The same however it was typed or saved: it has no byte order mark and no space around it, and its
/// accents are composed. Its `Debug` shows nothing.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct Passphrase(String);

crate::text::string_schema!(Passphrase, "a passphrase");

impl Passphrase {
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl From<String> for Passphrase {
    fn from(text: String) -> Self {
        // A line break stays, so that a file of several lines can be refused.
        let is_space = |it: char| it.is_whitespace() && !matches!(it, '\n' | '\r');
        let text = text.trim_start_matches('\u{feff}').trim().replace(is_space, " ");
        Self(Case::Sensitive.fold(&text).into_owned())
    }
}

impl fmt::Debug for Passphrase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Passphrase")
    }
}

json! {
    /// `POST /v1/admin/backups`
    pub struct TakeBackup {
        /// New for each backup.
        pub idempotency_key: String,
        /// `file:///folder` on the node that is asked, or `s3://bucket/prefix`.
        pub url: String,
        /// `AWS_` variables for the bucket, by name. With no access key among them, the server uses
        /// its own.
        #[serde(default)]
        pub aws: BTreeMap<String, String>,
        pub passphrase: Passphrase,
        /// Afterwards, prune all but this many of the cluster's backups there. At least 1.
        pub keep: Option<usize>,
    }

    /// Also `GET /v1/admin/backups/{idempotencyKey}`, which is repeated until `done`.
    #[derive(Default)]
    pub struct BackupReport {
        pub done: bool,
        /// Another backup or a prune is under way, and this one has yet to begin.
        pub waiting: bool,
        pub copied_packs: u64,
        /// Written by this backup, as is `metadataBytes`. The rest it shares with earlier ones.
        pub content_bytes: u64,
        pub metadata_bytes: u64,
        /// Present when it is done.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub backup: Option<Backup>,
        /// The first 100 of the backup's damaged packs, each with what is wrong.
        pub damage: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub pruned: Option<Pruned>,
    }

    pub struct Backup {
        pub backup_id: String,
        pub cluster_id: String,
        /// It holds every change that was acknowledged before this.
        pub time: Time,
        /// Damaged in the store, and in no earlier backup. All else can be restored.
        pub damaged_packs: u64,
    }

    #[derive(Default)]
    pub struct Pruned {
        pub removed_backups: Vec<String>,
        pub deleted_objects: u64,
        pub deleted_bytes: u64,
    }

    /// `POST /v1/admin/key/rotate`
    pub struct KeyRotation {
        /// The node that was asked, and where it keeps the new master key.
        pub node: String,
        pub key_file: String,
        /// Nodes that could not be reached. They keep the old key until they are back.
        pub pending_nodes: Vec<String>,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_passphrase_is_the_same_however_it_was_typed_and_shows_in_no_log() {
        let passphrase = Passphrase::from("\u{feff} Cafe\u{301}  au lait\r\n".to_owned());
        assert_eq!(passphrase.reveal(), "Caf\u{e9}  au lait");
        assert!(!format!("{passphrase:?}").contains("lait"));
    }
}
