use crate::{AlbumId, EntryId, Time};

json! {
    /// `GET /v1/albums/{id}`
    pub struct Album {
        pub album_id: AlbumId,
        pub name: String,
        /// Counts also the photos that do not show now, because they are in the trash or out of the caller's reach.
        pub member_count: u32,
        pub created_at: Time,
        pub changed_at: Time,
    }

    /// `GET /v1/namespaces/{ns}/albums`, by name.
    pub struct Albums {
        pub albums: Vec<Album>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
    }

    /// `POST /v1/namespaces/{ns}/albums` creates one, and `PUT /v1/albums/{id}` renames it.
    pub struct AlbumName {
        pub name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub idempotency_key: Option<String>,
    }

    /// `POST /v1/albums/{id}/photos`. A photo may be in any namespace that the caller can read.
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct AlbumMembers {
        pub add: Vec<EntryId>,
        pub remove: Vec<EntryId>,
    }

    /// What one event did to an album.
    pub struct AlbumChange {
        pub album_id: AlbumId,
        /// Null once it is deleted.
        pub name: Option<String>,
        pub added: Vec<EntryId>,
        pub removed: Vec<EntryId>,
    }
}
