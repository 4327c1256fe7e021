//! Who is calling: passwords, tokens, the signed URLs that stand in for them, and a cache of the
//! control state that spares a request any read of it.

mod directory;
#[cfg(test)]
mod fuzz;
mod gate;
mod link;
mod password;
pub(crate) mod rate;
mod signed;
mod stamp;
mod token;

pub(crate) use directory::{Caller, Directory, Space};
pub(crate) use gate::{Gate, Source};
pub(crate) use link::LinkKey;
pub(crate) use password::Passwords;
pub(crate) use signed::{Grant, Verb};
pub(crate) use stamp::Stamp;
pub(crate) use token::{Digest, Secret};
