//! The JSON bodies of the REST API. Each names its route. Readers ignore fields that they do not
//! know, so fields may be added. The exceptions are requests in which a misspelt field would drop a
//! safeguard: ops, and what makes a token or a link, or sets a password.

/// Declares JSON types: camelCase, and described in the OpenAPI document.
macro_rules! json {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}

mod account;
mod album;
mod audit;
mod backup;
mod cluster;
mod commit;
mod device;
mod entry;
mod feed;
mod history;
mod job;
mod link;
mod op;
mod photo;
mod record;
mod region;
mod search;
mod sharing;
mod store;
mod transfer;
mod upkeep;
mod usage;

pub use account::*;
pub use album::*;
pub use audit::*;
pub use backup::*;
pub use cluster::*;
pub use commit::*;
pub use device::*;
pub use entry::*;
pub use feed::*;
pub use history::*;
pub use job::*;
pub use link::*;
pub use photo::*;
pub use record::*;
pub use region::*;
pub use search::*;
pub use sharing::*;
pub use store::*;
pub use transfer::*;
pub use upkeep::*;
pub use usage::*;
