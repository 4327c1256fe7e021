//! Checking a namespace's records against each other: its events replayed against its tree, and its
//! indexes and totals against what they summarise. It changes nothing.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{EntryId, Seq};
use tidemark_raft::Fault;

use super::chunks::Pack;
use super::entry::{Entry, Weight};
use super::log::Event;
use super::{Ledger, Reader};
use crate::error::{Error, Result, reply};

const LISTED: usize = 100;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Checked {
    pub versions: u64,
    pub events: u64,
    pub inconsistencies: Vec<String>,
}

impl Checked {
    pub(super) fn expect(&mut self, holds: bool, otherwise: impl FnOnce() -> String) {
        if !holds && self.inconsistencies.len() < LISTED {
            self.inconsistencies.push(otherwise());
        }
    }
}

impl Reader<'_> {
    pub fn check(&self) -> Result<Checked> {
        let mut checked = Checked::default();
        for part in [Self::check_events, Self::check_tree, Self::check_index, Self::check_timeline]
        {
            match part(self, &mut checked) {
                Err(Error::Fault(Fault::NotAtHand)) => return Err(Fault::NotAtHand.into()),
                Err(error) => checked.expect(false, || error.to_string()),
                Ok(()) => {}
            }
        }
        Ok(checked)
    }

    /// Each event holds its entry as it left it, so replaying them all must end at the stored entries.
    fn check_events(&self, checked: &mut Checked) -> Result<()> {
        let (keys, tree) = (self.keys(), self.tree());
        let mut cursor = self.head.trimmed;
        // A folder also changes with what is below it, so only its place can be compared.
        let mut folders: HashMap<EntryId, (Seq, Entry)> = HashMap::new();
        for logged in keys.events().records(self.state) {
            let logged = logged?;
            let (Event { seq, entry, .. }, next) = logged.open()?;
            checked.events += 1;
            checked.expect(seq == cursor.seq.next() && logged.follows(cursor), || {
                format!("event {seq} does not follow from event {}", cursor.seq)
            });
            cursor = next;
            let Some(version) = entry.version() else {
                folders.insert(entry.id, (seq, entry));
                continue;
            };
            let stored = keys.entry(entry.id).require(self.state)?;
            let is_kept = reply(tree.version(&stored, version.id))?.is_ok_and(|it| it == *version);
            checked.expect(is_kept && (stored.change_seq > seq || stored == entry), || {
                format!("{} is not as event {seq} left it", entry.id)
            });
        }
        checked.expect(cursor == self.cursor(), || "the events do not end at the head".into());
        for (id, (seq, replayed)) in folders {
            let stored = keys.entry(id).require(self.state)?;
            let agrees = (stored.link, stored.tombstone) == (replayed.link, replayed.tombstone);
            checked.expect(agrees, || format!("{id} is not as event {seq} left it"));
        }
        Ok(())
    }

    fn check_tree(&self, checked: &mut Checked) -> Result<()> {
        let (keys, tree) = (self.keys(), self.tree());
        tree.root()?;
        for entry in keys.entries().records(self.state) {
            let entry = entry?;
            let id = entry.id;
            if tree.has_expired(&entry)? {
                continue;
            }
            let is_indexed = match (&entry.link, &entry.tombstone) {
                (None, _) => true,
                (_, Some(tombstone)) => keys.trashed(tombstone.seq).get(self.state)? == Some(id),
                (Some(link), None) => tree.child(link.parent, &link.name)?.as_ref() == Some(&entry),
            };
            checked.expect(is_indexed, || format!("{id} is missing from its folder or the trash"));
            if entry.is_folder() {
                let mut children = self.children(id);
                let holds = children
                    .try_fold(Weight::NONE, |sum, it| it.map(|it| sum.plus(it.weight())))?;
                checked.expect(holds == entry.holds(), || format!("the totals of {id} are wrong"));
                continue;
            }
            checked.versions += u64::from(entry.version().is_some());
            if entry.change_seq > self.head.trimmed.seq {
                let (event, _) = keys.event(entry.change_seq).require(self.state)?.open()?;
                checked.expect(event.entry.id == id, || format!("no event accounts for {id}"));
            }
        }
        for replaced in keys.all_versions().records(self.state) {
            checked.versions += u64::from(replaced?.by > self.head.horizon.seq);
        }
        Ok(())
    }

    /// Collection deletes a pack that has no record, so these counts guard content.
    fn check_index(&self, checked: &mut Checked) -> Result<()> {
        let (mut ledger, mut packs) = (Ledger::default(), HashMap::<_, Pack>::new());
        for indexed in self.keys().chunks().records(self.state) {
            let indexed = indexed?;
            ledger.count(&indexed, 1);
            let pack = packs.entry(indexed.location.pack).or_default();
            *pack = pack.counting(&indexed, 1);
        }
        checked.expect(ledger == self.head.ledger, || "the totals of the chunks are wrong".into());
        for (id, counted) in packs {
            let agrees = self.keys().pack(id).get(self.state)? == Some(counted);
            checked.expect(agrees, || format!("the record of pack {:032x} is wrong", id.0));
        }
        Ok(())
    }
}
