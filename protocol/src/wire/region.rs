use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{NamespaceId, Time};

/// `true` in a GET lets a region answer that is not the home, from a copy that may be behind.
pub const STALE_HEADER: &str = "tidemark-stale";

/// In a request it asks where the other region is. In a reply it lists some of that region's URLs,
/// each followed by its certificate's fingerprint if the node made that itself.
pub const OTHER_REGION_HEADER: &str = "tidemark-other-region";

json! {
    /// `POST /v1/admin/regions/tickets`, which gives a `RegionInvitation`.
    #[serde(deny_unknown_fields)]
    pub struct InviteRegion {
        /// `s3://bucket/prefix` in a third place, or `file:///folder` if all nodes see one.
        pub witness: String,
        /// `AWS_` variables for the witness, by name.
        #[serde(default)]
        pub aws: BTreeMap<String, String>,
        pub name: String,
        pub other_name: String,
        /// How long a region answers after it last heard from the other, or from the witness.
        pub lease_seconds: u64,
        /// Seconds.
        pub expires_in: u64,
    }

    pub struct RegionInvitation {
        /// For `tidemark serve --pair`. It admits one region, and is as secret as the master key.
        pub ticket: String,
        /// Where that region will look for this one.
        pub address: String,
    }

    /// `POST /v1/admin/regions/handover`, which gives a `HandedOver`. With neither a namespace nor an
    /// account it moves everything, the accounts too.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct Handover {
        pub namespace_id: Option<NamespaceId>,
        /// By name: all that it owns.
        pub account: Option<String>,
        /// A region's name. By default, the one that is not asked.
        pub to: Option<String>,
        /// The `nextPage` of the previous reply.
        pub page: Option<String>,
    }

    pub struct HandedOver {
        pub to: String,
        /// Not counting those that were there already.
        pub namespaces: u64,
        /// If there is one, ask again with it.
        pub next_page: Option<String>,
    }

    /// `POST /v1/admin/regions/promote`, which gives a `Promotion`.
    #[serde(deny_unknown_fields)]
    pub struct Promote {
        /// If given, any other region refuses.
        pub name: Option<String>,
    }

    /// `POST /v1/admin/regions/unpair`.
    #[serde(deny_unknown_fields)]
    pub struct Unpair {
        /// Fence nothing. Safe only if the other region will never run again.
        #[serde(default)]
        pub force: bool,
    }

    pub struct Remote {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub name: Option<String>,
        pub url: Option<String>,
        pub reachable: bool,
    }
}

/// What one region lacks of the other's: the exposure to loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Lag {
    /// The age of the oldest change that it lacks.
    pub seconds: f64,
    /// Of those changes and their content, before deduplication and compression.
    pub bytes: u64,
    /// That it is not known to hold whole. The accounts count as one.
    pub namespaces: u64,
}

/// `GET /v1/admin/regions`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct RegionStatus {
    /// If not, the rest is empty.
    pub paired: bool,
    pub name: String,
    /// It grows with each promotion.
    pub epoch: u32,
    /// Whether the node that was asked holds a lease.
    pub answering: bool,
    pub promoting: bool,
    pub home_to_accounts: bool,
    pub home_namespaces: u64,
    pub standby_namespaces: u64,
    pub peer: Option<Remote>,
    pub witness: Option<Remote>,
    /// What the other region lacks.
    pub outbound: Lag,
    /// What this one lacks. While the other is silent, `seconds` counts on from its last report, and
    /// is what a promotion could lose.
    pub inbound: Lag,
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Promotion {
    pub name: String,
    pub epoch: u32,
    /// False if this region was home to everything already.
    pub promoted: bool,
    /// What the other region acknowledged after this may be missing, until it returns. None if it
    /// never reported, or if nothing can be missing.
    pub whole_until: Option<Time>,
    /// `bytes` and `namespaces` are as of its last report.
    pub missing: Lag,
}

impl Lag {
    pub fn plus(self, other: Self) -> Self {
        Self {
            seconds: self.seconds.max(other.seconds),
            bytes: self.bytes + other.bytes,
            namespaces: self.namespaces + other.namespaces,
        }
    }
}
