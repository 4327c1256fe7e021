use serde::{Deserialize, Serialize};
use tidemark_protocol::{AccountId, Hash, TokenId, wire};

const PREFIX: &str = "tm_";

/// A token as its holder has it: its id, and 256 random bits. It has no `Debug` or `Display`, so it
/// cannot slip into a log.
pub(crate) struct Secret([u8; 40]);

/// All that the server keeps of a token.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Digest {
    pub(crate) id: TokenId,
    pub(crate) hash: Hash,
}

impl Secret {
    pub(crate) fn random() -> Self {
        Self(rand::random())
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut bytes = [0; 40];
        hex::decode_to_slice(text.strip_prefix(PREFIX)?, &mut bytes).ok()?;
        Some(Self(bytes))
    }

    pub(crate) fn digest(&self) -> Digest {
        let id = TokenId::from_bytes(std::array::from_fn(|i| self.0[i]));
        Digest { id, hash: Hash::of(&self.0) }
    }

    pub(crate) fn credential(&self, account_id: AccountId) -> wire::Credential {
        wire::Credential { account_id, token_id: self.digest().id, token: self.reveal() }
    }

    pub(crate) fn reveal(&self) -> String {
        format!("{PREFIX}{}", hex::encode(self.0))
    }
}
