//! What a node needs to join: where a member is, how to recognise it, and a secret to show it.

use std::str::FromStr;

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use tidemark_raft::{AuthorityKey, codec};

const PREFIX: &str = "tmj_";

/// It has no `Debug` or `Display`, so it cannot slip into a log.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::node) struct Ticket {
    pub(super) address: String,
    pub(super) authority: AuthorityKey,
    pub(super) secret: [u8; 32],
}

impl Ticket {
    pub(super) fn reveal(&self) -> String {
        let bytes = codec::encode(self).expect("a ticket is small");
        format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes))
    }
}

/// A ticket may have been wrapped on its way through a mail or a chat.
impl FromStr for Ticket {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let text = text.trim_start_matches('\u{feff}').replace(char::is_whitespace, "");
        let read = || codec::decode(&URL_SAFE_NO_PAD.decode(text.strip_prefix(PREFIX)?).ok()?).ok();
        read().context("expected the whole of a ticket, as `tidemark cluster invite` prints it")
    }
}

#[cfg(test)]
mod tests {
    use tidemark_raft::Authority;

    use super::*;

    #[test]
    fn a_ticket_survives_wrapping_and_a_cut_one_is_refused() {
        let authority = Authority::from_secret(&[1; 32]).key();
        let text = Ticket { address: "a:1".into(), authority, secret: [2; 32] }.reveal();
        let wrapped = format!(" {}\r\n{}\n", &text[..40], &text[40..]);
        assert_eq!(wrapped.parse::<Ticket>().unwrap().reveal(), text);
        assert!((0..text.len()).all(|cut| text[..cut].parse::<Ticket>().is_err()));
    }

    #[test]
    fn fuzzed_tickets_are_refused_or_read_back_the_same() {
        let authority = Authority::from_secret(&[1; 32]).key();
        let ticket = Ticket { address: "node.example:17420".into(), authority, secret: [2; 32] };
        let originals = [codec::encode(&ticket).unwrap(), ticket.reveal().into()];
        for bytes in tidemark_testbed::mutants(originals, 5000) {
            let encoded = format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(&bytes));
            for text in [&encoded, &*String::from_utf8_lossy(&bytes)] {
                if let Ok(again) = text.parse::<Ticket>().map(|ticket| ticket.reveal()) {
                    assert_eq!(again.parse::<Ticket>().unwrap().reveal(), again);
                }
            }
        }
    }
}
