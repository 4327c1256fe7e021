//! Who is calling: tokens, the signed URLs that stand in for them, and a cache of the control state
//! that spares a request any read of it.

mod directory;
mod signed;
mod token;

pub(crate) use directory::{Caller, Directory, Space};
pub(crate) use signed::{Grant, Verb};
pub(crate) use token::Secret;
