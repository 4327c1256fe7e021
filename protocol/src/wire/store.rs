use std::collections::BTreeMap;

json! {
    /// `POST /v1/admin/store/move`, which starts a move or reports on it. Repeat it until `done`.
    pub struct MoveStore {
        pub url: String,
        /// `AWS_` variables for the new store, by name. With no access key among them, the server
        /// uses its own.
        #[serde(default)]
        pub aws: BTreeMap<String, String>,
    }

    #[derive(Default)]
    pub struct StoreMove {
        /// The server now uses the new store, and will after a restart.
        pub done: bool,
        /// Read back from the new store, and found to be right.
        pub verified_objects: u64,
        pub verified_bytes: u64,
        /// Less than `verifiedBytes` if an earlier attempt had copied some.
        pub uploaded_bytes: u64,
        /// What the old store held at the start.
        pub total_bytes: u64,
    }
}
