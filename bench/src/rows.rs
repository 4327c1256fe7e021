//! The rows, with their goals.

mod commits;
mod devices;
mod growth;
mod history;
mod objects;
mod photos;
mod polls;
mod regions;
mod search;
mod sync;
mod web;
mod webdav;

use anyhow::Result;
use clap::ValueEnum;

use crate::report::Figure;
use crate::rig::Rig;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Row {
    /// Conditional commits on one node, beside etcd
    Commits,
    /// PUT and GET of 4 KiB files, beside SeaweedFS
    SmallObjects,
    /// PUT and GET of 4 MiB files, beside SeaweedFS
    LargeObjects,
    /// A source tree up and then down, beside Unison
    Tree,
    /// That tree between running devices, beside Syncthing 1
    TreeLive,
    /// A device's memory for that tree, beside Syncthing 2
    Memory,
    /// A 1 GiB file, beside Syncthing 2
    BigFile,
    /// The bytes moved for 100 put in front of that file, beside Syncthing 2
    Insert,
    /// The delay of a saved edit, beside Syncthing 2
    Edit,
    /// Renaming a big folder, beside Syncthing 1
    Rename,
    /// Checking 100,000 unchanged files, and idling on them
    Unchanged,
    /// An edit among 1,000,000 files beside one among 1,000, and memory
    Million,
    /// Conditional commits on three nodes, beside etcd
    ClusterCommits,
    /// One writer's latency on three nodes, beside etcd
    Latency,
    /// The time until writes resume after the leader is killed, beside etcd
    Failover,
    /// A quiet cluster's CPU, beside etcd
    Quiet,
    /// The memory of parked long polls, and the rate of waking them
    Polls,
    /// A pass of collection over 1,000,000 chunks, and what it does to commits
    Collect,
    /// A rewind, a copy and a verification of 100,000 files
    Rewind,
    /// The time from a commit until search finds it, at 200 new documents a second
    Searchable,
    /// Indexing and searching the whole Linux source, beside OpenSearch
    Search,
    /// Commits and a sync with search on, beside the same with it off
    SearchCost,
    /// A timeline of 1,000,000 photos
    Timeline,
    /// Thumbnails of 12-megapixel JPEGs, beside vipsthumbnail
    Thumbnails,
    /// The lag of a second region, what it costs a commit, and a promotion
    Regions,
    /// The web app's grid of 500,000 photos, in Chromium
    WebPhotos,
    /// `rclone copy` of the source tree over WebDAV, beside `rclone serve webdav`
    Webdav,
}

impl Row {
    pub(crate) fn name(self) -> String {
        self.to_possible_value().expect("no row is hidden").get_name().to_owned()
    }

    pub(crate) async fn run(self, rig: &Rig) -> Result<Vec<Figure>> {
        match self {
            Self::Commits => commits::one_node(rig).await,
            Self::SmallObjects => objects::small(rig).await,
            Self::LargeObjects => objects::large(rig).await,
            Self::Tree => sync::tree(rig).await,
            Self::TreeLive => sync::tree_live(rig).await,
            Self::Memory => sync::memory(rig).await,
            Self::BigFile => sync::big_file(rig).await,
            Self::Insert => sync::insert(rig).await,
            Self::Edit => sync::edit(rig).await,
            Self::Rename => sync::rename(rig).await,
            Self::Unchanged => growth::unchanged(rig).await,
            Self::Million => growth::million(rig).await,
            Self::ClusterCommits => commits::three_nodes(rig).await,
            Self::Latency => commits::latency(rig).await,
            Self::Failover => commits::failover(rig).await,
            Self::Quiet => commits::quiet(rig).await,
            Self::Polls => polls::run(rig).await,
            Self::Collect => history::collect(rig).await,
            Self::Rewind => history::rewind(rig).await,
            Self::Searchable => search::searchable(rig).await,
            Self::Search => search::source(rig).await,
            Self::SearchCost => search::cost(rig).await,
            Self::Timeline => photos::timeline(rig).await,
            Self::Thumbnails => photos::thumbnails(rig).await,
            Self::Regions => regions::run(rig).await,
            Self::WebPhotos => web::photos(rig).await,
            Self::Webdav => webdav::copy(rig).await,
        }
    }
}
