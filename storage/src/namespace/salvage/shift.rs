//! A tail's moves, deletes and restores. Each is made only if the entry is as the old home found it,
//! so none undoes work that was done here.

use tidemark_protocol::wire::OnConflict;
use tidemark_protocol::{EntryId, Seq};

use super::{DEVICE, Salvaging, attempted};
use crate::error::Result;
use crate::namespace::action::{Base, Op};
use crate::namespace::entry::Entry;
use crate::namespace::tail::{Pass, Place, Shift};
use crate::namespace::{Target, decide};
use crate::record::Key;

impl Salvaging<'_> {
    pub(super) fn shift(&mut self, pass: Pass, shift: &Shift) -> Result<()> {
        let (&Shift { id, ref was, ref to, is_visible }, base) = (shift, Base::ANY);
        let line = self.line(id)?;
        let Some((entry, link)) = line.first().and_then(|it| Some((it, it.link.as_ref()?))) else {
            return Ok(());
        };
        let Some(to) = to else {
            let is_empty = entry.is_folder() && entry.holds().count == 0;
            if pass != Pass::Move && link == was && (is_empty || self.is_untouched(entry)?) {
                self.try_shift(&line, None, || Ok(Op::Delete { target: Target::Id(id), base }))?;
            }
            return Ok(());
        };
        let mark = format!(" (recovered {})", id.seq.0);
        let aside = Vec::from_iter(to.names.last().map(|name| name.marked(&mark)));
        let deleted = line.iter().find_map(|entry| entry.tombstone.as_ref());
        match (pass, deleted) {
            (Pass::Move, None) if link == was => {
                let near = [to.anchor, EntryId::root(id.namespace)];
                let near = near.map(|anchor| Place { anchor, names: aside.clone() });
                let wanted = (!self.leads_into_old_folder(to)?).then_some(to);
                for place in wanted.into_iter().chain(&near) {
                    if self.try_move(&line, place)? {
                        return Ok(());
                    }
                }
                // It stays, and so must the folders around it.
                for folder in &line {
                    self.left_at(folder.id).put(self.state, &Seq(0))?;
                }
            }
            // A hidden one must not bring back the folder that it was deleted with.
            (Pass::Finish, None)
                if (link == was || aside.contains(&link.name))
                    && (is_visible
                        || self.line(to.anchor)?.iter().all(|it| it.tombstone.is_none())) =>
            {
                self.try_move(&line, to)?;
            }
            (Pass::Finish, Some(deleted))
                if link == was && is_visible && deleted.seq <= self.salvage.fork =>
            {
                self.try_shift(&line, Some(to), || {
                    let (target, on_conflict) = (Target::Id(id), OnConflict::Copy);
                    Ok(Op::Restore {
                        target,
                        base,
                        version: None,
                        to: Some(to.spot()?),
                        on_conflict,
                    })
                })?;
            }
            _ => {}
        }
        Ok(())
    }

    /// An entry and the folders above it, the nearest first. Empty if it has expired.
    fn line(&self, id: EntryId) -> Result<Vec<Entry>> {
        let head = self.head()?;
        let tree = head.tree(self.state);
        let Some(entry) = attempted(tree.entry(id))? else { return Ok(Vec::new()) };
        let above = tree.ancestors(&entry)?;
        Ok([entry].into_iter().chain(above).collect())
    }

    /// Whether an entry that has yet to make way has the name of a new folder on the way there.
    fn leads_into_old_folder(&self, to: &Place) -> Result<bool> {
        let [first, _, ..] = &to.names[..] else { return Ok(false) };
        let occupant = self.head()?.tree(self.state).child(to.anchor, first)?;
        Ok(occupant.is_some_and(|it| it.id.seq <= self.salvage.fork))
    }

    /// The last change to an entry or below it, if all since the fork have been the tail's.
    fn left_at(&self, id: EntryId) -> Key<Seq> {
        Key::under(&self.known_as(id.seq).into_bytes()).and(b"c")
    }

    fn is_untouched(&self, entry: &Entry) -> Result<bool> {
        let left_at = self.left_at(entry.id).get(self.state)?;
        Ok(left_at.map_or(entry.change_seq <= self.salvage.fork, |seq| seq == entry.change_seq))
    }

    fn try_move(&mut self, line: &[Entry], to: &Place) -> Result<bool> {
        let (id, base) = (line[0].id, Base::ANY);
        self.try_shift(line, Some(to), || {
            Ok(Op::Move { target: Target::Id(id), base, to: to.spot()? })
        })
    }

    /// Says whether it was made. The folders at both ends stay as untouched as they were.
    fn try_shift(
        &mut self,
        line: &[Entry],
        to: Option<&Place>,
        op: impl Fn() -> Result<Op>,
    ) -> Result<bool> {
        let (there, mut untouched) = (to.map(|to| self.line(to.anchor)).transpose()?, Vec::new());
        for entry in line.iter().chain(there.iter().flatten()) {
            untouched.extend(self.is_untouched(entry)?.then_some(entry.id));
        }
        if attempted(self.commit(DEVICE, |it| decide::op(it, op()?)))?.is_none() {
            return Ok(false);
        }
        for id in untouched {
            let seq = self.keys.entry(id).require(self.state)?.change_seq;
            self.left_at(id).put(self.state, &seq)?;
        }
        Ok(true)
    }
}
