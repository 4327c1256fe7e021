//! Signed URLs. Each lets its bearer move one chunk one way, for a short while, on behalf of one
//! token; revoking the token ends it. Every node has the key, so any node honours any of them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use tidemark_protocol::{Chunk, Code, NamespaceId, Problem, Time, TokenId};
use tidemark_raft::codec;
use tidemark_storage::content::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Verb {
    Upload,
    Download,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) token: TokenId,
    pub(crate) namespace: NamespaceId,
    pub(crate) chunk: Chunk,
    pub(crate) verb: Verb,
    pub(crate) expires: Time,
}

impl Grant {
    /// The last step of the URL.
    pub(crate) fn sign(&self, key: &Key) -> String {
        let mut bytes = codec::encode(self).expect("a grant is small");
        bytes.extend(blake3::keyed_hash(key.as_bytes(), &bytes).as_bytes());
        URL_SAFE_NO_PAD.encode(bytes)
    }

    pub(crate) fn verify(text: &str, key: &Key, verb: Verb, now: Time) -> Result<Self, Problem> {
        let bytes = URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
        let grant = bytes
            .split_last_chunk::<32>()
            // A `blake3::Hash` compares in constant time.
            .filter(|(body, signature)| blake3::keyed_hash(key.as_bytes(), body) == **signature)
            .and_then(|(body, _)| codec::decode::<Self>(body).ok());
        match grant {
            None => {
                Err(Problem::new(Code::UrlInvalid, "this URL was altered, or is another server's"))
            }
            Some(grant) if grant.verb != verb => {
                Err(Problem::new(Code::UrlInvalid, "this URL was signed for another method"))
            }
            Some(grant) if grant.expires <= now => Err(Problem::new(
                Code::UrlExpired,
                "this URL has expired; ask for the upload session or the manifest again",
            )),
            Some(grant) => Ok(grant),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_is_good_only_as_it_was_signed() {
        let (key, now, expires) =
            (Key::from_bytes([1; 32]), Time::from_unix_ms(5), Time::from_unix_ms(6));
        let grant = Grant {
            token: TokenId(2),
            namespace: NamespaceId(3),
            chunk: Chunk::of(b"x"),
            verb: Verb::Upload,
            expires,
        };
        let text = grant.sign(&key);
        let verify = |text: &str, verb, now| {
            Grant::verify(text, &key, verb, now).map_err(|problem| problem.code)
        };

        assert_eq!(verify(&text, Verb::Upload, now), Ok(grant));
        assert_eq!(verify(&text, Verb::Upload, expires), Err(Code::UrlExpired));
        assert_eq!(verify(&text, Verb::Download, now), Err(Code::UrlInvalid));
        assert_eq!(
            verify(&grant.sign(&Key::from_bytes([2; 32])), Verb::Upload, now),
            Err(Code::UrlInvalid)
        );
        for at in 0..text.len() {
            let other = if &text[at..=at] == "x" { "y" } else { "x" };
            let altered = [&text[..at], other, &text[at + 1..]].concat();
            assert_eq!(verify(&altered, Verb::Upload, now), Err(Code::UrlInvalid));
            assert_eq!(verify(&text[..at], Verb::Upload, now), Err(Code::UrlInvalid));
        }
    }
}
