//! What the malware scanner made of each content. Verdicts go through the log so that every node
//! withholds the same versions, but they are no events, and take no seq.
//!
//! A verdict's key is its manifest's *anchor* (the first chunk or page) and then the manifest's hash.
//! So it can be found from a chunk, and collection drops it together with the anchor.

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, EntryId, Hash, VersionId, wire};
use tidemark_raft::{Fault, kv};

use super::entry::Entry;
use super::keys::Keys;
use super::log::Head;
use super::{Manifest, Reader, Version};
use crate::Refusal;
use crate::error::{Result, reply};
use crate::record::Key;

/// Contents that begin with one chunk and are looked at to judge that chunk.
const SIBLINGS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Clean,
    /// The signature's name.
    Infected(String),
    /// The scanner refused it for its size. It is served like a clean one.
    TooLarge,
}

/// What anyone but its owner is told who asks for an infected version.
pub fn withheld(signature: &str) -> Refusal {
    Refusal::new(
        Code::Infected,
        format!("malware ({signature}) was found in this file, so only its owner can download it"),
    )
}

/// None for an empty file.
fn key(keys: Keys, manifest: &Manifest) -> Option<Key<Verdict>> {
    let anchor = match manifest {
        Manifest::Short(chunks) => chunks.first()?.hash,
        Manifest::Long { pages, .. } => pages.first()?.hash,
    };
    Some(keys.verdicts().and(anchor.0).and(manifest.hash().0))
}

/// One on a version that has expired is ignored.
pub(super) fn judge(
    state: &mut dyn kv::Write,
    head: Head,
    verdicts: Vec<(EntryId, VersionId, Verdict)>,
) -> Result<(), Fault> {
    for (file, version, verdict) in verdicts {
        let tree = head.tree(state);
        let version = reply(tree.entry(file).and_then(|file| tree.version(&file, version)))?;
        version.iter().try_for_each(|version| keep(state, head.keys(), version, &verdict))?;
    }
    Ok(())
}

pub(super) fn keep(
    state: &mut dyn kv::Write,
    keys: Keys,
    version: &Version,
    verdict: &Verdict,
) -> Result<(), Fault> {
    let Some(key) = key(keys, version.content.manifest()) else { return Ok(()) };
    if let Verdict::Infected(_) = verdict {
        keys.has_infections().put(state, &())?;
    }
    key.put(state, verdict)
}

impl Reader<'_> {
    /// An empty file is clean.
    pub(super) fn verdict(&self, manifest: &Manifest) -> Result<Option<Verdict>, Fault> {
        key(self.keys(), manifest).map_or(Ok(Some(Verdict::Clean)), |key| key.get(self.state))
    }

    /// Leaves out the versions that have expired.
    pub fn unjudged(
        &self,
        versions: Vec<(EntryId, VersionId)>,
    ) -> Result<Vec<(EntryId, VersionId)>> {
        let mut unjudged = Vec::new();
        for (file, id) in versions {
            if let Ok(version) = reply(self.any_version(file, id))?
                && self.verdict(version.content.manifest())?.is_none()
            {
                unjudged.push((file, id));
            }
        }
        Ok(unjudged)
    }

    /// Even of a file that is deleted.
    pub fn any_version(&self, file: EntryId, id: VersionId) -> Result<Version> {
        let tree = self.tree();
        tree.version(&tree.entry(file)?, id)
    }

    fn has_infections(&self) -> Result<bool, Fault> {
        if let Some(known) = self.has_infections.get() {
            return Ok(*known);
        }
        let found = self.keys().has_infections().get(self.state)?.is_some();
        Ok(*self.has_infections.get_or_init(|| found))
    }

    pub fn infection(&self, version: &Version) -> Result<Option<String>, Fault> {
        let verdict =
            if self.has_infections()? { self.verdict(version.content.manifest())? } else { None };
        Ok(if let Some(Verdict::Infected(name)) = verdict { Some(name) } else { None })
    }

    /// Refuses a chunk if all the scanned contents that begin with it are infected.
    pub fn check_clean(&self, chunk: Hash) -> Result<()> {
        if !self.has_infections()? {
            return Ok(());
        }
        let verdicts = self.keys().verdicts().and(chunk.0).scan(self.state, &[], SIBLINGS)?.records;
        match verdicts.first() {
            Some(Verdict::Infected(name))
                if verdicts.iter().all(|it| matches!(it, Verdict::Infected(_))) =>
            {
                Err(withheld(name).into())
            }
            _ => Ok(()),
        }
    }

    /// Shows a version as infected if it is. Its chunks may be shared with clean ones, so they are
    /// left out, and a client must ask for the manifest.
    pub(super) fn annotate(
        &self,
        stored: Option<&Version>,
        shown: Option<&mut wire::Version>,
    ) -> Result<(), Fault> {
        if let Some((stored, shown)) = stored.zip(shown) {
            shown.infection = self.infection(stored)?;
            shown.chunks.take_if(|chunks| shown.infection.is_some() && chunks.len() > 1);
        }
        Ok(())
    }

    pub(super) fn shown_entry(&self, entry: Entry, path: String) -> Result<wire::Entry, Fault> {
        let stored = if self.has_infections()? { entry.version().cloned() } else { None };
        let mut shown = entry.into_wire(path);
        self.annotate(stored.as_ref(), shown.version.as_mut())?;
        Ok(shown)
    }
}
