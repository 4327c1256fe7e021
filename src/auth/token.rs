use tidemark_protocol::{Hash, TokenId};

const PREFIX: &str = "tm_";

/// A token as its holder has it: its id, and 256 random bits. It has no `Debug` or `Display`, so it
/// cannot slip into a log.
pub(crate) struct Secret([u8; 40]);

impl Secret {
    pub(crate) fn random() -> Self {
        Self(rand::random())
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut bytes = [0; 40];
        hex::decode_to_slice(text.strip_prefix(PREFIX)?, &mut bytes).ok()?;
        Some(Self(bytes))
    }

    pub(crate) fn id(&self) -> TokenId {
        TokenId::from_bytes(std::array::from_fn(|i| self.0[i]))
    }

    /// All that the server keeps.
    pub(crate) fn hash(&self) -> Hash {
        Hash::of(&self.0)
    }

    pub(crate) fn reveal(&self) -> String {
        format!("{PREFIX}{}", hex::encode(self.0))
    }
}
