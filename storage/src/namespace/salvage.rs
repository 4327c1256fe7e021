//! Taking in an old home's tail. Every version lands somewhere: on its file if that has not changed
//! here meanwhile, and otherwise as a conflicted copy.

mod shift;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{AlbumChange, OnConflict};
use tidemark_protocol::{AccountId, AlbumId, Code, EntryId, Name, Path, Seq, VersionId};
use tidemark_raft::kv;

use super::action::{Base, Op, Put, Spot};
use super::chunks::Namer;
use super::keys::Keys;
use super::log::Head;
use super::tail::{Item, Place};
use super::transaction::{self, Transaction};
use super::{
    AlbumOp, Author, Committed, Moment, Outcome, Precondition, Salvage, Target, Trail, Version,
    album, decide,
};
use crate::Refusal;
use crate::error::{Result, reply};
use crate::record::Key;

/// Takes a file whose folder has since become something else.
const FOLDER: &str = "Recovered";

/// The author of all but versions.
const DEVICE: &str = "recovery";

/// What a file or an album of the tail has become.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Salvaged {
    id: EntryId,
    version: Option<VersionId>,
    /// The last event here before its first version came.
    before: Seq,
}

struct Salvaging<'a> {
    state: &'a mut dyn kv::Write,
    moment: Moment,
    keys: Keys,
    owner: AccountId,
    salvage: &'a Salvage,
}

/// A load that has been taken in already is passed over.
pub(super) fn run(
    state: &mut dyn kv::Write,
    moment: Moment,
    head: Head,
    owner: AccountId,
    salvage: Salvage,
) -> Result<Committed> {
    let (keys, mut overlay) = (head.keys(), kv::Overlay::new(state));
    let taken = keys.salvage().get(&overlay)?.filter(|(end, _)| *end == salvage.end);
    if taken.map_or(Trail::Start, |(_, next)| next) == salvage.from {
        let mut salvaging =
            Salvaging { state: &mut overlay, moment, keys, owner, salvage: &salvage };
        salvage.items.iter().try_for_each(|item| salvaging.take(item))?;
        keys.salvage().put(&mut overlay, &(salvage.end, salvage.next))?;
        if salvage.next == Trail::End {
            kv::Write::retire(&mut overlay, keys.salvaged(salvage.end).into_bytes());
        }
    }
    overlay.into_changes().write_to(state);
    Ok(Committed { outcomes: Vec::new(), cursor: keys.head().require(state)?.cursor })
}

/// None if it was refused for good.
fn attempted<T>(result: Result<T>) -> Result<Option<T>> {
    match reply(result)? {
        Err(refusal) if matches!(refusal.code, Code::Busy | Code::ChunksMissing) => {
            Err(refusal.into())
        }
        outcome => Ok(outcome.ok()),
    }
}

impl Place {
    fn spot(&self) -> Result<Spot> {
        let path = self.names.iter().try_fold(Path::default(), |path, name| path.join(name));
        Ok(Spot { parent: Some(self.anchor), path: path.map_err(Refusal::from)? })
    }
}

impl Salvaging<'_> {
    fn head(&self) -> Result<Head> {
        Ok(self.keys.head().require(self.state)?)
    }

    fn known_as(&self, seq: Seq) -> Key<Salvaged> {
        self.keys.salvaged(self.salvage.end).and(seq.0.to_be_bytes())
    }

    /// One commit.
    fn commit(
        &mut self,
        device: &str,
        decide: impl Fn(&mut Transaction) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let (author, head) = (Author { account: self.owner, device: device.into() }, self.head()?);
        let decide = |transaction: &mut Transaction, ()| decide(transaction);
        let writer = (&author, None);
        let committed =
            transaction::run_with(self.state, self.moment, head, writer, vec![()], decide);
        Ok(committed?.outcomes.remove(0))
    }

    fn try_op(&mut self, op: impl Fn() -> Result<Op>) -> Result<()> {
        attempted(self.commit(DEVICE, |transaction| decide::op(transaction, op()?))).map(drop)
    }

    fn take(&mut self, item: &Item) -> Result<()> {
        match item {
            Item::Shift(pass, shift) => self.shift(*pass, shift),
            Item::Folder(place) => self.try_op(|| Ok(Op::Mkdir(place.spot()?))),
            &Item::Mount(ref place, namespace) => {
                self.try_op(|| Ok(Op::Mount { namespace, to: place.spot()?, beside: true }))
            }
            Item::Version { file, place, base, version, is_hidden } => {
                let salvaged = self.version((*file, *base), place, version)?;
                self.known_as(file.seq).put(self.state, &salvaged)?;
                if *is_hidden { self.hide(salvaged) } else { Ok(()) }
            }
            Item::Album(change) => self.album(change),
        }
    }

    fn version(
        &mut self,
        (file, base): (EntryId, Option<VersionId>),
        place: &Place,
        version: &Version,
    ) -> Result<Salvaged> {
        let known = self.known_as(file.seq).get(self.state)?;
        let before = known.map_or(self.head()?.cursor.seq, |known| known.before);
        let by_id = match known {
            Some(known) => Some((known.id, known.version)),
            None => (file.seq <= self.salvage.fork).then_some((file, base)),
        };
        let (anchor, name) =
            (EntryId::root(self.keys.0), Vec::from_iter(place.names.last().cloned()));
        let folder: Name = FOLDER.parse().expect("a valid name");
        let aside =
            [[vec![folder], name.clone()].concat(), name].map(|names| Place { anchor, names });
        let spots = [place].into_iter().chain(&aside).filter_map(|place| place.spot().ok());
        let targets = by_id.map(|(id, base)| (Target::Id(id), base)).into_iter();
        for (target, base) in targets.chain(spots.map(|spot| (Target::At(spot), None))) {
            let put = self.commit(&version.device, |transaction| {
                transaction.provenance = Some((version.committed_at, version.device.clone()));
                transaction.namer = Namer::Mirror;
                let put = Put {
                    target: target.clone(),
                    base,
                    on_conflict: OnConflict::Copy,
                    precondition: Precondition::default(),
                    content: version.content.clone(),
                    executable: Some(version.executable),
                    mtime: Some(version.mtime),
                };
                decide::op(transaction, Op::Put(put))
            });
            if let Some(Outcome { entry: id, version, .. }) = attempted(put)? {
                return Ok(Salvaged { id, version, before });
            }
        }
        Err(Refusal::new(Code::Conflict, format!("there is no place for {file}")).into())
    }

    /// Puts a file in the trash, with the folders that were made for it. One that was here already,
    /// with the same content, is somebody else's.
    fn hide(&mut self, Salvaged { id, version, before }: Salvaged) -> Result<()> {
        let mut next = version.is_some_and(|version| version.seq > before).then_some(id);
        while let Some(id) = next {
            let entry = self.keys.entry(id).require(self.state)?;
            if entry.holds().count > 0 {
                break;
            }
            self.try_op(|| Ok(Op::Delete { target: Target::Id(id), base: Base::ANY }))?;
            next = entry.link.map(|link| link.parent).filter(|parent| parent.seq > before);
        }
        Ok(())
    }

    /// What an id of the old home is here.
    fn renamed(&self, id: EntryId) -> Result<Option<EntryId>> {
        if id.namespace != self.keys.0 || id.seq <= self.salvage.fork {
            return Ok(Some(id));
        }
        Ok(self.known_as(id.seq).get(self.state)?.map(|known| known.id))
    }

    fn album(&mut self, change: &AlbumChange) -> Result<()> {
        let AlbumId { namespace, seq, era } = change.album_id;
        let here = self.renamed(EntryId { namespace, seq, era })?;
        let here = here.map(|EntryId { namespace, seq, era }| AlbumId { namespace, seq, era });
        let members = |ids: &[EntryId]| -> Result<BTreeSet<_>> {
            ids.iter().filter_map(|id| self.renamed(*id).transpose()).collect()
        };
        let (add, remove) = (members(&change.added)?, members(&change.removed)?);
        let op = match (here, change.name.clone()) {
            (None, Some(name)) => AlbumOp::Create(name),
            (Some(id), Some(name)) if change.added.is_empty() && change.removed.is_empty() => {
                AlbumOp::Rename(id, name)
            }
            (Some(id), Some(_)) => AlbumOp::Members { id, add, remove },
            // An album has no trash, and may have been added to here.
            (_, None) => return Ok(()),
        };
        let (author, head) = (Author { account: self.owner, device: DEVICE.into() }, self.head()?);
        attempted(album::run(self.state, self.moment, head, author, op))?;
        if let (None, Some(name)) = (here, &change.name)
            && let Some(made) = album::name_key(self.keys, name).get(self.state)?
        {
            let id = EntryId { namespace, seq: made.seq, era: made.era };
            let salvaged = Salvaged { id, version: None, before: head.cursor.seq };
            self.known_as(seq).put(self.state, &salvaged)?;
        }
        Ok(())
    }
}
