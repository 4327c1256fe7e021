//! Work that waits on the network. A job carries all that it needs, and shares nothing with the
//! engine, so what it reports may be out of date: the engine checks before it believes.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tidemark_protocol::wire::{Commit, Committed, Damage, DeviceReport};
use tidemark_protocol::{Cursor, EntryId, NamespaceId, Seq, Time, VersionId};

use super::commit::namespace_of;
use super::content::Manifest;
use super::disk::Disk;
use super::download::{self, Wanted};
use super::feed::{Answer, Query};
use super::heal::{self, Patient};
use super::server::Server;
use super::trees::{NodeId, Staged};
use super::upload::{self, Unread};

/// Under the minute after which many proxies give up on a quiet connection.
const LISTEN: Duration = Duration::from_secs(50);

pub(super) trait Clock: Send + Sync {
    fn now(&self) -> Time;

    /// Since some fixed instant. Unlike `now`, it never falls.
    fn elapsed(&self) -> Duration;
}

/// The world outside the engine.
#[derive(Clone)]
pub(super) struct Env {
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<dyn Clock>,
}

#[derive(Debug)]
pub(super) enum Job {
    /// Waits for a change, and gives its seq; or for damage that is newer than this.
    Listen(Cursor, Option<Time>),
    ListenToMounts(Vec<Cursor>),
    Follow(NamespaceId, Query),
    Commit(Commit),
    Transfer(Ticket, Batch),
    Report(DeviceReport),
    /// From this page on.
    ListDamage(NamespaceId, Option<String>),
    Heal(NamespaceId, Vec<Patient>),
}

#[derive(Debug)]
pub(super) enum Batch {
    /// `send` is where the chunks go, if anywhere.
    Read {
        files: Vec<Unread>,
        send: Option<NamespaceId>,
    },
    List(Vec<(NodeId, EntryId, VersionId)>),
    Download(NamespaceId, Vec<Wanted>),
}

/// Names a transfer, and counts its bytes as they are done.
#[derive(Clone, Debug)]
pub(super) struct Ticket {
    pub number: u64,
    pub done_bytes: Arc<AtomicU64>,
}

impl Ticket {
    pub(super) fn advance(&self, bytes: u32) {
        self.done_bytes.fetch_add(bytes.into(), Ordering::Relaxed);
    }
}

pub(super) enum Report {
    Heard(crate::Result<Option<Seq>>),
    /// The cursors that were waited on, and the namespaces that have news.
    HeardOfMounts(Vec<Cursor>, crate::Result<Vec<NamespaceId>>),
    Followed(NamespaceId, crate::Result<Answer>),
    Committed(crate::Result<Committed>),
    /// A node of the batch that has no result was not reached.
    Transferred(Ticket, Vec<(NodeId, Result<Done, Fault>)>),
    /// This and `Healed` say whether it worked.
    Reported(NamespaceId, bool),
    Damage(NamespaceId, Option<Damage>),
    Healed(NamespaceId, bool),
}

pub(super) enum Done {
    Read(Unread, Manifest),
    Listed(Manifest),
    Staged(Staged),
}

#[derive(Clone, Debug)]
pub(super) enum Fault {
    Disk(Arc<io::Error>),
    Server(Arc<crate::Error>),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Disk(error.into())
    }
}

impl From<crate::Error> for Fault {
    fn from(error: crate::Error) -> Self {
        Self::Server(error.into())
    }
}

impl Job {
    pub(super) fn run(self, disk: &dyn Disk, server: &dyn Server) -> Report {
        match self {
            Self::Listen(cursor, damage_seen_at) => {
                Report::Heard(server.changes(cursor, 1, LISTEN).map(|page| {
                    let news = (page.damage_seen_at > damage_seen_at).then_some(Seq(u64::MAX));
                    news.or(page.changes.first().map(|change| change.seq))
                }))
            }
            Self::ListenToMounts(cursors) => {
                let ready = server.wait_for_any(cursors.clone(), LISTEN);
                Report::HeardOfMounts(cursors, ready)
            }
            Self::Report(report) => {
                Report::Reported(report.cursor.namespace, server.report(&report).is_ok())
            }
            Self::ListDamage(namespace, page) => {
                Report::Damage(namespace, server.damage(namespace, page.as_deref()).ok())
            }
            Self::Heal(namespace, patients) => {
                Report::Healed(namespace, heal::run(disk, server, namespace, &patients).is_ok())
            }
            Self::Follow(namespace, query) => {
                Report::Followed(namespace, query.run(server, namespace))
            }
            Self::Commit(commit) => Report::Committed(server.commit(namespace_of(&commit), commit)),
            Self::Transfer(ticket, batch) => {
                let results = match batch {
                    Batch::Read { files, send } => {
                        upload::run(disk, send.map(|namespace| (server, namespace)), &ticket, files)
                    }
                    Batch::List(files) => list(server, files),
                    Batch::Download(namespace, files) => {
                        download::run(disk, (server, namespace), &ticket, &files)
                    }
                };
                Report::Transferred(ticket, results)
            }
        }
    }
}

fn list(
    server: &dyn Server,
    files: Vec<(NodeId, EntryId, VersionId)>,
) -> Vec<(NodeId, Result<Done, Fault>)> {
    let mut results = Vec::new();
    for (id, file, version) in files {
        let chunks = server.manifest(file, version).map_err(Fault::from);
        results.push((id, chunks.map(|chunks| Done::Listed(Manifest::new(&chunks)))));
        if results.last().is_some_and(|(_, result)| result.is_err()) {
            break;
        }
    }
    results
}
