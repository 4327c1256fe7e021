//! Read-only links, by id, by maker and by the namespace that they lead into. A link's secret is
//! derived from its id, and is not here.

use serde::{Deserialize, Serialize};
use tidemark_protocol::{AccountId, Code, EntryId, LinkId, NamespaceId, Time, limits};
use tidemark_raft::{Fault, kv};

use super::accounts::EXPIRY_GRACE;
use super::{Password, Reader};
use crate::error::{Result, refuse};
use crate::record::Key;
use crate::{Clock, Page, Paging};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub id: LinkId,
    pub maker: AccountId,
    pub entry: EntryId,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    pub password: Option<Password>,
}

impl Link {
    pub fn has_expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }

    fn indexes(&self) -> [Key<LinkId>; 2] {
        [by_maker(self.maker), by_namespace(self.entry.namespace)]
            .map(|index| index.and(self.created_at.unix_ms().to_be_bytes()).and(self.id.to_bytes()))
    }
}

fn record(id: LinkId) -> Key<Link> {
    Key::new(40).and(id.to_bytes())
}

/// Each with its expiry. Apply cannot scan an index, so it counts and removes links by this.
fn roll(maker: AccountId) -> Key<Vec<(LinkId, Option<Time>)>> {
    Key::new(41).and(maker.to_bytes())
}

fn by_maker(maker: AccountId) -> Key<LinkId> {
    Key::new(42).and(maker.to_bytes())
}

fn by_namespace(namespace: NamespaceId) -> Key<LinkId> {
    Key::new(43).and(namespace.to_bytes())
}

/// Also forgets the maker's links that have expired.
pub(super) fn add(state: &mut dyn kv::Write, clock: &Clock, link: &Link) -> Result<()> {
    if clock.is_steady(EXPIRY_GRACE) {
        remove(state, link.maker, |_, end| end.is_some_and(|end| end <= clock.now))?;
    }
    let mut links = roll(link.maker).get(state)?.unwrap_or_default();
    if links.len() >= limits::ACCOUNT_LINKS {
        let detail = format!("an account has at most {} links; revoke one", limits::ACCOUNT_LINKS);
        return refuse(Code::TooLarge, detail);
    }
    links.push((link.id, link.expires_at));
    roll(link.maker).put(state, &links)?;
    Ok(store(state, link)?)
}

pub(super) fn revoke(state: &mut dyn kv::Write, maker: AccountId, id: LinkId) -> Result<()> {
    match remove(state, maker, |other, _| other == id)? {
        0 => refuse(Code::NotFound, format!("there is no link {id}")),
        _ => Ok(()),
    }
}

/// A link that has been revoked meanwhile stays so.
pub(super) fn repoint(state: &mut dyn kv::Write, id: LinkId, entry: EntryId) -> Result<(), Fault> {
    let Some(link) = record(id).get(state)? else { return Ok(()) };
    erase(state, &link);
    store(state, &Link { entry, ..link })
}

/// Gives how many it chose.
pub(super) fn remove(
    state: &mut dyn kv::Write,
    maker: AccountId,
    choose: impl Fn(LinkId, Option<Time>) -> bool,
) -> Result<usize, Fault> {
    let links = roll(maker).get(state)?.unwrap_or_default();
    let (chosen, kept): (Vec<_>, Vec<_>) = links.into_iter().partition(|it| choose(it.0, it.1));
    for &(id, _) in &chosen {
        let link = record(id).require(state)?;
        erase(state, &link);
    }
    if kept.is_empty() {
        roll(maker).delete(state);
    } else if !chosen.is_empty() {
        roll(maker).put(state, &kept)?;
    }
    Ok(chosen.len())
}

fn store(state: &mut dyn kv::Write, link: &Link) -> Result<(), Fault> {
    link.indexes().into_iter().try_for_each(|key| key.put(state, &link.id))?;
    record(link.id).put(state, link)
}

fn erase(state: &mut dyn kv::Write, link: &Link) {
    link.indexes().into_iter().for_each(|key| key.delete(state));
    record(link.id).delete(state);
}

impl Reader<'_> {
    pub fn link(self, id: LinkId) -> Result<Option<Link>, Fault> {
        record(id).get(self.0)
    }

    /// Oldest first.
    pub fn links_of(self, maker: AccountId, paging: &Paging) -> Result<Page<Link>, Fault> {
        self.links(by_maker(maker), paging)
    }

    /// Oldest first.
    pub fn links_into(self, namespace: NamespaceId, paging: &Paging) -> Result<Page<Link>, Fault> {
        self.links(by_namespace(namespace), paging)
    }

    fn links(self, index: Key<LinkId>, paging: &Paging) -> Result<Page<Link>, Fault> {
        index.scan(self.0, &paging.from, paging.limit)?.try_map(|id| record(id).require(self.0))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tidemark_raft::codec;

    use super::*;

    fn link(id: u64, expires_at: Option<Time>) -> Link {
        let (maker, entry) = (AccountId(2), EntryId::root(NamespaceId(3)));
        let (created_at, password) = (Time::from_unix_ms(4), Some(Password("p".into())));
        Link { id: LinkId(id), maker, entry, created_at, expires_at, password }
    }

    #[test]
    fn the_record_is_pinned() {
        let bytes = codec::encode(&link(1, Some(Time::from_unix_ms(5)))).unwrap();
        assert_eq!(hex::encode(bytes), "01010203000000fc00127a000100fc80969800010170");
    }

    #[test]
    fn an_account_at_its_limit_gets_room_when_a_link_expires() {
        let (mut state, mut clock) = (kv::Memory::default(), Clock::default());
        let end = clock.now + Duration::from_secs(1);
        let others = (2..=limits::ACCOUNT_LINKS as u64).map(|id| (LinkId(id), None));
        roll(AccountId(2)).put(&mut state, &others.collect()).unwrap();
        add(&mut state, &clock, &link(0, Some(end))).unwrap();
        let refusal = add(&mut state, &clock, &link(1, None)).unwrap_err();
        assert_eq!(refusal.to_string(), "an account has at most 10000 links; revoke one");

        clock.now = end;
        add(&mut state, &clock, &link(1, None)).unwrap();
        let listed = Reader(&state).links_into(NamespaceId(3), &Paging::first(9)).unwrap();
        assert_eq!(Vec::from_iter(listed.records.iter().map(|link| link.id)), [LinkId(1)]);
    }
}
