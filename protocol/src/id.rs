//! Ids. Users see opaque strings; a prefix tells the kinds apart, so a mix-up is a clear error.

use std::fmt;
use std::str::FromStr;

use crate::text::{ParseError, parse_hex, textual, write_hex};
use crate::{Era, Seq};

macro_rules! prefixed_hex {
    ($type:ident, $prefix:literal, $what:literal) => {
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str($prefix)?;
                write_hex(f, &self.to_bytes())
            }
        }

        impl FromStr for $type {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                let expected = concat!($what, " (", $prefix, "…)");
                parse_hex(text, $prefix).map(Self::from_bytes).ok_or(ParseError { expected })
            }
        }
    };
}

/// An id that is a random number.
macro_rules! random_id {
    ($type:ident, $prefix:literal, $what:literal) => {
        #[doc = concat!("Holds ", $what, ".")]
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(pub u64);

        impl $type {
            pub fn to_bytes(self) -> [u8; 8] {
                self.0.to_be_bytes()
            }

            pub fn from_bytes(bytes: [u8; 8]) -> Self {
                Self(u64::from_be_bytes(bytes))
            }

            fn to_compact(self) -> u64 {
                self.0
            }

            fn from_compact(number: u64) -> Self {
                Self(number)
            }
        }

        prefixed_hex!($type, $prefix, $what);
        textual!($type, u64, $what);
    };
}

/// An id within a namespace, which it names, so that any node can route by the id alone.
macro_rules! scoped_id {
    ($(#[$doc:meta])* $type:ident, $prefix:literal, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type {
            pub namespace: NamespaceId,
            pub seq: Seq,
            /// A namespace restored from a copy counts through the same seqs again, in a new era.
            pub era: Era,
        }

        impl $type {
            /// Sorts by namespace, then by seq.
            pub fn to_bytes(self) -> [u8; 20] {
                let mut bytes = [0; 20];
                bytes[..8].copy_from_slice(&self.namespace.to_bytes());
                bytes[8..16].copy_from_slice(&self.seq.0.to_be_bytes());
                bytes[16..].copy_from_slice(&self.era.0.to_be_bytes());
                bytes
            }

            pub fn from_bytes(bytes: [u8; 20]) -> Self {
                Self::from_compact((
                    u64::from_be_bytes(std::array::from_fn(|i| bytes[i])),
                    u64::from_be_bytes(std::array::from_fn(|i| bytes[8 + i])),
                    u32::from_be_bytes(std::array::from_fn(|i| bytes[16 + i])),
                ))
            }

            fn to_compact(self) -> (u64, u64, u32) {
                (self.namespace.0, self.seq.0, self.era.0)
            }

            fn from_compact((namespace, seq, era): (u64, u64, u32)) -> Self {
                Self { namespace: NamespaceId(namespace), seq: Seq(seq), era: Era(era) }
            }
        }

        prefixed_hex!($type, $prefix, $what);
        textual!($type, (u64, u64, u32), $what);
    };
}

random_id!(AccountId, "acc_", "an account id");
random_id!(NamespaceId, "ns_", "a namespace id");
random_id!(JobId, "job_", "a job id");
random_id!(TokenId, "tok_", "a token id");
random_id!(SnapshotId, "snap_", "a snapshot id");
random_id!(LinkId, "lnk_", "a link id");

scoped_id!(
    /// A file, folder or symlink, named by the event that created it. JSON calls it `fileId`.
    EntryId, "f_", "a file id"
);
scoped_id!(
    /// A version of a file or symlink, named by the event that created it.
    VersionId, "v_", "a version id"
);
scoped_id!(
    /// An album, named by the event that created it.
    AlbumId, "al_", "an album id"
);
scoped_id!(
    /// An upload session. Its `seq` counts the namespace's sessions, not its events.
    SessionId, "up_", "an upload session id"
);

impl EntryId {
    /// The folder at the top of a namespace. No event creates, moves or deletes it.
    pub const fn root(namespace: NamespaceId) -> Self {
        Self { namespace, seq: Seq(0), era: Era(0) }
    }

    pub fn is_root(self) -> bool {
        self == Self::root(self.namespace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_keeps_its_spelling() {
        let id = EntryId { namespace: NamespaceId(0xab), seq: Seq(0x102), era: Era(7) };
        let text = "f_00000000000000ab000000000000010200000007";
        assert_eq!(id.to_string(), text);
        assert_eq!(text.parse(), Ok(id));
    }

    #[test]
    fn an_id_of_another_kind_is_refused_by_name() {
        let error = "ns_00000000000000ab".parse::<EntryId>().unwrap_err();
        assert_eq!(error.to_string(), "expected a file id (f_…)");
    }
}
