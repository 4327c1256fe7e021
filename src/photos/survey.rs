//! The consumer's queries: which files are photos, and which sidecars go with them.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use tidemark_media::{Kind, takeout};
use tidemark_protocol::wire::{self, Row, Version};
use tidemark_protocol::{Case, EntryId, Name, Seq};
use tidemark_storage::content::ContentSalt;
use tidemark_storage::namespace::timeline::Facts;
use tidemark_storage::namespace::{Reader, Rows};
use tidemark_storage::{Error, Paging};

use super::EDITION;

/// A larger file is none of Google's.
const SIDECAR_BYTES: u64 = 256 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct File {
    pub(super) id: EntryId,
    pub(super) size: u64,
    pub(super) version: Version,
}

/// A file that belongs in the timeline.
#[derive(Serialize, Deserialize)]
pub(crate) struct Candidate {
    pub(super) file: File,
    pub(super) name: Name,
    pub(super) facts: Option<Facts>,
    /// Only looked for if its tags may have no date.
    pub(super) sidecar: Option<File>,
}

impl File {
    /// None unless it is a file with something in it.
    fn of(id: EntryId, row: &Row) -> Option<Self> {
        let version =
            row.version.clone().filter(|_| row.kind == wire::Kind::File && row.size > 0)?;
        Some(Self { id, size: row.size, version })
    }

    fn of_photo(id: EntryId, row: &Row) -> Option<Self> {
        Kind::of_name(row.name.as_str()).and_then(|_| Self::of(id, row))
    }
}

/// Those of the files that are photos now, and the seq of the tree that says so.
pub(crate) fn candidates(
    reader: &Reader,
    ids: &[EntryId],
    salt: ContentSalt,
) -> Result<(Seq, Vec<Candidate>), Error> {
    let (Rows { rows, head, .. }, mut candidates) = (reader.rows_of(ids)?, Vec::new());
    for (id, row) in rows {
        let Some(file) = File::of_photo(id, &row) else { continue };
        let facts =
            reader.facts(salt.id(file.version.manifest_hash))?.filter(|it| it.edition == EDITION);
        let is_dated = facts.is_some_and(|facts| facts.taken.is_some());
        let sidecar = if is_dated { None } else { sidecar(reader, &row)? };
        candidates.push(Candidate { file, name: row.name, facts, sidecar });
    }
    Ok((head.seq, candidates))
}

fn sidecar(reader: &Reader, photo: &Row) -> Result<Option<File>, Error> {
    for name in takeout::sidecar_names(photo.name.as_str()).iter().flat_map(|name| name.parse()) {
        if let Some(id) = reader.child_id(photo.parent_id, &name)? {
            let row = reader.rows_of(&[id])?.rows.pop();
            return Ok(row
                .and_then(|(id, row)| File::of(id, &row))
                .filter(|it| it.size <= SIDECAR_BYTES));
        }
    }
    Ok(None)
}

/// The photos that a sidecar of that name in that folder may describe.
pub(crate) fn described(
    reader: &Reader,
    sidecars: &[(EntryId, Name)],
) -> Result<Vec<EntryId>, Error> {
    let fold = |name: &str| Case::Insensitive.fold(name).into_owned();
    let mut by_prefix = HashMap::<_, HashSet<_>>::new();
    for (folder, name) in sidecars {
        if let Some(prefix) = takeout::photo_prefix(name.as_str()) {
            by_prefix.entry((*folder, prefix)).or_default().insert(fold(name.as_str()));
        }
    }
    let mut ids = Vec::new();
    for ((folder, prefix), sidecars) in by_prefix {
        for child in reader.children_beginning(folder, &prefix) {
            let (name, id) = child?;
            let is_its =
                || takeout::sidecar_names(&name).iter().any(|it| sidecars.contains(&fold(it)));
            ids.extend((Kind::of_name(&name).is_some() && is_its()).then_some(id));
        }
    }
    Ok(ids)
}

/// Among some of the timeline's files, those that are no photos now; and where the rest start.
pub(crate) fn strays(
    reader: &Reader,
    paging: &Paging,
) -> Result<(Vec<EntryId>, Option<Vec<u8>>), Error> {
    let (mut ids, next) = reader.photo_ids(paging)?;
    let rows = reader.rows_of(&ids)?.rows;
    let photos: HashSet<_> =
        rows.iter().filter_map(|(id, row)| Some(File::of_photo(*id, row)?.id)).collect();
    ids.retain(|id| !photos.contains(id));
    Ok((ids, next))
}
