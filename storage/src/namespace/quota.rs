//! A namespace's share of its owner's quota.
//!
//! An owner's namespaces may lie in different shards, so no commit can see their total. Instead the
//! quota is dealt out: each namespace may grow to its share, and the shares add up to no more than the
//! quota. One that runs short has them dealt again, in a new round: all are first held at their sizes,
//! and then get the room that is left. A later round wins, so two dealers cannot give room twice.

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, Problem};
use tidemark_raft::{Fault, kv};

use super::log::Head;
use super::tree::Tree;
use super::{Outcome, Reader, Target};
use crate::control::QuotaRound;
use crate::error::{Result, refuse, reply};
use crate::{Claim, Refusal};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub round: QuotaRound,
    /// The size up to which the namespace may grow.
    pub bytes: u64,
}

/// By how many bytes a namespace may still grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Room(pub u64);

/// Gives the namespace's size.
pub(super) fn allow(state: &mut dyn kv::Write, head: Head, share: Share) -> Result<u64> {
    if share.round < head.share.round {
        return refuse(Code::Conflict, "the quota has been dealt out again since");
    }
    Head { share, ..head }.save(state)?;
    Ok(head.tree(state).root()?.size())
}

/// The most that a put at `target` can free.
pub(super) fn replaceable(tree: Tree, target: &Target) -> Result<u64, Fault> {
    let file = reply(tree.find(target))?.ok().filter(|found| !found.entry.is_folder());
    Ok(file.map_or(0, |found| found.entry.size()))
}

impl Room {
    /// A share from before `round` counts for nothing: the quota may have been lowered since.
    pub(super) fn of(head: &Head, state: &dyn kv::Read, round: QuotaRound) -> Result<Self, Fault> {
        let share = if head.share.round >= round { head.share.bytes } else { 0 };
        Ok(Self(share.saturating_sub(head.tree(state).root()?.size())))
    }

    pub fn check(self, what: &str, growth_bytes: u64) -> Result<(), Refusal> {
        if growth_bytes <= self.0 {
            return Ok(());
        }
        let Problem { code, detail, .. } = Problem::over_quota(what, growth_bytes, self.0);
        Err(Refusal::new(code, detail))
    }

    /// The ops without which a commit would fit. What any op frees is room for all of them.
    pub(super) fn misfits(self, growths: &[i128], outcomes: &[Outcome]) -> Vec<(usize, Refusal)> {
        let bytes = |growth: i128| u64::try_from(growth.max(0)).unwrap_or(u64::MAX);
        let freed = growths.iter().map(|growth| bytes(-growth));
        let mut room = Self(freed.fold(self.0, u64::saturating_add));
        let mut misfits = Vec::new();
        for (index, (&growth, outcome)) in growths.iter().zip(outcomes).enumerate() {
            match room.0.checked_sub(bytes(growth)) {
                Some(left) => room.0 = left,
                None => {
                    let refusal = room.check(&format!("{:?}", outcome.path), bytes(growth)).err();
                    misfits.extend(refusal.map(|refusal| (index, refusal)));
                }
            }
        }
        misfits
    }
}

impl Reader<'_> {
    pub fn room(&self, round: QuotaRound) -> Result<(Share, Room)> {
        Ok((self.head.share, Room::of(&self.head, self.state, round)?))
    }

    /// How large a file at `target` can be without needing room. There is no limit if `key` has been
    /// used, since a retry takes no room at all.
    pub fn replaceable(&self, target: &Target, key: Option<Claim>) -> Result<u64> {
        match key {
            Some(key) if key.is_used(self.state, &self.clock()?)? => Ok(u64::MAX),
            _ => Ok(replaceable(self.tree(), target)?),
        }
    }
}
