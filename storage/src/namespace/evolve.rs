//! The one place where the tree changes: an event's entry replaces the stored one, and the indexes
//! and the folders above follow from the difference.

use tidemark_protocol::{Case, EntryId};
use tidemark_raft::{Fault, kv};

use super::entry::{Body, Entry, Link, Replaced, Weight};
use super::keys::Keys;
use super::log::Event;
use super::past::Shift;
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

    if let Some(namespace) = after.mounted() {
        keys.mount(namespace).put(state, &after.id)?;
    }
    let stayed =
        before.as_ref().filter(|old| old.link == after.link && old.tombstone == after.tombstone);
    if let Some(old) = stayed {
        update_ancestors(state, after, after.weight().minus(old.weight()), event)?;
    } else {
        if let Some(old) = &before {
            unindex(state, case, old)?;
            let (link, deleted) = (link(old)?.clone(), old.tombstone.is_some());
            keys.shift(event.seq)
                .put(state, &Shift { seq: event.seq, id: old.id, link, deleted })?;
            if !deleted {
                update_ancestors(state, old, Weight::NONE.minus(old.weight()), event)?;
            }
        }
        index_key(keys, case, after)?.put(state, &after.id)?;
        if let Some(tombstone) = &after.tombstone {
            keys.trashed(tombstone.seq).put(state, &after.id)?;
        }
        update_ancestors(state, after, after.weight(), event)?;
    }

    if let Some(Entry { body: Body::Leaf(version), .. }) = before
        && Some(version.id) != after.version_id()
    {
        let key = keys.version(after.id, version.id.seq);
        key.put(state, &Replaced { file: after.id, version, by: event.seq })?;
    }
    Ok(())
}

/// Takes an entry out of its folder's indexes, and out of the trash.
pub(super) fn unindex(state: &mut dyn kv::Write, case: Case, entry: &Entry) -> Result<(), Fault> {
    let keys = Keys(entry.id.namespace);
    // A later tombstone may have taken the name over.
    let key = index_key(keys, case, entry)?;
    if key.get(state)? == Some(entry.id) {
        key.delete(state);
    }
    if let Some(tombstone) = &entry.tombstone {
        keys.trashed(tombstone.seq).delete(state);
    }
    Ok(())
}

fn link(entry: &Entry) -> Result<&Link, Fault> {
    entry.link.as_ref().ok_or_else(|| Fault::Inconsistent("an event names the root".into()))
}

fn index_key(keys: Keys, case: Case, entry: &Entry) -> Result<Key<EntryId>, Fault> {
    let Link { parent, name } = link(entry)?;
    let index =
        if entry.tombstone.is_some() { keys.tombstones(*parent) } else { keys.children(*parent) };
    Ok(index.and(case.fold(name.as_str()).as_bytes()))
}

/// A deleted folder counts for nothing in those above it, so the walk ends there.
fn update_ancestors(
    state: &mut dyn kv::Write,
    entry: &Entry,
    growth: Weight,
    event: &Event,
) -> Result<(), Fault> {
    let step = |link: &Link, reach| (link.parent, 1 + link.name.as_str().len() + reach);
    let mut next = Some(step(link(entry)?, entry.reach()));
    while let Some((id, reach)) = next {
        let key = Keys(id.namespace).entry(id);
        let mut folder = key.require(state)?;
        let (holds, reach) = (folder.holds().plus(growth), folder.reach().max(reach));
        folder.body = Body::Folder { holds, reach, changed_at: Some(event.time) };
        folder.change_seq = event.seq;
        key.put(state, &folder)?;
        next = folder.link.filter(|_| folder.tombstone.is_none()).map(|link| step(&link, reach));
    }
    Ok(())
}
