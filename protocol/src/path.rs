use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Name, NameError, limits};

/// Names joined by slashes, with none in front. The empty path is the folder that it starts from.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Path(String);

impl Path {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = Name> {
        self.0.split_terminator('/').map(Name::checked)
    }

    /// The parent and the last name, unless the path is empty.
    pub fn split_last(&self) -> Option<(Path, Name)> {
        let (parent, name) = self.0.rsplit_once('/').unwrap_or(("", &self.0));
        (!name.is_empty()).then(|| (Self(parent.to_owned()), Name::checked(name)))
    }

    pub fn join(&self, name: &Name) -> Result<Path, NameError> {
        match self.0.as_str() {
            "" => Ok(Self(name.to_string())),
            parent => format!("{parent}/{name}").try_into(),
        }
    }
}

impl TryFrom<String> for Path {
    type Error = NameError;

    fn try_from(text: String) -> Result<Self, NameError> {
        if text.len() > limits::PATH_BYTES {
            return Err(NameError::PathTooLong);
        }
        if !text.is_empty() {
            text.split('/').try_for_each(Name::check)?;
        }
        Ok(Self(text))
    }
}

impl FromStr for Path {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_leave_its_folder() {
        for (text, error) in [
            ("a/../b", NameError::Dots),
            ("./a", NameError::Dots),
            ("/a", NameError::Empty),
            ("a//b", NameError::Empty),
            ("a/", NameError::Empty),
            ("a\0b", NameError::Forbidden('\0')),
            (&"x".repeat(256), NameError::NameTooLong),
            (&"x/".repeat(2049), NameError::PathTooLong),
        ] {
            assert_eq!(text.parse::<Path>(), Err(error), "{text}");
        }
    }

    #[test]
    fn a_path_splits_and_joins() {
        let path: Path = "a/..b/語".parse().unwrap();
        let (parent, name) = path.split_last().unwrap();
        assert_eq!((parent.as_str(), name.as_str()), ("a/..b", "語"));
        assert_eq!(parent.join(&name), Ok(path));
        assert_eq!(Path::default().split_last(), None);
        assert_eq!(Path::default().names().count(), 0);
    }
}
