//! Reading ops in memory that is in proportion to what they hold. Serde would read a tagged enum by
//! first buffering all of it, unknown fields too, at many times its size.

use std::fmt;

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Delete, Mkdir, Move, OnConflict, Op, Put, Restore};
use crate::{Chunk, EntryId, Seq, Time, VersionId, limits};

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum Kind {
    Put,
    Mkdir,
    Move,
    Delete,
    Restore,
}

/// Those of every kind of op.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an op", deny_unknown_fields)]
pub(super) struct Fields {
    op: Kind,
    file_id: Option<EntryId>,
    parent_id: Option<EntryId>,
    path: Option<String>,
    base_version_id: Option<VersionId>,
    base_seq: Option<Seq>,
    on_conflict: Option<OnConflict>,
    chunks: Option<Vec<Chunk>>,
    symlink_target: Option<String>,
    executable: Option<bool>,
    mtime: Option<Time>,
    version_id: Option<VersionId>,
    to_parent_id: Option<EntryId>,
    to: Option<String>,
}

impl Fields {
    /// A field that belongs to another kind of op. Ignoring it could drop a condition.
    fn misplaced(&self) -> Option<&'static str> {
        use Kind::{Delete, Move, Put, Restore};
        let fields: [(_, _, &[Kind]); 11] = [
            ("fileId", self.file_id.is_some(), &[Put, Move, Delete, Restore]),
            ("baseVersionId", self.base_version_id.is_some(), &[Put, Move, Delete, Restore]),
            ("baseSeq", self.base_seq.is_some(), &[Move, Delete, Restore]),
            ("onConflict", self.on_conflict.is_some(), &[Put, Restore]),
            ("chunks", self.chunks.is_some(), &[Put]),
            ("symlinkTarget", self.symlink_target.is_some(), &[Put]),
            ("executable", self.executable.is_some(), &[Put]),
            ("mtime", self.mtime.is_some(), &[Put]),
            ("versionId", self.version_id.is_some(), &[Restore]),
            ("toParentId", self.to_parent_id.is_some(), &[Move]),
            ("to", self.to.is_some(), &[Move, Restore]),
        ];
        let found = fields.iter().find(|(_, is_set, kinds)| *is_set && !kinds.contains(&self.op));
        found.map(|(name, ..)| *name)
    }
}

impl TryFrom<Fields> for Op {
    type Error = String;

    fn try_from(fields: Fields) -> Result<Self, String> {
        if let Some(name) = fields.misplaced() {
            return Err(format!("this kind of op has no field `{name}`"));
        }
        let Fields { file_id, parent_id, path, base_version_id, base_seq, to, .. } = fields;
        Ok(match fields.op {
            Kind::Put => {
                let Fields { on_conflict, chunks, symlink_target, executable, mtime, .. } = fields;
                Self::Put(Put {
                    file_id,
                    parent_id,
                    path,
                    base_version_id,
                    on_conflict,
                    chunks,
                    symlink_target,
                    executable,
                    mtime,
                })
            }
            Kind::Mkdir => {
                Self::Mkdir(Mkdir { parent_id, path: path.ok_or("a mkdir needs `path`")? })
            }
            Kind::Move => {
                let (to_parent_id, to) = (fields.to_parent_id, to.ok_or("a move needs `to`")?);
                Self::Move(Move {
                    file_id,
                    parent_id,
                    path,
                    base_version_id,
                    base_seq,
                    to_parent_id,
                    to,
                })
            }
            Kind::Delete => {
                Self::Delete(Delete { file_id, parent_id, path, base_version_id, base_seq })
            }
            Kind::Restore => {
                let Fields { version_id, on_conflict, .. } = fields;
                Self::Restore(Restore {
                    file_id,
                    parent_id,
                    path,
                    base_version_id,
                    base_seq,
                    version_id,
                    on_conflict,
                    to,
                })
            }
        })
    }
}

/// Keeps one op more than a commit may have, which is enough to refuse it.
pub(super) fn bounded<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Op>, D::Error> {
    struct Ops;

    impl<'de> Visitor<'de> for Ops {
        type Value = Vec<Op>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of ops")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<Op>, A::Error> {
            let mut ops = Vec::with_capacity(1);
            while let Some(op) = items.next_element()? {
                ops.push(op);
                if ops.len() > limits::COMMIT_OPS {
                    IgnoredAny.visit_seq(items)?;
                    break;
                }
            }
            Ok(ops)
        }
    }

    deserializer.deserialize_seq(Ops)
}
