//! Albums. People make them, so each change is an event, though of no entry.
//!
//! A member is a file's id, in any namespace. It stays a member while the file is deleted, so that a
//! restore brings it back into the album.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{self, AlbumChange, Operation};
use tidemark_protocol::{AlbumId, Case, Code, EntryId, Time, limits};
use tidemark_raft::{Fault, kv};

use super::keys::Keys;
use super::log::{Event, Head};
use super::{Author, Committed, Moment, Reader};
use crate::Paging;
use crate::error::{Result, refuse};
use crate::record::Key;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AlbumOp {
    Create(String),
    Rename(AlbumId, String),
    /// One that is in both is added.
    Members {
        id: AlbumId,
        add: BTreeSet<EntryId>,
        remove: BTreeSet<EntryId>,
    },
    Delete(AlbumId),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Album {
    name: String,
    members: u32,
    created_at: Time,
    changed_at: Time,
}

pub(super) fn name_key(keys: Keys, name: &str) -> Key<AlbumId> {
    keys.album_names().and(Case::Insensitive.fold(name).as_bytes())
}

fn find(state: &dyn kv::Read, keys: Keys, id: AlbumId) -> Result<Album> {
    keys.album(id)
        .get(state)?
        .map_or_else(|| refuse(Code::NotFound, format!("there is no album {id}")), Ok)
}

/// A new album is named by the cursor's seq and era.
pub(super) fn run(
    state: &mut dyn kv::Write,
    Moment { clock, era }: Moment,
    mut head: Head,
    author: Author,
    op: AlbumOp,
) -> Result<Committed> {
    let (keys, seq) = (head.keys(), head.cursor.seq.next());
    if let Some(change) = decide(state, keys, AlbumId { namespace: keys.0, seq, era }, op)? {
        evolve(state, keys, clock.now, &change)?;
        let event = Event {
            seq,
            commit_seq: seq,
            era,
            time: clock.now,
            author,
            operation: Operation::Album,
            entry: head.tree(state).root()?,
            album: Some(Box::new(change)),
            path: String::new(),
            previous_path: None,
            conflict: false,
        };
        head.append(state, &event)?;
        head.save(state)?;
    }
    Ok(Committed { outcomes: Vec::new(), cursor: head.cursor })
}

/// None if its work is done already.
fn decide(
    state: &dyn kv::Read,
    keys: Keys,
    fresh: AlbumId,
    op: AlbumOp,
) -> Result<Option<AlbumChange>> {
    let change =
        |album_id, name| AlbumChange { album_id, name, added: Vec::new(), removed: Vec::new() };
    let named = |id, name: String| match name_key(keys, &name).get(state)? {
        Some(holder) if holder != id => {
            refuse(Code::AlreadyExists, format!("there is an album {name:?} already"))
        }
        _ => Ok(Some(change(id, Some(name)))),
    };
    match op {
        AlbumOp::Create(_) if keys.album_count().get(state)? >= Some(limits::ALBUMS) => {
            refuse(Code::TooLarge, format!("a namespace has at most {} albums", limits::ALBUMS))
        }
        AlbumOp::Create(name) => named(fresh, name),
        AlbumOp::Rename(id, name) if find(state, keys, id)?.name == name => Ok(None),
        AlbumOp::Rename(id, name) => named(id, name),
        AlbumOp::Delete(id) => find(state, keys, id).map(|_| Some(change(id, None))),
        AlbumOp::Members { id, add, remove } => {
            let album = find(state, keys, id)?;
            let mut change = change(id, Some(album.name));
            for &member in add.union(&remove) {
                match (
                    add.contains(&member),
                    keys.album_members(id).and(member.to_bytes()).get(state)?,
                ) {
                    (true, None) => change.added.push(member),
                    (false, Some(_)) => change.removed.push(member),
                    _ => {}
                }
            }
            if members_after(album.members, &change) > limits::ALBUM_MEMBERS {
                return refuse(
                    Code::TooLarge,
                    format!("an album holds at most {} photos", limits::ALBUM_MEMBERS),
                );
            }
            Ok(Some(change).filter(|it| !it.added.is_empty() || !it.removed.is_empty()))
        }
    }
}

fn members_after(before: u32, change: &AlbumChange) -> u32 {
    before + change.added.len() as u32 - change.removed.len() as u32
}

pub(super) fn evolve(
    state: &mut dyn kv::Write,
    keys: Keys,
    now: Time,
    change: &AlbumChange,
) -> Result<(), Fault> {
    let (id, old) = (change.album_id, keys.album(change.album_id).get(state)?);
    let count = keys.album_count().get(state)?.unwrap_or_default();
    keys.album_count()
        .put(state, &(count + u32::from(change.name.is_some()) - u32::from(old.is_some())))?;
    old.iter().for_each(|old| name_key(keys, &old.name).delete(state));
    let Some(name) = change.name.clone() else {
        keys.album(id).delete(state);
        state.retire(keys.album_members(id).into_bytes());
        return Ok(());
    };
    for member in &change.added {
        keys.album_members(id).and(member.to_bytes()).put(state, member)?;
    }
    for member in &change.removed {
        keys.album_members(id).and(member.to_bytes()).delete(state);
    }
    name_key(keys, &name).put(state, &id)?;
    let (members, created_at) = old.map_or((0, now), |old| (old.members, old.created_at));
    keys.album(id).put(
        state,
        &Album { name, members: members_after(members, change), created_at, changed_at: now },
    )
}

impl Reader<'_> {
    pub fn album(&self, album_id: AlbumId) -> Result<wire::Album> {
        let Album { name, members, created_at, changed_at } =
            find(self.state, self.keys(), album_id)?;
        Ok(wire::Album { album_id, name, member_count: members, created_at, changed_at })
    }

    pub fn albums(&self, paging: &Paging) -> Result<wire::Albums> {
        let page = self.keys().album_names().scan(self.state, &paging.from, paging.limit)?;
        let albums = page.records.iter().map(|id| self.album(*id)).collect::<Result<_>>()?;
        Ok(wire::Albums { albums, next_page: page.token() })
    }

    pub fn album_members(&self, id: AlbumId) -> Result<Vec<EntryId>> {
        find(self.state, self.keys(), id)?;
        Ok(self.keys().album_members(id).records(self.state).collect::<Result<_, _>>()?)
    }
}
