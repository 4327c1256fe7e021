//! An id and an expiry under the cluster's signing key: what a browser's cookie and the first-run
//! link hold. Neither is stored, and any node honours them.

use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use tidemark_protocol::Time;
use tidemark_storage::content::Key;

#[derive(Clone, Copy)]
pub(crate) enum Stamp {
    /// Names a token. It is not that token's secret, which nobody is given.
    Session,
    /// Names the account whose first password it sets.
    Setup,
}

impl Stamp {
    pub(crate) fn lasts(self) -> Duration {
        Duration::from_hours(match self {
            Self::Session => 30 * 24,
            Self::Setup => 1,
        })
    }

    pub(crate) fn make(self, signing: &Key, id: [u8; 8], now: Time) -> String {
        let body = [id, (now + self.lasts()).unix_ms().to_be_bytes()].concat();
        hex::encode(&body) + &hex::encode(self.tag(signing, &body))
    }

    /// The id, if the text is as it was made and its time is not up.
    pub(crate) fn read(self, signing: &Key, text: &str, now: Time) -> Option<[u8; 8]> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text, &mut bytes).ok()?;
        let (body, tag) = bytes.split_at(16);
        verify_slices_are_equal(&self.tag(signing, body), tag).ok()?;
        (now.unix_ms() < i64::from_be_bytes(*body.last_chunk()?)).then_some(*body.first_chunk()?)
    }

    fn tag(self, signing: &Key, body: &[u8]) -> [u8; 16] {
        let context = match self {
            Self::Session => "tidemark browser sessions 1",
            Self::Setup => "tidemark first run 1",
        };
        let hash = blake3::keyed_hash(&blake3::derive_key(context, signing.as_bytes()), body);
        std::array::from_fn(|at| hash.as_bytes()[at])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_is_good_for_one_use_one_key_and_a_while() {
        let ([key, other], now) =
            ([1, 2].map(|it| Key::from_bytes([it; 32])), Time::from_unix_ms(5));
        let text = Stamp::Setup.make(&key, [7; 8], now);
        assert_eq!(Stamp::Setup.read(&key, &text, now), Some([7; 8]));
        assert_eq!(Stamp::Setup.read(&key, &text, now + Stamp::Setup.lasts()), None);
        assert_eq!(Stamp::Setup.read(&other, &text, now), None);
        assert_eq!(Stamp::Session.read(&key, &text, now), None);
        for at in 0..text.len() {
            let digit = if &text[at..=at] == "0" { "1" } else { "0" };
            let altered = [&text[..at], digit, &text[at + 1..]].concat();
            assert_eq!(Stamp::Setup.read(&key, &altered, now), None);
        }
    }
}
