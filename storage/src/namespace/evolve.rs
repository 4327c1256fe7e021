//! The one place where the tree changes: an event's entry replaces the stored one, and the indexes
//! and the folders above follow from the difference.

use tidemark_protocol::{Case, EntryId, Seq};
use tidemark_raft::{Fault, kv};

use super::entry::{Body, Entry, Link, Replaced};
use super::keys::Keys;
use super::log::Event;
use crate::record::Key;

/// `before` is the stored entry that has the event's id, if any.
pub(super) fn evolve(
    state: &mut dyn kv::Write,
    case: Case,
    before: Option<Entry>,
    event: &Event,
) -> Result<(), Fault> {
    let after = &event.entry;
    let keys = Keys(after.id.namespace);
    keys.entry(after.id).put(state, after)?;

    let stayed =
        before.as_ref().filter(|old| old.link == after.link && old.deleted_at == after.deleted_at);
    if let Some(old) = stayed {
        let growth = counted_size(after).wrapping_sub(counted_size(old));
        update_ancestors(state, after, growth, event.seq)?;
    } else {
        if let Some(old) = &before {
            // A later tombstone may have taken the name over.
            if index_key(keys, case, old)?.get(state)? == Some(old.id) {
                index_key(keys, case, old)?.delete(state);
            }
            if old.deleted_at.is_none() {
                update_ancestors(state, old, old.size().wrapping_neg(), event.seq)?;
            }
        }
        index_key(keys, case, after)?.put(state, &after.id)?;
        update_ancestors(state, after, counted_size(after), event.seq)?;
    }

    if let Some(Entry { body: Body::Leaf(version), deleted_at, .. }) = before
        && Some(version.id) != after.version_id()
    {
        let at = deleted_at.unwrap_or(event.time);
        keys.version(after.id, version.id.seq).put(state, &Replaced { version, at })?;
    }
    Ok(())
}

fn link(entry: &Entry) -> Result<&Link, Fault> {
    entry.link.as_ref().ok_or_else(|| Fault::Inconsistent("an event names the root".into()))
}

fn index_key(keys: Keys, case: Case, entry: &Entry) -> Result<Key<EntryId>, Fault> {
    let Link { parent, name } = link(entry)?;
    let index =
        if entry.deleted_at.is_some() { keys.tombstones(*parent) } else { keys.children(*parent) };
    Ok(index.and(case.fold(name.as_str()).as_bytes()))
}

fn counted_size(entry: &Entry) -> u64 {
    if entry.deleted_at.is_some() { 0 } else { entry.size() }
}

/// `growth` wraps, so it can be a loss. A deleted folder counts for nothing in those above it, so
/// the walk ends there.
fn update_ancestors(
    state: &mut dyn kv::Write,
    entry: &Entry,
    growth: u64,
    seq: Seq,
) -> Result<(), Fault> {
    let step = |link: &Link, reach| (link.parent, 1 + link.name.as_str().len() + reach);
    let mut next = Some(step(link(entry)?, entry.reach()));
    while let Some((id, reach)) = next {
        let key = Keys(id.namespace).entry(id);
        let mut folder = key.require(state)?;
        let (size, reach) = (folder.size().wrapping_add(growth), folder.reach().max(reach));
        (folder.body, folder.change_seq) = (Body::Folder { size, reach }, seq);
        key.put(state, &folder)?;
        next = folder.link.filter(|_| folder.deleted_at.is_none()).map(|link| step(&link, reach));
    }
    Ok(())
}
