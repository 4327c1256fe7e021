//! The commands that change a copy's role, or bring it up to its home's. Each applies whole or not at
//! all, and can be repeated.
//!
//! ```text
//! follow    Greet, then Follow for each shipment. The home records them with Shipped.
//! copy      Begin, Stage for each patch, Seal, and Install until it is done.
//! handover  Leave at the home, Follow to its end, Take at the standby, Greet at the old home.
//! ```

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tidemark_protocol::Code;
use tidemark_raft::{Fault, kv};

use super::post::Copying;
use super::{Epoch, Mark, Position, Post, Role, Shipment, Standing, Subject, Write};
use crate::Clock;
use crate::error::{Error, Result, refuse};
use crate::namespace::Manifest;

/// By one command. A copy that needs no more replaces the state in one go.
const INSTALLED_PATCHES: u32 = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// The other region is the home under this epoch. No older command applies after it.
    Greet(Epoch),
    /// It does nothing unless the copy is where the shipment starts.
    Follow(Epoch, Box<Shipment>),
    Begin(Epoch, u64),
    Stage(u64, Vec<Write>),
    Seal(u64, (Bytes, Mark)),
    Install,
    Shipped(Epoch, Position),
    /// At a home, see [`Post::is_settled`].
    Settled(Epoch),
    Leave,
    /// The home of this epoch has left, at this position.
    Take(Epoch, Position),
}

/// A subject's own part in a step.
pub(crate) trait Ward {
    fn subject(&self) -> Subject;

    fn standing(&self) -> Standing;

    fn post(&mut self) -> &mut Post;

    fn append(&mut self, state: &mut dyn kv::Write, clock: &Clock, event: Bytes) -> Result<()>;

    /// Refuses unless the content is held, and keeps it from collection.
    fn require(&mut self, state: &mut dyn kv::Write, clock: &Clock, it: &Manifest) -> Result<()>;

    fn write(&mut self, state: &mut dyn kv::Write, clock: &Clock, write: Write) -> Result<()>;

    /// The last of a copy.
    fn adopt(&mut self, state: &mut dyn kv::Write, image: &[u8]) -> Result<()>;

    fn save(&self, state: &mut dyn kv::Write) -> Result<(), Fault>;
}

pub(crate) fn run(
    state: &mut dyn kv::Write,
    clock: &Clock,
    mut ward: impl Ward,
    step: Step,
) -> Result<Standing> {
    let mut overlay = kv::Overlay::new(state);
    let stepped = Stepping { state: &mut overlay, clock, ward: &mut ward }.run(step);
    // What the other region sends must never stop this one.
    if let Err(Error::Fault(fault @ (Fault::Inconsistent(_) | Fault::Codec(_)))) = stepped {
        return refuse(Code::CursorDiverged, format!("the copies do not agree: {fault}"));
    }
    stepped?;
    ward.save(&mut overlay)?;
    overlay.into_changes().write_to(state);
    Ok(ward.standing())
}

struct Stepping<'a, W> {
    state: &'a mut dyn kv::Write,
    clock: &'a Clock,
    ward: &'a mut W,
}

impl<W: Ward> Stepping<'_, W> {
    fn run(&mut self, step: Step) -> Result<()> {
        let (subject, Standing { post, position, .. }) =
            (self.ward.subject(), self.ward.standing());
        if !matches!(step, Step::Install) {
            post.check_whole(subject)?;
        }
        match step {
            Step::Greet(epoch) => self.yield_to(epoch)?,
            Step::Follow(epoch, shipment) => {
                self.yield_to(epoch)?;
                if shipment.from == position {
                    self.follow(*shipment)?;
                }
            }
            Step::Begin(epoch, id) => {
                self.yield_to(epoch)?;
                let fresh = Copying { id, staged: 0, installed: None };
                self.change(|post| post.copy = post.copy.filter(|it| it.id == id).or(Some(fresh)));
            }
            Step::Stage(id, patch) => {
                let copy = self.copy(id)?;
                for manifest in subject.manifests(&patch)? {
                    self.ward.require(self.state, self.clock, &manifest)?;
                }
                subject
                    .shelf()
                    .patches(id)
                    .and(copy.staged.to_be_bytes())
                    .put(self.state, &patch)?;
                self.change(|post| post.copy = Some(Copying { staged: copy.staged + 1, ..copy }));
            }
            Step::Seal(id, image) => {
                let copy = self.copy(id)?;
                subject.shelf().image(id).put(self.state, &image)?;
                self.install(copy)?;
            }
            Step::Install => {
                post.copy
                    .filter(|_| post.is_installing())
                    .map(|it| self.install(it))
                    .transpose()?;
            }
            Step::Shipped(epoch, shipped) if epoch == post.epoch && post.role != Role::Standby => {
                let own = self.ward.post();
                own.journal.forget(self.state, &subject.shelf(), shipped.notes.number)?;
                own.shipped = Some(shipped);
            }
            Step::Settled(epoch) if epoch == post.epoch && post.role != Role::Standby => {
                self.change(|post| post.is_settled = true);
            }
            Step::Leave if post.role == Role::Home => self.change(|post| post.role = Role::Leaving),
            Step::Take(epoch, left_at) if epoch >= post.epoch => {
                self.yield_to(epoch)?;
                if left_at != position {
                    return refuse(Code::Unavailable, format!("{subject} has not all arrived"));
                }
                self.change(|post| {
                    (post.epoch, post.role, post.copy) = (epoch.next(), Role::Home, None);
                    (post.shipped, post.is_settled) = (Some(position), true);
                });
            }
            Step::Shipped(..) | Step::Settled(_) | Step::Leave | Step::Take(..) => {}
        }
        Ok(())
    }

    fn change(&mut self, change: impl FnOnce(&mut Post)) {
        let (subject, mut new) = (self.ward.subject(), *self.ward.post());
        change(&mut new);
        self.ward.post().replace(self.state, subject, new);
    }

    /// Refuses unless the other region is the home under this epoch.
    fn yield_to(&mut self, epoch: Epoch) -> Result<()> {
        let (subject, post) = (self.ward.subject(), self.ward.post());
        if epoch.reign == post.epoch.reign && epoch > post.epoch {
            post.is_settled &= post.role != Role::Home;
            (post.epoch, post.role, post.shipped) = (epoch, Role::Standby, None);
        }
        if (post.epoch, post.role) != (epoch, Role::Standby) {
            let (own, role) = (post.epoch, post.role);
            let detail = format!("{subject} is {role:?} here under the epoch {own}, not {epoch}");
            return refuse(Code::Unavailable, detail);
        }
        Ok(())
    }

    fn follow(&mut self, Shipment { to, events, writes, .. }: Shipment) -> Result<()> {
        for event in events {
            self.ward.append(self.state, self.clock, event)?;
        }
        for write in writes {
            self.ward.write(self.state, self.clock, write)?;
        }
        self.arrive_at(to.notes);
        if self.ward.standing().position != to {
            return Err(Fault::Inconsistent("a shipment ends elsewhere".into()).into());
        }
        Ok(())
    }

    fn arrive_at(&mut self, notes: Mark) {
        self.change(|post| {
            (post.journal, post.copy) = (post.journal.restarted_at(notes), None);
            post.is_settled |= post.role == Role::Standby;
        });
    }

    fn copy(&mut self, id: u64) -> Result<Copying> {
        let copy = self.ward.post().copy.filter(|copy| copy.id == id);
        copy.map_or_else(|| refuse(Code::Cancelled, "that copy has been given up"), Ok)
    }

    fn install(&mut self, copy: Copying) -> Result<()> {
        let (shelf, first) = (self.ward.subject().shelf(), copy.installed.unwrap_or(0));
        let end = copy.staged.min(first + INSTALLED_PATCHES);
        for number in first..end {
            for write in shelf.patches(copy.id).and(number.to_be_bytes()).require(self.state)? {
                self.ward.write(self.state, self.clock, write)?;
            }
        }
        self.change(|post| post.copy = Some(Copying { installed: Some(end), ..copy }));
        if end == copy.staged {
            let (image, notes) = shelf.image(copy.id).require(self.state)?;
            self.ward.adopt(self.state, &image)?;
            self.arrive_at(notes);
        }
        Ok(())
    }
}
