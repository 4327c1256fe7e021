json! {
    /// `POST /v1/admin/cluster/tickets`, which gives an `Invitation`.
    pub struct Invite {
        /// Seconds.
        pub expires_in: u64,
    }

    pub struct Invitation {
        /// For `tidemark serve --join`. It admits one node, and is as secret as the master key.
        pub ticket: String,
        /// Where that node will look for this one.
        pub peer_address: String,
        /// The store that it must see.
        pub store: String,
    }

    /// `POST /v1/admin/cluster/shards`: adds shards until there are this many.
    pub struct Grow {
        pub shards: usize,
    }

    /// `GET /v1/admin/cluster`, with `digests`.
    pub struct ClusterStatus {
        /// That of the group that fares worst.
        pub health: Health,
        pub nodes: Vec<NodeStatus>,
        /// The group that holds accounts, tokens and the list of nodes.
        pub control: GroupStatus,
        pub shards: Vec<GroupStatus>,
    }

    #[derive(Copy, PartialOrd, Ord)]
    pub enum Health {
        Healthy,
        /// It serves, but a voter is down or its replicas are moving.
        Degraded,
        /// It has no leader, or no majority.
        Unavailable,
    }

    pub struct NodeStatus {
        pub id: String,
        pub url: String,
        pub peer_address: Option<String>,
        pub zone: Option<String>,
        /// Whether it answered the node that was asked.
        pub up: bool,
        /// Its replicas are moving elsewhere, and then it will be removed.
        pub leaving: bool,
    }

    pub struct GroupStatus {
        pub id: u32,
        pub leader: Option<String>,
        pub voters: Vec<String>,
        pub health: Health,
        pub term: u64,
        pub namespaces: u64,
        pub replicas: Vec<ReplicaStatus>,
        /// If they were asked for: whether all the digests that came are equal.
        pub digests_agree: Option<bool>,
    }

    pub struct ReplicaStatus {
        pub node: String,
        pub role: ReplicaRole,
        /// Log entries that it has yet to apply. Null if it is down.
        pub lag: Option<u64>,
        /// Of its whole state, at the same log index as the others.
        pub digest: Option<String>,
    }

    #[derive(Copy)]
    pub enum ReplicaRole {
        Leader,
        Follower,
        /// It follows the log, and has no vote.
        Learner,
    }
}
