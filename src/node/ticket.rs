//! What a node needs to join, or a region to pair: where a member is, how to recognise it, and a secret to show it.

use std::time::Duration;

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, Problem};
use tidemark_raft::{AuthorityKey, codec};

const LONGEST_LIFE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// It has no `Debug` or `Display`, so it cannot slip into a log.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub(crate) address: String,
    pub(crate) authority: AuthorityKey,
    pub(crate) secret: [u8; 32],
}

/// Whom a ticket admits.
#[derive(Clone, Copy)]
pub(crate) enum Admits {
    Node,
    Region,
}

impl Admits {
    fn prefix(self) -> &'static str {
        match self {
            Self::Node => "tmj_",
            Self::Region => "tmr_",
        }
    }

    /// A ticket may have been wrapped on its way through a mail or a chat.
    pub(super) fn parse(self, text: &str) -> anyhow::Result<Ticket> {
        let text = text.trim_start_matches('\u{feff}').replace(char::is_whitespace, "");
        let bytes = text.strip_prefix(self.prefix()).and_then(|it| URL_SAFE_NO_PAD.decode(it).ok());
        let command = match self {
            Self::Node => "cluster",
            Self::Region => "region",
        };
        bytes.and_then(|bytes| codec::decode(&bytes).ok()).with_context(|| {
            format!("expected the whole of a ticket, as `tidemark {command} invite` prints it")
        })
    }
}

impl Ticket {
    pub(crate) fn check_life(lasts: Duration) -> Result<(), Problem> {
        if lasts.is_zero() || lasts > LONGEST_LIFE {
            return Err(Problem::new(Code::InvalidRequest, "a ticket lasts from 1s to 30d"));
        }
        Ok(())
    }

    pub(crate) fn reveal(&self, admits: Admits) -> String {
        let bytes = codec::encode(self).expect("a ticket is small");
        format!("{}{}", admits.prefix(), URL_SAFE_NO_PAD.encode(bytes))
    }
}

#[cfg(test)]
mod tests {
    use tidemark_raft::Authority;

    use super::Admits::{Node, Region};
    use super::*;

    #[test]
    fn a_ticket_survives_wrapping_and_a_cut_one_is_refused() {
        let authority = Authority::from_secret(&[1; 32]).key();
        let text = Ticket { address: "a:1".into(), authority, secret: [2; 32] }.reveal(Node);
        let wrapped = format!(" {}\r\n{}\n", &text[..40], &text[40..]);
        assert_eq!(Node.parse(&wrapped).unwrap().reveal(Node), text);
        assert!((0..text.len()).all(|cut| Node.parse(&text[..cut]).is_err()));
        assert!(Region.parse(&text).is_err());
    }

    #[test]
    fn fuzzed_tickets_are_refused_or_read_back_the_same() {
        let authority = Authority::from_secret(&[1; 32]).key();
        let ticket = Ticket { address: "node.example:17420".into(), authority, secret: [2; 32] };
        let originals = [codec::encode(&ticket).unwrap(), ticket.reveal(Node).into()];
        for bytes in tidemark_testbed::mutants(originals, 5000) {
            let encoded = format!("tmj_{}", URL_SAFE_NO_PAD.encode(&bytes));
            for text in [&encoded, &*String::from_utf8_lossy(&bytes)] {
                if let Ok(again) = Node.parse(text).map(|ticket| ticket.reveal(Node)) {
                    assert_eq!(Node.parse(&again).unwrap().reveal(Node), again);
                }
            }
        }
    }
}
