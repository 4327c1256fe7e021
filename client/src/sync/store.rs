//! The trees, the cursor and the commit in flight, in SQLite. One transaction changes them all, and
//! is durable when it returns.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};
use tidemark_protocol::{Case, Name, NamespaceId};

use super::commit::Journal;
use super::disk::Stamp;
use super::error::{Error, Result};
use super::feeds::Positions;
use super::names::Naming;
use super::trees::{Item, Link, Node, NodeId, Realm, Skip, Staged, Synced, Trees};

/// The first byte of every record.
const FORMAT: u8 = 1;

const RECORD_BYTES: usize = 1 << 30;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS nodes (id INTEGER PRIMARY KEY, record BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS meta (key TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
";

/// The namespace that the trees are about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Binding {
    pub namespace: NamespaceId,
    pub case: Case,
}

type Standing = (Binding, Realm, Positions);

pub(super) struct Store {
    connection: Connection,
    /// What was last saved, so that a round that changed nothing writes nothing.
    saved: Option<(Standing, Option<String>)>,
}

/// A node, with each distinct item once.
#[derive(Serialize, Deserialize)]
struct Record<'a> {
    items: Vec<Arc<Item>>,
    /// The local, remote and synced items, by their place in `items`.
    sides: [Option<u8>; 3],
    alias: Option<Cow<'a, Name>>,
    stamp: Stamp,
    skip: Option<Skip>,
    link: Option<Link>,
    staged: Option<Cow<'a, Staged>>,
}

impl Store {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        // The root has its own lock. Holding SQLite's too spares it shared memory, which network
        // disks lack. The trees are in memory, so a cache would only hold them twice.
        connection.execute_batch(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             PRAGMA fullfsync = ON; PRAGMA cache_size = -1024; PRAGMA journal_size_limit = 8388608;",
        )?;
        Self::new(connection)
    }

    pub(super) fn in_memory() -> Result<Self> {
        Self::new(Connection::open_in_memory()?)
    }

    fn new(connection: Connection) -> Result<Self> {
        connection.execute_batch(SCHEMA)?;
        Ok(Self { connection, saved: None })
    }

    pub(super) fn binding(&self) -> Result<Option<Binding>> {
        Ok(self.meta("position")?.map(|(binding, ..): Standing| binding))
    }

    /// Under a new binding only the local tree is kept, which spares hashing it again.
    pub(super) fn load(
        &mut self,
        binding: Binding,
        naming: Naming,
    ) -> Result<(Trees, Positions, Option<Journal>)> {
        let (mut nodes, mut released) = (vec![Node::default()], BTreeSet::new());
        let mut statement = self.connection.prepare("SELECT id, record FROM nodes ORDER BY id")?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let id: u32 = row.get(0)?;
            released.extend((nodes.len() as u32..id).map(NodeId));
            nodes.resize_with(id as usize, Node::default);
            nodes.push(decode(row.get_ref(1)?.as_blob().map_err(damaged)?)?);
        }
        let mut trees = Trees::new(nodes, released, naming, binding.case);
        trees.realm = Realm::of(binding.namespace);
        let saved: Option<Standing> = self.meta("position")?;
        let Some(standing) = saved.filter(|(bound, ..)| *bound == binding) else {
            for id in trees.ids() {
                trees.edit(id, |node| (node.remote, node.synced, node.link) = (None, None, None));
            }
            self.saved = None;
            return Ok((trees, Positions::new(), None));
        };
        let journal: Option<Journal> = self.meta("journal")?.flatten();
        self.saved = Some((standing.clone(), journal.as_ref().and_then(key)));
        trees.realm = standing.1;
        Ok((trees, standing.2, journal))
    }

    fn meta<T: serde::de::DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let query = "SELECT record FROM meta WHERE key = ?";
        let record: Option<Vec<u8>> =
            self.connection.query_row(query, [key], |row| row.get(0)).optional()?;
        record.map(|record| serde_json::from_slice(body(&record)?).map_err(damaged)).transpose()
    }

    pub(super) fn save(
        &mut self,
        trees: &mut Trees,
        binding: Binding,
        positions: Positions,
        journal: Option<&Journal>,
    ) -> Result<()> {
        let mut unsaved = trees.take_unsaved();
        unsaved.remove(&NodeId::ROOT);
        let standing = (binding, trees.realm.clone(), positions);
        let meta = Some((standing.clone(), journal.and_then(key)));
        if unsaved.is_empty() && meta == self.saved {
            return Ok(());
        }
        let transaction = self.connection.transaction()?;
        let mut put = transaction.prepare_cached("REPLACE INTO nodes VALUES (?, ?)")?;
        let mut delete = transaction.prepare_cached("DELETE FROM nodes WHERE id = ?")?;
        let mut put_meta = transaction.prepare_cached("REPLACE INTO meta VALUES (?, ?)")?;
        let mut record = Vec::new();
        for id in unsaved {
            match trees.get(id) {
                Some(node) => put.execute((id.0, encode(node, &mut record)))?,
                None => delete.execute([id.0])?,
            };
        }
        put_meta.execute(("position", json(&standing)))?;
        if self.saved.as_ref().map(|(.., key)| key) != meta.as_ref().map(|(.., key)| key) {
            put_meta.execute(("journal", json(&journal)))?;
        }
        drop((put, delete, put_meta));
        transaction.commit()?;
        self.saved = meta;
        Ok(())
    }
}

fn key(journal: &Journal) -> Option<String> {
    journal.commit.idempotency_key.clone()
}

fn damaged(error: impl ToString) -> Error {
    Error::Damaged(error.to_string())
}

fn body(record: &[u8]) -> Result<&[u8]> {
    record.strip_prefix(&[FORMAT]).ok_or_else(|| damaged("another version of tidemark wrote it"))
}

fn json(value: &impl Serialize) -> Vec<u8> {
    let mut record = vec![FORMAT];
    serde_json::to_writer(&mut record, value).expect("plain data");
    record
}

fn config() -> impl bincode::config::Config {
    bincode::config::standard().with_limit::<RECORD_BYTES>()
}

fn encode<'a>(node: &Node, bytes: &'a mut Vec<u8>) -> &'a [u8] {
    let mut items: Vec<Arc<Item>> = Vec::new();
    let synced = node.synced.as_ref();
    let sides =
        [node.local.as_ref(), node.remote.as_ref(), synced.map(|it| &it.item)].map(|item| {
            let item = item?;
            let place =
                items.iter().position(|other| Arc::ptr_eq(other, item)).unwrap_or_else(|| {
                    items.push(item.clone());
                    items.len() - 1
                });
            Some(place as u8)
        });
    let record = Record {
        items,
        sides,
        alias: synced.and_then(|synced| synced.alias.as_deref()).map(Cow::Borrowed),
        stamp: node.stamp,
        skip: node.skip.clone(),
        link: node.link,
        staged: node.staged.as_deref().map(Cow::Borrowed),
    };
    bytes.clear();
    bytes.push(FORMAT);
    bincode::serde::encode_into_std_write(record, bytes, config()).expect("plain data");
    bytes
}

fn decode(bytes: &[u8]) -> Result<Node> {
    let (record, _): (Record, _) =
        bincode::serde::decode_from_slice(body(bytes)?, config()).map_err(damaged)?;
    let [local, remote, synced] =
        record.sides.map(|place| record.items.get(usize::from(place?)).cloned());
    let alias = record.alias.map(|alias| Box::new(alias.into_owned()));
    Ok(Node {
        local,
        remote,
        synced: synced.map(|item| Synced { item, alias }),
        stamp: record.stamp,
        skip: record.skip,
        link: record.link,
        staged: record.staged.map(|staged| Box::new(staged.into_owned())),
    })
}

#[cfg(test)]
mod tests {
    use tidemark_protocol::{Chunk, Hash};

    use super::*;
    use crate::sync::content::{Content, Manifest};

    fn node() -> Node {
        let content = Content::File(Manifest::One(Chunk { hash: Hash([0; 32]), size: 5 }));
        let item =
            Item { parent: NodeId(3), name: "a".parse().unwrap(), content, executable: true };
        let synced = Synced::new(item, &"A".parse().unwrap());
        Node {
            remote: Some(synced.item.clone()),
            synced: Some(synced),
            stamp: Stamp { inode: 9, size: 5, ..Stamp::default() },
            link: Some(Link::default()),
            ..Node::default()
        }
    }

    #[test]
    fn a_node_keeps_its_bytes() {
        let golden = [
            1, 1, 3, 1, 97, 1, 0, 0, 0, 0, 0, 5, 1, 0, 1, 0, 1, 0, 1, 1, 65, 9, 0, 0, 5, 0, 0, 0,
            0, 1, 0, 0, 0, 0, 0, 0, 0, 0,
        ];
        assert_eq!(encode(&node(), &mut Vec::new()), golden);
        assert_eq!(decode(&golden).unwrap(), node());
    }

    #[test]
    fn a_record_of_another_format_or_cut_short_is_refused_with_advice() {
        let bytes = encode(&node(), &mut Vec::new()).to_vec();
        for damaged in [&[&[2], &bytes[1..]].concat(), &bytes[..9]] {
            assert!(decode(damaged).unwrap_err().to_string().contains("delete it"));
        }
    }
}
