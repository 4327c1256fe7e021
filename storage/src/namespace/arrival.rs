//! The destination's side of a job, and the record of how far the job is.
//!
//! A load and the record change in one command, which counts only at the step that it was read for.
//! So a job goes on from any node after any failure, and no load is taken in twice.

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::OnConflict;
use tidemark_protocol::{Case, Code, EntryId, JobId, Name, Path, Seq, VersionId};
use tidemark_raft::kv;

use super::action::{Base, Op, Put, Spot};
use super::chunks::{self, Namer};
use super::export::{Bookmark, Item, Load, Tally};
use super::keys::job_in;
use super::log::Head;
use super::transaction::{self, Transaction};
use super::tree::Tree;
use super::{
    Author, Done, HoldId, Manifest, Moment, Outcome, Placement, Precondition, Reader, Target,
    cycle, dav, decide, verdict,
};
use crate::Refusal;
use crate::control::QuotaRound;
use crate::error::{Result, refuse, reply};

/// Names that clash count up to here. Later ones take their event's seq, so that the search for a free
/// name stays short.
const NUMBERED_CLASHES: u64 = 9;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Arrive {
    /// These chunks are durable. They are kept from collection until the job is closed.
    Stock(Vec<Placement>),
    Take {
        step: u64,
        load: Box<Load>,
        to: Box<Destination>,
    },
    /// The first one stands. A copy that is not whole goes to the trash, unless others have changed it.
    Close {
        is_whole: bool,
        author: Author,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Destination {
    pub path: Path,
    /// With `Fail` the path must be free.
    pub on_conflict: OnConflict,
    pub source_case: Case,
    pub author: Author,
    pub quota: Option<QuotaRound>,
}

/// The source is walked once for each of the first two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    #[default]
    Content,
    Entries,
    Whole,
    Closed {
        is_whole: bool,
    },
}

impl Stage {
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Whole | Self::Closed { is_whole: true })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Arrival {
    pub stage: Stage,
    pub step: u64,
    pub bookmark: Bookmark,
    /// In this stage.
    pub done: Tally,
    pub total: Tally,
    /// Since the last load, so that progress shows within a large one.
    pub stocked_bytes: u64,
    /// The old and new ids of the last load.
    pub forwards: Vec<(EntryId, EntryId)>,
    pub top: Option<EntryId>,
    /// What was made last at each depth.
    trail: Vec<EntryId>,
    last_version: Option<VersionId>,
    /// The top's last change, as long as all of it is this job's work.
    own_through: Option<Seq>,
}

pub(super) fn run(
    state: &mut dyn kv::Write,
    moment: Moment,
    mut head: Head,
    job: JobId,
    step: Arrive,
) -> Result<Done> {
    let (keys, now, hold) = (head.keys(), moment.clock.now, HoldId(job.0));
    let mut overlay = kv::Overlay::new(state);
    let known = keys.arrival(job).get(&overlay)?;
    if known.is_none() {
        cycle::pin(&mut overlay, keys, now, hold)?;
    }
    let (mut arrival, mut done) = (known.unwrap_or_default(), Done::Nothing);
    match (step, arrival.stage) {
        (_, Stage::Closed { .. }) => {}
        (Arrive::Stock(placements), _) => {
            chunks::register(&mut overlay, &mut head, now, &placements)?;
            // They must not use up the room that members have for uncommitted uploads.
            let stocked = Manifest::Short(placements.iter().map(|it| it.chunk).collect());
            chunks::name(&mut overlay, &mut head, (Namer::Version, now), &stocked)?;
            head.save(&mut overlay)?;
            arrival.stocked_bytes += stocked.size();
        }
        (Arrive::Take { step, load, to }, Stage::Content | Stage::Entries)
            if step == arrival.step =>
        {
            done = arrival.take(&mut overlay, moment, head, *load, &to)?;
        }
        (Arrive::Take { .. }, _) => {}
        (Arrive::Close { is_whole, author }, _) => {
            if !is_whole {
                done = arrival.discard(&mut overlay, moment, head, &author)?;
            }
            cycle::release(&mut overlay, keys, hold)?;
            let Arrival { done, total, top, .. } = arrival;
            arrival = Arrival {
                stage: Stage::Closed { is_whole },
                done,
                total,
                top,
                ..Arrival::default()
            };
        }
    }
    keys.arrival(job).put(&mut overlay, &arrival)?;
    overlay.into_changes().write_to(state);
    Ok(done)
}

impl Arrival {
    fn take(
        &mut self,
        state: &mut dyn kv::Write,
        moment: Moment,
        head: Head,
        Load { items, next, done, total }: Load,
        to: &Destination,
    ) -> Result<Done> {
        let (mut reply, is_last) = (Done::Nothing, next.is_none());
        (self.bookmark, self.done, self.total) = (next.unwrap_or_default(), done, total);
        (self.step, self.stocked_bytes) = (self.step + 1, 0);
        if self.stage == Stage::Entries {
            reply = self.commit(state, moment, head, items, to)?;
        }
        match (self.stage, &reply) {
            _ if !is_last => {}
            (Stage::Content, _) => (self.stage, self.done) = (Stage::Entries, Tally::default()),
            (_, Done::Committed(committed)) if self.top.is_some_and(EntryId::is_root) => {
                head.keys().origin().put(state, &(committed.cursor.seq, moment.clock.now))?;
                self.stage = Stage::Whole;
            }
            _ => self.stage = Stage::Whole,
        }
        Ok(reply)
    }

    fn commit(
        &mut self,
        state: &mut dyn kv::Write,
        moment: Moment,
        head: Head,
        items: Vec<Item>,
        to: &Destination,
    ) -> Result<Done> {
        let is_own = match self.top {
            None => true,
            Some(top) => match reply(head.tree(state).find(&Target::Id(top)))? {
                Ok(found) => self.own_through == Some(found.entry.change_seq),
                Err(_) => {
                    return refuse(Code::Conflict, "the copy was deleted before it was whole");
                }
            },
        };
        let is_first = self.top.is_none();
        self.forwards.clear();
        for (version, verdict) in
            items.iter().filter_map(|it| it.version.as_ref().zip(it.verdict.as_ref()))
        {
            verdict::keep(state, head.keys(), version, verdict)?;
        }
        let place = |transaction: &mut Transaction, item| self.place(transaction, item, to);
        let committed =
            transaction::run_with(state, moment, head, (&to.author, to.quota), items, place)?;
        let top = self.top.filter(|top| is_own && (!is_first || top.seq > head.cursor.seq));
        let top = top.map(|top| head.keys().entry(top).require(state)).transpose()?;
        self.own_through = top.map(|top| top.change_seq);
        Ok(Done::Committed(committed))
    }

    fn place(
        &mut self,
        transaction: &mut Transaction,
        item: Item,
        to: &Destination,
    ) -> Result<Outcome> {
        let Item { source, depth, name, version, continues, properties, .. } = item;
        // A failure before this one has doomed the commit, and may have left the trail short.
        let Some(trail) = self.trail.get(..depth + usize::from(continues)) else {
            return transaction.nothing();
        };
        let spot = match trail.last().zip(name) {
            Some((&parent, name)) => {
                let name = if continues { name } else { to.name_in(transaction, parent, name)? };
                let path = Path::default().join(&name).map_err(Refusal::from)?;
                Spot { parent: Some(parent), path }
            }
            None => Spot { parent: None, path: to.path.clone() },
        };
        if self.top.is_none() {
            to.check(transaction.tree())?;
        }
        transaction.provenance = version.as_ref().map(|it| (it.committed_at, it.device.clone()));
        let op = match version {
            None => Op::Mkdir(spot),
            Some(version) => Op::Put(Put {
                target: if continues { Target::Id(trail[depth]) } else { Target::At(spot) },
                base: self.last_version.filter(|_| continues),
                on_conflict: match to.on_conflict {
                    OnConflict::Replace => OnConflict::Replace,
                    _ => OnConflict::Copy,
                },
                precondition: Precondition::default(),
                content: version.content,
                executable: Some(version.executable),
                mtime: Some(version.mtime),
            }),
        };
        self.trail.truncate(depth);
        let outcome = decide::op(transaction, op)?;
        if !properties.is_empty() {
            dav::property::set(transaction.state(), outcome.entry, properties)?;
        }
        self.trail.push(outcome.entry);
        self.last_version = outcome.version;
        self.top.get_or_insert(outcome.entry);
        self.forwards.pop_if(|(from, _)| *from == source);
        self.forwards.push((source, outcome.entry));
        Ok(outcome)
    }

    fn discard(
        &self,
        state: &mut dyn kv::Write,
        moment: Moment,
        head: Head,
        author: &Author,
    ) -> Result<Done> {
        let Some((top, seq)) = self.top.zip(self.own_through) else { return Ok(Done::Nothing) };
        let delete =
            Op::Delete { target: Target::Id(top), base: Base { version: None, seq: Some(seq) } };
        let deleted = reply(transaction::run(state, moment, head, (author, None), vec![delete]))?;
        Ok(deleted.map_or(Done::Nothing, Done::Committed))
    }
}

impl Destination {
    /// Keeps an entry from becoming one with another that has its name here: its twin from a source
    /// that tells case apart, or one that someone has put in a folder that was to be new.
    fn name_in(&self, transaction: &Transaction, parent: EntryId, wanted: Name) -> Result<Name> {
        let merges = self.on_conflict != OnConflict::Fail;
        if merges && self.source_case == Case::Insensitive {
            return Ok(wanted);
        }
        let beyond = transaction.next_seq().0.max(NUMBERED_CLASHES + 1);
        let (mut name, mut numbers) = (wanted.clone(), (1..=NUMBERED_CLASHES).chain(beyond..));
        let spelling = |name: &Name| Case::Sensitive.fold(name.as_str()).into_owned();
        while let Some(holder) = transaction.tree().child(parent, &name)?.and_then(|it| it.link)
            && !(merges && spelling(&holder.name) == spelling(&name))
        {
            name = match numbers.next().expect("the numbers have no end") {
                1 => wanted.marked(" (name clash)"),
                number => wanted.marked(&format!(" (name clash {number})")),
            };
        }
        Ok(name)
    }

    fn check(&self, tree: Tree) -> Result<()> {
        let route = tree.route_at(&Spot { parent: None, path: self.path.clone() })?;
        route.check_within()?;
        if route.occupant().is_some() && self.on_conflict == OnConflict::Fail {
            return refuse(Code::AlreadyExists, format!("{:?} already exists", self.path));
        }
        if !route.rest.is_empty() && !route.reached.entry.is_folder() {
            return refuse(Code::NotAFolder, format!("{:?} is not a folder", route.reached.path));
        }
        Ok(())
    }
}

impl Reader<'_> {
    pub fn arrival(&self, job: JobId) -> Result<Arrival> {
        Ok(self.keys().arrival(job).get(self.state)?.unwrap_or_default())
    }

    /// The jobs that have yet to close here. Each holds collection up.
    pub fn open_arrivals(&self) -> Result<Vec<(JobId, Stage)>> {
        let mut open = Vec::new();
        for pair in self.keys().arrivals().each(self.state, &[]) {
            let (suffix, Arrival { stage, .. }) = pair?;
            if !matches!(stage, Stage::Closed { .. }) {
                open.push((job_in(&suffix)?, stage));
            }
        }
        Ok(open)
    }

    /// Refuses as the first load of entries would.
    pub fn check_destination(&self, to: &Destination) -> Result<()> {
        to.check(self.tree())
    }
}
