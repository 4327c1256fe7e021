use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use icu_casemap::CaseMapperBorrowed;
use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};
use serde::{Deserialize, Serialize};

use crate::{Time, limits};

/// One step of a path, spelled as its author spelled it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(Box<str>);

crate::text::string_schema!(Name, "one step of a path");

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("a name is empty; a path has no leading, trailing or doubled slash")]
    Empty,
    #[error("\".\" and \"..\" cannot be names")]
    Dots,
    #[error("a name cannot contain {0:?}")]
    Forbidden(char),
    #[error("a name is longer than {} characters", limits::NAME_LENGTH)]
    NameTooLong,
    #[error("a path is longer than {} bytes", limits::PATH_BYTES)]
    PathTooLong,
}

/// Whether a namespace tells `a` from `A`. None tells two Unicode forms of one letter apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Case {
    #[default]
    Insensitive,
    Sensitive,
}

impl Case {
    /// What must be unique among a folder's children. This is a stored format.
    pub fn fold(self, name: &str) -> Cow<'_, str> {
        const NFC: ComposingNormalizerBorrowed = ComposingNormalizerBorrowed::new_nfc();
        const NFD: DecomposingNormalizerBorrowed = DecomposingNormalizerBorrowed::new_nfd();
        match self {
            Self::Sensitive => NFC.normalize(name),
            Self::Insensitive if !name.is_ascii() => {
                // Unicode's canonical caseless match: folding is only stable on decomposed text.
                let decomposed = NFD.normalize(name);
                let folded = CaseMapperBorrowed::new().fold_string(&decomposed);
                NFC.normalize(&folded).into_owned().into()
            }
            Self::Insensitive if name.bytes().any(|byte| byte.is_ascii_uppercase()) => {
                name.to_ascii_lowercase().into()
            }
            Self::Insensitive => name.into(),
        }
    }
}

impl Name {
    /// The most that Linux takes, which names of our own making must respect.
    const PORTABLE_BYTES: usize = 255;

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn check(text: &str) -> Result<(), NameError> {
        match text {
            "" => Err(NameError::Empty),
            "." | ".." => Err(NameError::Dots),
            _ if text.contains('/') => Err(NameError::Forbidden('/')),
            _ if text.contains('\0') => Err(NameError::Forbidden('\0')),
            _ if text.len() > limits::NAME_LENGTH
                && text.encode_utf16().count() > limits::NAME_LENGTH =>
            {
                Err(NameError::NameTooLong)
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn checked(text: &str) -> Self {
        Self(text.into())
    }

    /// `stem (DEVICE's conflicted copy DATE).ext`, with the date in UTC. A `number` above 1 follows
    /// the date.
    pub fn conflicted_copy(&self, device: &str, time: Time, number: u64) -> Self {
        let forbidden = |c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c);
        let device = device[..device.floor_char_boundary(64)].replace(forbidden, "_");
        let date = time.timestamp().strftime("%Y-%m-%d");
        let number = if number > 1 { format!(" {number}") } else { String::new() };
        self.marked(&format!(" ({device}'s conflicted copy {date}{number})"))
    }

    /// Puts `mark` before the extension, and trims the stem until every system can hold the name.
    ///
    /// # Panics
    /// If `mark` is over 200 bytes, or could not be part of a name.
    pub fn marked(&self, mark: &str) -> Self {
        const EXTENSION_BYTES: usize = 32;
        assert!(mark.len() <= 200, "a mark leaves room for a stem and an extension");
        let dot = self.0.rfind('.').filter(|&dot| dot > 0 && self.0.len() - dot <= EXTENSION_BYTES);
        let (stem, extension) = self.0.split_at(dot.unwrap_or(self.0.len()));
        let room = Self::PORTABLE_BYTES - mark.len() - extension.len();
        let marked = [&stem[..stem.floor_char_boundary(room)], mark, extension].concat();
        marked.try_into().expect("a mark is fit for a name")
    }
}

impl TryFrom<String> for Name {
    type Error = NameError;

    fn try_from(text: String) -> Result<Self, NameError> {
        Self::check(&text).map(|()| Self(text.into()))
    }
}

impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copy(name: &str, device: &str, number: u64) -> String {
        let time = "2026-03-04T23:00:00Z".parse().unwrap();
        name.parse::<Name>().unwrap().conflicted_copy(device, time, number).to_string()
    }

    #[test]
    fn twins_fold_together() {
        for (a, b) in [
            ("README", "readme"),
            ("Caf\u{e9}", "CAFE\u{301}"),
            ("Straße", "STRASSE"),
            ("ΟΔΟΣ", "οδος"),
        ] {
            assert_eq!(Case::Insensitive.fold(a), Case::Insensitive.fold(b));
            assert_ne!(Case::Sensitive.fold(a), Case::Sensitive.fold(b));
        }
        assert_eq!(Case::Sensitive.fold("cafe\u{301}"), "caf\u{e9}");
    }

    /// Every replica folds for itself, and the result is in stored keys. New Unicode tables that
    /// change this digest need a migration that all replicas make at one log entry.
    #[test]
    fn folding_is_pinned_for_every_character() {
        let mut digest = xxhash_rust::xxh3::Xxh3::new();
        let all: Vec<char> = ('\u{1}'..='\u{2ffff}').collect();
        for run in all.chunks(64) {
            digest.update(Case::Insensitive.fold(&String::from_iter(run)).as_bytes());
        }
        assert_eq!(digest.digest(), 7775851061077440219);
    }

    #[test]
    fn a_conflicted_copy_keeps_the_extension() {
        assert_eq!(copy("plan.txt", "laptop", 1), "plan (laptop's conflicted copy 2026-03-04).txt");
        assert_eq!(copy(".profile", "a/b", 2), ".profile (a_b's conflicted copy 2026-03-04 2)");
    }

    #[test]
    fn a_long_stem_is_trimmed_at_a_character() {
        let name = copy(&format!("{}.jpeg", "é".repeat(200)), &"機".repeat(64), u64::MAX);
        assert!((254..=255).contains(&name.len()), "{}", name.len());
        assert!(name.starts_with('é') && name.ends_with(").jpeg"));
    }
}
