//! From damaged chunks to the versions that need them. The index points only the other way, so this
//! goes through all the versions, a bounded stretch to a page.

use std::collections::HashSet;

use tidemark_protocol::{EntryId, Hash, limits, wire};
use tidemark_raft::Fault;

use super::{Reader, Version};
use crate::Paging;
use crate::error::Result;

/// A page ends once it has looked at this many versions and chunks.
const PAGE_LOOKUPS: usize = 200_000;

/// A page token begins with one of these, and goes on with a place in that table.
const CURRENT: u8 = 0;
const REPLACED: u8 = 1;

impl Reader<'_> {
    pub fn damage(&self, paging: &Paging) -> Result<wire::Damage> {
        let (mut versions, mut lookups) = (Vec::new(), 0);
        for item in self.versions_from(&paging.from) {
            let (place, file, version) = item?;
            if versions.len() >= paging.limit || lookups >= PAGE_LOOKUPS {
                return Ok(wire::Damage { versions, next_page: Some(hex::encode(place)) });
            }
            let damaged_chunks = self.unreadable(&version, &mut lookups)?;
            if damaged_chunks.is_empty() {
                continue;
            }
            let tree = self.tree();
            let entry = self.keys().entry(file).get(self.state)?;
            let Some(entry) = entry else { continue };
            versions.push(wire::DamagedVersion {
                file_id: file,
                file_version_id: version.id,
                path: tree.path_of(&entry)?,
                current: entry.version_id() == Some(version.id) && tree.is_visible(&entry)?,
                damaged_chunks,
            });
        }
        Ok(wire::Damage { versions, next_page: None })
    }

    /// Each retained version, with its page token and its file.
    fn versions_from(
        &self,
        token: &[u8],
    ) -> impl Iterator<Item = Result<(Vec<u8>, EntryId, Version), Fault>> {
        let (table, from) = token.split_first().unwrap_or((&CURRENT, &[]));
        let place = |table, suffix: Vec<u8>| [vec![table], suffix].concat();
        let entries = (*table == CURRENT).then(|| self.keys().entries().each(self.state, from));
        let current = entries.into_iter().flatten().filter_map(move |pair| match pair {
            Ok((suffix, entry)) => {
                Some(Ok((place(CURRENT, suffix), entry.id, entry.version()?.clone())))
            }
            Err(fault) => Some(Err(fault)),
        });
        let from = if *table == CURRENT { &[] } else { from };
        current.chain(self.keys().all_versions().each(self.state, from).map(move |pair| {
            pair.map(|(suffix, it)| (place(REPLACED, suffix), it.file, it.version))
        }))
    }

    fn unreadable(&self, version: &Version, lookups: &mut usize) -> Result<Vec<Hash>> {
        let (mut hashes, mut listed) = (Vec::new(), HashSet::new());
        for segment in version.content.manifest().segments() {
            let chunks = self.chunks(segment)?;
            *lookups += 1 + chunks.len();
            for chunk in chunks {
                let is_sound = self.place(chunk.hash)?.is_some_and(|placed| !placed.damaged);
                if !is_sound && hashes.len() < limits::PAGE_CHUNKS && listed.insert(chunk.hash) {
                    hashes.push(chunk.hash);
                }
            }
        }
        Ok(hashes)
    }
}
