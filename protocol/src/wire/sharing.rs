use super::Entry;
use crate::{EntryId, NamespaceId};

json! {
    #[derive(Copy)]
    pub enum MemberRole {
        /// Edits, decides who the members are, and pays the quota. A namespace has one.
        Owner,
        Editor,
        Viewer,
    }

    /// `PUT /v1/namespaces/{ns}/members/{name}`, which gives `Members`. It invites, or changes a
    /// role. `owner` offers the namespace to a member, who stays an editor until they take it.
    #[serde(deny_unknown_fields)]
    pub struct SetMember {
        pub role: MemberRole,
    }

    pub struct Member {
        /// As the owner typed it, until the invitation is accepted.
        pub name: String,
        pub role: MemberRole,
        /// Has not accepted. It says nothing of whether there is such an account.
        pub invited: bool,
        /// May take the namespace over.
        pub offered: bool,
    }

    /// `GET /v1/namespaces/{ns}/members`. The owner comes first, and alone sees the invitations.
    pub struct Members {
        pub members: Vec<Member>,
    }

    /// A namespace that the caller shares, is a member of, or is invited to.
    pub struct Share {
        pub namespace_id: NamespaceId,
        pub name: String,
        /// The name of the owner's account.
        pub owner: String,
        pub role: MemberRole,
        /// The caller has not accepted, and has no access yet.
        pub invited: bool,
        /// The caller may take it over.
        pub offered: bool,
        /// It will be destroyed with its owner's account, unless an editor takes it over.
        pub owner_deleted: bool,
        /// The total size of its current files.
        pub size: u64,
        /// Of its mount in the caller's drive. Null if there is none.
        pub path: Option<String>,
    }

    /// `GET /v1/shares`
    pub struct Shares {
        pub shares: Vec<Share>,
        /// Pass as `page` for the rest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
    }

    /// `POST /v1/shares/{ns}/mount`, which accepts an invitation if there is one, and gives a
    /// `Share`. A namespace that is mounted already stays where it is.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct NewMount {
        /// It must be free. By default the namespace's name, with a number if that is taken.
        pub path: Option<String>,
    }

    /// `GET /v1/namespaces/{ns}/mounts`. Only a drive has any.
    pub struct Mounts {
        pub mounts: Vec<Entry>,
    }

    /// `POST /v1/namespaces/{ns}/forwards`, which gives `Forwards`.
    pub struct FormerIds {
        pub file_ids: Vec<EntryId>,
    }

    /// An entry that a share or a move has carried to another namespace.
    #[derive(Copy)]
    pub struct Forward {
        pub from: EntryId,
        pub to: EntryId,
    }

    /// Those that went to a namespace which the caller may read.
    pub struct Forwards {
        pub forwards: Vec<Forward>,
    }
}
