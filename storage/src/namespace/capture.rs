//! Change capture: the events as records of one entry each, and the entries as rows for a first load.
//!
//! An event holds only its entry as it left it. The value before, and all that was below a folder when
//! it was deleted or restored, come from the namespace's past, which is kept for as long as any event.

use std::collections::{HashMap, hash_map};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{Operation, Position, Record, Row};
use tidemark_protocol::{Code, Cursor, EntryId, Seq};
use tidemark_raft::Fault;

use super::entry::{Entry, Link};
use super::log::Event;
use super::then::{Child, Then};
use super::tree::child_path;
use super::{Reader, Target, Version};
use crate::Refusal;
use crate::error::Result;

/// Children read at a time, for each folder on the way down.
const STRIDE: usize = 256;

/// Where a reader of records is. As text it is a cursor, with more after it within a folder's records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capture {
    pub cursor: Cursor,
    /// Within the next event: the index of the next record, and the folded names that lead to it.
    within: Option<(u64, Vec<u8>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Detail {
    Full,
    /// Spares the look-up of the value before an update.
    Brief,
}

#[derive(Serialize, Deserialize)]
pub struct Captured {
    pub records: Vec<Record>,
    pub next: Capture,
    pub head: Cursor,
    pub retained_events: u64,
}

/// Some of the visible entries, in the order of their ids.
#[derive(Serialize, Deserialize)]
pub struct Rows {
    pub rows: Vec<(EntryId, Row)>,
    /// The seq of the first id that was not looked at.
    pub next: Option<Seq>,
    pub head: Cursor,
}

impl From<Cursor> for Capture {
    fn from(cursor: Cursor) -> Self {
        Self { cursor, within: None }
    }
}

impl fmt::Display for Capture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cursor.fmt(f)?;
        self.within
            .iter()
            .try_for_each(|(index, names)| write!(f, "~{index}~{}", hex::encode(names)))
    }
}

impl FromStr for Capture {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let parse = || {
            let (cursor, within) = match text.split('~').collect::<Vec<_>>()[..] {
                [cursor] => (cursor, None),
                [cursor, index, names] => {
                    (cursor, Some((index.parse::<u32>().ok()?.into(), hex::decode(names).ok()?)))
                }
                _ => return None,
            };
            Some(Self { cursor: cursor.parse().ok()?, within })
        };
        parse().ok_or_else(|| Refusal::new(Code::InvalidCursor, "that is not a cursor"))
    }
}

fn row(link: &Link, path: String, entry: &Entry, version: Option<Version>) -> Row {
    Row {
        parent_id: link.parent,
        name: link.name.clone(),
        path,
        kind: version.as_ref().map_or(entry.kind(), |version| version.content.kind()),
        size: version.as_ref().map_or(0, |version| version.content.size()),
        version: version.map(Into::into),
    }
}

fn record(
    event: &Event,
    entity_id: EntryId,
    index: u64,
    [before, after]: [Option<Row>; 2],
) -> Record {
    Record {
        schema_version: Record::SCHEMA_VERSION,
        entity_id,
        operation: event.operation,
        position: Position { seq: event.seq, index },
        transaction_id: event.commit_seq,
        transaction_end: None,
        before,
        after,
        time: event.time,
        account_id: event.author.account,
        device: event.author.device.to_string(),
    }
}

/// A row as the only value of a record that makes it appear or disappear.
fn sided(operation: Operation, row: Option<Row>) -> [Option<Row>; 2] {
    if operation == Operation::Delete { [row, None] } else { [None, row] }
}

impl Reader<'_> {
    /// Up to `limit` records. Once it has half of them, a page ends where a transaction does.
    pub fn capture(&self, mut next: Capture, limit: usize, detail: Detail) -> Result<Captured> {
        self.head.check_continuable(self.state, next.cursor)?;
        let mut records = Vec::new();
        while next.cursor.seq < self.cursor().seq && records.len() < limit {
            let (event, after) =
                self.keys().event(next.cursor.seq.next()).require(self.state)?.open()?;
            if next.within.is_none() {
                records.push(record(&event, event.entry.id, 0, self.values(&event, detail)?));
            }
            let expands = matches!(event.operation, Operation::Delete | Operation::Restore);
            let start = next.within.take().unwrap_or((1, Vec::new()));
            if expands && event.entry.holds().count > 0 {
                next.within = self.expand(&event, start, limit, &mut records)?;
            }
            if next.within.is_some() {
                break;
            }
            next.cursor = after;
            if let Some(last) = records.last_mut().filter(|_| event.seq == event.commit_seq) {
                last.transaction_end = Some(after.to_string());
                if records.len() >= limit / 2 {
                    break;
                }
            }
        }
        let (head, retained_events) =
            (self.cursor(), self.cursor().seq.0 - self.head.trimmed.seq.0);
        Ok(Captured { records, next, head, retained_events })
    }

    fn values(&self, event: &Event, detail: Detail) -> Result<[Option<Row>; 2], Fault> {
        let (entry, Some(link)) = (&event.entry, &event.entry.link) else {
            return Ok([None, None]);
        };
        let now = row(link, event.path.clone(), entry, entry.version().cloned());
        let before = match (event.operation, detail) {
            (Operation::Update, Detail::Full) => {
                row(link, event.path.clone(), entry, self.version_at(entry, Seq(event.seq.0 - 1))?)
            }
            (Operation::Move, _) => {
                let Link { parent, name } = self.keys().shift(event.seq).require(self.state)?.link;
                let path = event.previous_path.clone().unwrap_or_default();
                Row { parent_id: parent, name, path, ..now.clone() }
            }
            (operation, _) => return Ok(sided(operation, Some(now))),
        };
        Ok([Some(before), Some(now)])
    }

    /// Adds a record for each entry that was below the event's folder, depth first, from `start` on.
    /// Gives where to go on if the page is full first.
    fn expand(
        &self,
        event: &Event,
        (mut index, start): (u64, Vec<u8>),
        limit: usize,
        records: &mut Vec<Record>,
    ) -> Result<Option<(u64, Vec<u8>)>> {
        let then = match self.keys().entry(event.entry.id).require(self.state)?.change_seq {
            seq if seq == event.seq => Then::untouched(self, seq),
            _ => Then::read(self, event.seq)?,
        };
        let mut start = start.split(|byte| *byte == b'/').peekable();
        let mut levels = vec![Level::new(event.entry.id, event.path.clone(), start.next())];
        while let Some(level) = levels.last_mut() {
            let Some(Child { entry, .. }) = level.next(&then)? else {
                levels.pop();
                continue;
            };
            let path = child_path(&level.path, &entry);
            // On the way down to `start`, the folders have had their records.
            if start.peek().is_none() {
                if records.len() >= limit {
                    let names: Vec<_> = levels.iter().map(|level| &level.current[..]).collect();
                    return Ok(Some((index, names.join(&b'/'))));
                }
                let version = self.version_at(&entry, event.seq)?;
                let row = entry.link.as_ref().map(|link| row(link, path.clone(), &entry, version));
                records.push(record(event, entry.id, index, sided(event.operation, row)));
                index += 1;
            }
            let from = start.next();
            levels.extend(entry.is_folder().then(|| Level::new(entry.id, path, from)));
        }
        Ok(None)
    }

    /// Looks at `limit` stored entries, from the id with this seq on.
    pub fn rows(&self, from: Seq, limit: usize) -> Result<Rows> {
        let mut entries = self.keys().entries().each(self.state, &from.0.to_be_bytes());
        let page = entries.by_ref().take(limit).map(|pair| Ok(pair?.1));
        let rows = self.visible(page)?;
        let next = entries.next().transpose()?.map(|(_, entry)| entry.id.seq);
        Ok(Rows { rows, next, head: self.cursor() })
    }

    /// Those of the entries that are visible.
    pub fn rows_of(&self, ids: &[EntryId]) -> Result<Rows> {
        let entries =
            ids.iter().filter_map(|id| self.keys().entry(*id).get(self.state).transpose());
        Ok(Rows { rows: self.visible(entries)?, next: None, head: self.cursor() })
    }

    fn visible(
        &self,
        entries: impl Iterator<Item = Result<Entry, Fault>>,
    ) -> Result<Vec<(EntryId, Row)>> {
        let (tree, mut rows) = (self.tree(), Vec::new());
        // The path of each folder met, or None if it is hidden.
        let mut folders: HashMap<EntryId, Option<String>> = HashMap::new();
        for entry in entries {
            let entry = entry?;
            let Some(link) = entry.link.as_ref().filter(|_| entry.tombstone.is_none()) else {
                continue;
            };
            if let hash_map::Entry::Vacant(unmet) = folders.entry(link.parent) {
                let folder = self.keys().entry(link.parent).require(self.state)?;
                let path = tree.is_visible(&folder)?.then(|| tree.path_of(&folder)).transpose()?;
                unmet.insert(path);
            }
            if let Some(path) = &folders[&link.parent] {
                let mut row = row(link, child_path(path, &entry), &entry, entry.version().cloned());
                self.annotate(entry.version(), row.version.as_mut())?;
                rows.push((entry.id, row));
            }
        }
        Ok(rows)
    }

    /// Refuses unless the namespace's history contains the cursor.
    pub fn check_contains(&self, cursor: Cursor) -> Result<()> {
        self.head.check_ancestor(self.state, cursor)
    }

    /// The cursor just before an event that is kept, or just after the last.
    pub fn cursor_before(&self, seq: Seq) -> Result<Cursor> {
        match Seq(seq.0.saturating_sub(1)).min(self.cursor().seq) {
            last if last == self.head.trimmed.seq => Ok(self.head.trimmed),
            last if last > self.head.trimmed.seq => {
                Ok(self.keys().event(last).require(self.state)?.open()?.1)
            }
            _ => {
                let detail =
                    format!("the events up to {} have been trimmed", self.head.trimmed.seq);
                Err(Refusal::new(Code::CursorExpired, detail).into())
            }
        }
    }

    /// A visible folder's path as it is spelt, and itself with all the folders below it, unless it
    /// holds more than `limit` entries.
    pub fn folders(&self, target: &Target, limit: u64) -> Result<(String, Option<Vec<EntryId>>)> {
        let found = self.tree().find(target)?;
        if found.entry.holds().count > limit {
            return Ok((found.path, None));
        }
        let (mut folders, mut visited) = (vec![found.entry.id], 0);
        while let Some(&folder) = folders.get(visited) {
            visited += 1;
            for child in self.children(folder) {
                folders.extend(Some(child?).filter(Entry::is_folder).map(|child| child.id));
            }
        }
        Ok((found.path, Some(folders)))
    }
}

/// A folder on the way down.
struct Level {
    id: EntryId,
    path: String,
    children: std::vec::IntoIter<Child>,
    /// The folded name of the child that was given last.
    current: Vec<u8>,
    unread: Option<Vec<u8>>,
}

impl Level {
    fn new(id: EntryId, path: String, from: Option<&[u8]>) -> Self {
        let unread = Some(from.unwrap_or_default().to_vec());
        Self { id, path, children: Vec::new().into_iter(), current: Vec::new(), unread }
    }

    fn next(&mut self, then: &Then) -> Result<Option<Child>, Fault> {
        if self.children.len() == 0
            && let Some(from) = self.unread.take()
        {
            let mut children = then.children(self.id, &from, STRIDE + 1)?;
            self.unread = children.split_off(children.len().min(STRIDE)).pop().map(|it| it.folded);
            self.children = children.into_iter();
        }
        Ok(self.children.next().inspect(|child| self.current.clone_from(&child.folded)))
    }
}
