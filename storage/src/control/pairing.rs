//! What a region knows of the other, of their witness, and of the reign. Each has its own record.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, Hash, Time};
use tidemark_raft::{Fault, NodeId, kv};

use super::Reader;
use crate::content::ClusterId;
use crate::error::{Result, refuse};
use crate::record::Key;
use crate::region::Reign;

pub(super) const TABLE: u8 = 60;

/// A backup saves the shards after the control state, so they may be of a later reign than it.
const REIGNS_SKIPPED: u32 = 100;

/// What both regions of a pair agree on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terms {
    pub id: u64,
    /// This region's, and the other's.
    pub names: [String; 2],
    /// Its URL and keys, sealed under the wrapping key.
    pub witness: Bytes,
    pub lease: Duration,
}

/// How to reach one node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outpost {
    /// For the other region.
    pub address: String,
    /// For clients, with the certificate that the node made if it shows one.
    pub url: String,
    pub fingerprint: Option<String>,
}

/// The other region's word on what this one lacked.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Heard {
    /// By this region's clock.
    pub at: Time,
    pub behind: Duration,
    pub bytes: u64,
    pub namespaces: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pairing {
    pub terms: Terms,
    pub own: ClusterId,
    pub peer: ClusterId,
    pub peer_outposts: Vec<Outpost>,
    pub heard: Option<Heard>,
    /// While it stands, this region grants the other no lease. Its number tells attempts apart.
    pub fence: Option<u64>,
    /// Whether the other region may be home to anything, though the reign is this one's.
    pub has_given: bool,
    /// This region has lost commands, and may have forgotten a handover. It asks for no lease.
    pub is_in_doubt: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invitation {
    pub terms: Terms,
    pub ticket: Hash,
    pub expires_at: Time,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Accord {
    pub reign: Reign,
    pub invitation: Option<Invitation>,
    pub pairing: Option<Pairing>,
    /// Of this region's nodes.
    pub outposts: BTreeMap<NodeId, Outpost>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Amendment {
    Invite {
        terms: Terms,
        ticket: Hash,
        lasts: Duration,
    },
    /// On the strength of the invitation with this ticket, or at the new region with none.
    Pair {
        terms: Terms,
        ticket: Option<Hash>,
        ids: [ClusterId; 2],
        reign: u32,
    },
    Describe(NodeId, Outpost),
    Hear(Vec<Outpost>, Option<Heard>),
    Give,
    Doubt,
    /// Unless one stands, or the reign is no longer this.
    Fence {
        reign: u32,
        attempt: u64,
    },
    Lift {
        attempt: u64,
    },
    /// The next reign is this region's, if that fence has stood all the while.
    Crown {
        attempt: u64,
        stays_paired: bool,
    },
    /// The other region has claimed this reign.
    Yield(u32),
}

fn key() -> Key<Accord> {
    Key::new(TABLE).and(b"a")
}

pub(super) fn read(state: &dyn kv::Read) -> Result<Accord, Fault> {
    Ok(key().get(state)?.unwrap_or_default())
}

pub(super) fn amend(state: &mut dyn kv::Write, now: Time, amendment: Amendment) -> Result<()> {
    let mut accord = read(state)?;
    match amendment {
        Amendment::Invite { terms, ticket, lasts } => {
            accord.check_unpaired()?;
            accord.invitation = Some(Invitation { terms, ticket, expires_at: now + lasts });
        }
        Amendment::Pair { terms, ticket, ids: [own, peer], reign } => {
            ticket.map(|ticket| accord.invited(ticket, peer, now)).transpose()?;
            if accord.pairing.is_none() {
                accord.reign = Reign { number: reign, is_ours: ticket.is_some(), is_paired: true };
                let (peer_outposts, heard, fence, has_given, is_in_doubt) = Default::default();
                accord.pairing = Some(Pairing {
                    terms,
                    own,
                    peer,
                    peer_outposts,
                    heard,
                    fence,
                    has_given,
                    is_in_doubt,
                });
            }
        }
        Amendment::Describe(node, outpost) => {
            let nodes = super::records::keys::topology().get(state)?.unwrap_or_default().nodes;
            accord.outposts.retain(|other, _| nodes.contains_key(other));
            accord.outposts.insert(node, outpost);
        }
        other => accord.amend_pair(other)?,
    }
    Ok(key().put(state, &accord)?)
}

/// A cluster that is restored from a backup is home to all of it, and has no pair.
pub(super) fn restored(state: &mut dyn kv::Write) -> Result<(), Fault> {
    match read(state)?.reign.number {
        0 => key().put(state, &Accord::default()),
        number => key().put(state, &Accord::alone(number + REIGNS_SKIPPED)),
    }
}

impl Accord {
    fn alone(number: u32) -> Self {
        Self { reign: Reign { number, is_ours: true, is_paired: false }, ..Self::default() }
    }

    /// Those of the pair, or of the one that is to be.
    pub fn terms(&self) -> Option<&Terms> {
        let invited = self.invitation.as_ref().map(|invitation| &invitation.terms);
        self.pairing.as_ref().map(|pairing| &pairing.terms).or(invited)
    }

    pub fn paired(&self) -> Result<&Pairing> {
        let detail = "this cluster has no second region; see `tidemark region invite --help`";
        self.pairing.as_ref().map_or_else(|| refuse(Code::Conflict, detail), Ok)
    }

    pub fn check_unpaired(&self) -> Result<()> {
        let detail = "this region has a pair; to replace it, run `tidemark region unpair` first";
        if self.pairing.is_some() { refuse(Code::Conflict, detail) } else { Ok(()) }
    }

    /// The region that has used a ticket may show it again, in case it stopped halfway.
    pub fn invited(&self, ticket: Hash, peer: ClusterId, now: Time) -> Result<&Terms> {
        let is_open = self.pairing.as_ref().is_none_or(|pairing| pairing.peer == peer);
        match &self.invitation {
            Some(it) if it.ticket == ticket && now < it.expires_at && is_open => Ok(&it.terms),
            _ => {
                let detail = "that ticket has expired or been used; run `tidemark region invite`";
                refuse(Code::Forbidden, detail)
            }
        }
    }

    fn amend_pair(&mut self, amendment: Amendment) -> Result<()> {
        let (mut pairing, number) = (self.paired()?.clone(), self.reign.number);
        let mut begin = |pairing: &mut Pairing, number, is_ours| {
            self.reign = Reign { number, is_ours, is_paired: true };
            (pairing.fence, pairing.has_given, pairing.is_in_doubt) = (None, false, false);
            pairing.heard = None;
        };
        match amendment {
            Amendment::Hear(outposts, heard) => {
                if !outposts.is_empty() {
                    pairing.peer_outposts = outposts;
                }
                pairing.heard = heard.or(pairing.heard);
            }
            Amendment::Give => pairing.has_given = true,
            Amendment::Doubt => pairing.is_in_doubt = true,
            Amendment::Fence { reign, attempt } if reign == number => {
                pairing.fence.get_or_insert(attempt);
            }
            Amendment::Lift { attempt } => _ = pairing.fence.take_if(|fence| *fence == attempt),
            Amendment::Crown { attempt, stays_paired } if pairing.fence == Some(attempt) => {
                if !stays_paired {
                    *self = Self::alone(number + 1);
                    return Ok(());
                }
                begin(&mut pairing, number + 1, true);
            }
            Amendment::Yield(claimed) if claimed > number => begin(&mut pairing, claimed, false),
            _ => {}
        }
        self.pairing = Some(pairing);
        Ok(())
    }
}

impl Reader<'_> {
    pub fn accord(self) -> Result<Accord, Fault> {
        read(self.0)
    }
}
