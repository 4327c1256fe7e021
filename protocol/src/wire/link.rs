use super::Kind;
use crate::{EntryId, LinkId, Time};

json! {
    /// `POST /v1/files/{fileId}/links`, which gives a `Link`.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct NewLink {
        /// Seconds until it stops working.
        pub expires_in: Option<u64>,
        pub password: Option<String>,
    }

    #[derive(Copy)]
    pub enum LinkState {
        Active,
        Expired,
        /// Its maker cannot read its entry. It works again once they can.
        Dormant,
    }

    /// A read-only link to a file or a folder.
    pub struct Link {
        pub link_id: LinkId,
        /// What to hand out. Only its maker is given it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub url: Option<String>,
        /// The name of the account that made it.
        pub maker: String,
        pub state: LinkState,
        /// Absent, as is `path`, if the caller cannot see the entry now.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub file_id: Option<EntryId>,
        /// In the entry's namespace.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub path: Option<String>,
        pub has_password: bool,
        pub created_at: Time,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub expires_at: Option<Time>,
    }

    /// `GET /v1/links` and `GET /v1/namespaces/{ns}/links`. Oldest first.
    pub struct Links {
        pub links: Vec<Link>,
        /// Pass as `page` for the rest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
    }

    /// All that a link's visitor learns of an entry.
    pub struct PublicEntry {
        pub name: String,
        pub kind: Kind,
        /// For a folder, the total of all the files below it.
        pub size: u64,
        /// A folder has none.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub mtime: Option<Time>,
    }

    /// `GET /v1/public/{secret}/entries/{path}`, with `page` and `limit`.
    pub struct PublicListing {
        #[serde(flatten)]
        pub entry: PublicEntry,
        /// In the order of their folded names. Empty for a file.
        pub children: Vec<PublicEntry>,
        /// Pass as `page` for the rest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
        /// In reply to a password. For 12 hours, `?pass=` stands in for it on this link's routes.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub pass: Option<String>,
    }
}
