//! What a link's visitor holds: the secret in its URL, its password, or a pass in place of that.
//!
//! Secrets and passes are computed from the link's id under the cluster's signing key, so none is
//! stored. A rotation of the master key leaves that key as it is, and so changes no URL.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use parking_lot::Mutex;
use tidemark_protocol::{LinkId, Time, VersionId};
use tidemark_storage::content::Key;

use super::Source;

const PASS_LASTS: Duration = Duration::from_secs(12 * 60 * 60);

/// A full list starts again.
const REMEMBERED: usize = 100_000;

#[derive(Clone, Copy)]
enum Use {
    Secret = 0,
    Pass = 1,
    Mask = 2,
    Password = 3,
}

pub(crate) struct LinkKey {
    key: [u8; 32],
    /// The passwords that Argon2 has found right, by where they came from.
    proven: Mutex<HashMap<(LinkId, IpAddr), [u8; 32]>>,
}

impl LinkKey {
    pub(crate) fn new(signing: &Key) -> Self {
        let key = blake3::derive_key("tidemark links 1", signing.as_bytes());
        Self { key, proven: Mutex::default() }
    }

    /// The last step of the link's URL.
    pub(crate) fn secret(&self, id: LinkId) -> String {
        signed(id.to_bytes(), |_| self.tag(Use::Secret, id, &[]))
    }

    pub(crate) fn link_of(&self, secret: &str) -> Option<LinkId> {
        verified(secret, |id| self.tag(Use::Secret, LinkId::from_bytes(id), &[]))
            .map(LinkId::from_bytes)
    }

    pub(crate) fn pass(&self, id: LinkId, now: Time) -> String {
        signed((now + PASS_LASTS).unix_ms().to_be_bytes(), |end| self.tag(Use::Pass, id, &end))
    }

    pub(crate) fn honours(&self, id: LinkId, pass: &str, now: Time) -> bool {
        verified(pass, |end| self.tag(Use::Pass, id, &end))
            .is_some_and(|end| now.unix_ms() < i64::from_be_bytes(end))
    }

    /// Tells versions apart as their ids do, but names no namespace and counts no events.
    pub(crate) fn mask(&self, id: LinkId, version: VersionId) -> VersionId {
        VersionId::from_bytes(self.tag(Use::Mask, id, &version.to_bytes()))
    }

    pub(crate) fn remember(&self, id: LinkId, source: Source, password: &str) {
        let (tag, mut proven) =
            (self.tag(Use::Password, id, password.as_bytes()), self.proven.lock());
        if proven.len() >= REMEMBERED {
            proven.clear();
        }
        proven.insert((id, source.network()), tag);
    }

    /// A wrong password makes it forget the right one. Otherwise whoever shares an address with a
    /// visitor could guess here, at no cost and under no limit.
    pub(crate) fn recalls(&self, id: LinkId, source: Source, password: &str) -> bool {
        let (tag, key) = (self.tag(Use::Password, id, password.as_bytes()), (id, source.network()));
        let mut proven = self.proven.lock();
        // The tags are keyed, so the time that the comparison takes tells nothing of use.
        let is_known = proven.get(&key) == Some(&tag);
        if !is_known {
            proven.remove(&key);
        }
        is_known
    }

    fn tag<const N: usize>(&self, purpose: Use, id: LinkId, data: &[u8]) -> [u8; N] {
        let (mut hasher, mut tag) = (blake3::Hasher::new_keyed(&self.key), [0; N]);
        hasher.update(&[purpose as u8]).update(&id.to_bytes()).update(data);
        hasher.finalize_xof().fill(&mut tag);
        tag
    }
}

/// In hex, which no mail or chat program takes for the end of a URL.
fn signed(body: [u8; 8], tag: impl FnOnce([u8; 8]) -> [u8; 16]) -> String {
    hex::encode(body) + &hex::encode(tag(body))
}

fn verified(text: &str, tag: impl FnOnce([u8; 8]) -> [u8; 16]) -> Option<[u8; 8]> {
    let bytes = hex::decode(text).ok()?;
    let (&body, given) = bytes.split_first_chunk()?;
    verify_slices_are_equal(&tag(body), given).ok().map(|()| body)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: LinkId = LinkId(7);

    fn key(byte: u8) -> LinkKey {
        LinkKey::new(&Key::from_bytes([byte; 32]))
    }

    #[test]
    fn a_secret_is_pinned_and_is_good_only_as_it_was_made() {
        let secret = key(1).secret(ID);
        assert_eq!(secret, "000000000000000705ad2e75e2fa7d3e7e81b0ae3bcf1a9b");
        assert_eq!((key(1).link_of(&secret), key(2).link_of(&secret)), (Some(ID), None));
        for at in 0..secret.len() {
            let other = if &secret[at..=at] == "0" { "1" } else { "0" };
            assert_eq!(key(1).link_of(&[&secret[..at], other, &secret[at + 1..]].concat()), None);
            assert_eq!(key(1).link_of(&secret[..at]), None);
        }
    }

    #[test]
    fn a_pass_is_for_one_link_and_a_while() {
        let (key, now) = (key(1), Time::from_unix_ms(5));
        let pass = key.pass(ID, now);
        assert!(key.honours(ID, &pass, now));
        assert!(!key.honours(ID, &pass, now + PASS_LASTS));
        assert!(!key.honours(LinkId(8), &pass, now));
        assert!(!key.honours(ID, &key.secret(ID), Time::from_unix_ms(0)));
    }
}
