json! {
    /// `GET /v1/namespaces/{ns}/usage`. Sizes are in bytes.
    pub struct Usage {
        /// The total size of the current files: what the quota is charged.
        pub size: u64,
        /// Files, folders and symlinks.
        pub entry_count: u64,
        /// The owner's. Null if there is none, as is `available`.
        pub quota: Option<u64>,
        /// The quota, less the sizes of all the owner's namespaces.
        pub available: Option<u64>,
        /// All that is held, history included, with each chunk counted once.
        pub unique_bytes: u64,
        /// The same, compressed and sealed.
        pub stored_bytes: u64,
        /// The part of `uniqueBytes` that was uploaded and never committed.
        pub uncommitted_bytes: u64,
    }

    /// `PUT` and `GET /v1/admin/users/{name}/quota`
    pub struct Quota {
        /// In bytes, for all the namespaces that the account owns. Null means no limit.
        #[serde(deserialize_with = "Option::deserialize")]
        #[cfg_attr(feature = "openapi", schema(required))]
        pub quota: Option<u64>,
        /// In replies: the total size of those namespaces.
        #[serde(default)]
        pub used: u64,
    }
}
