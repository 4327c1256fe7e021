//! Values that are text to people and JSON, and compact everywhere else.

/// Text that is not the id, hash, cursor or time that was expected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {expected}")]
pub struct ParseError {
    pub(crate) expected: &'static str,
}

/// Derives `Debug`, serde and the OpenAPI schema from a type's `Display` and `FromStr`. Binary
/// formats get `$compact`, through the type's `to_compact` and `from_compact`.
macro_rules! textual {
    ($type:ident, $compact:ty, $description:expr) => {
        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    serializer.collect_str(self)
                } else {
                    self.to_compact().serialize(serializer)
                }
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    deserializer.deserialize_str($crate::text::Parser(std::marker::PhantomData))
                } else {
                    <$compact>::deserialize(deserializer).map(Self::from_compact)
                }
            }
        }

        $crate::text::string_schema!($type, $description);
    };
}

macro_rules! string_schema {
    ($type:ident, $description:expr) => {
        #[cfg(feature = "openapi")]
        impl utoipa::PartialSchema for $type {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                utoipa::openapi::ObjectBuilder::new()
                    .schema_type(utoipa::openapi::Type::String)
                    .description(Some($description))
                    .into()
            }
        }

        #[cfg(feature = "openapi")]
        impl utoipa::ToSchema for $type {}
    };
}

pub(crate) use {string_schema, textual};

/// Parses a string in place, where `String::deserialize` would allocate.
pub(crate) struct Parser<T>(pub(crate) std::marker::PhantomData<T>);

impl<T: std::str::FromStr<Err = ParseError>> serde::de::Visitor<'_> for Parser<T> {
    type Value = T;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

/// Writes up to 32 bytes as lower-case hex.
pub(crate) fn write_hex(f: &mut std::fmt::Formatter<'_>, bytes: &[u8]) -> std::fmt::Result {
    let mut buffer = [0; 64];
    let digits = &mut buffer[..bytes.len() * 2];
    hex::encode_to_slice(bytes, digits).map_err(|_| std::fmt::Error)?;
    f.write_str(std::str::from_utf8(digits).map_err(|_| std::fmt::Error)?)
}

pub(crate) fn parse_hex<const N: usize>(text: &str, prefix: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(text.strip_prefix(prefix)?, &mut bytes).ok()?;
    Some(bytes)
}
