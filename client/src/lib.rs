//! Tidemark's SDK.
//!
//! A [`Client`] has a typed method for each route, and builds whole-file transfers on them. Every
//! call fails over between the server's URLs and retries, under a stable idempotency key, until it
//! has gone [`Config::patience`] without progress. An [`Error`] then says whether trying later can
//! help, and whether the request may have taken effect. Downloaded chunks are verified before
//! anyone sees them, and memory does not grow with the size of a file.
//!
//! Calls must run inside a tokio runtime.

mod accounts;
mod albums;
mod backup;
mod batch;
mod chunks;
mod client;
mod cluster;
mod config;
mod content;
mod download;
mod endpoints;
mod error;
mod gallery;
mod history;
mod links;
mod photos;
mod progress;
mod regions;
mod request;
mod retry;
mod search;
mod sharing;
mod staging;
pub mod sync;
mod task;
mod throttle;
mod tls;
mod tree;
mod upkeep;
mod upload;
mod users;

pub use chunks::{Chunks, verified_prefix};
pub use client::Client;
pub use config::{Config, ServerUrl};
pub use content::PutContent;
pub use download::Download;
pub use error::{Error, Result, Trouble};
pub use gallery::{Gallery, Update};
pub use photos::PhotoRange;
pub use progress::Progress;
pub use request::idempotency_key;
pub use tidemark_protocol as protocol;
pub use tls::Fingerprint;
pub use upload::{Source, Upload};

#[cfg(doctest)]
#[doc = include_str!("../../docs/sdk.md")]
struct Manual;
