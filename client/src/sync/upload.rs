//! Reads files once, hashing and sending as it goes. Only a stable read gives a manifest: the file
//! had the stamp of the last scan both before and after.

use std::collections::VecDeque;
use std::io::{BufReader, Read, Seek};
use std::mem;

use bytes::Bytes;
use tidemark_protocol::{Chunk, Problem};

use super::content::Manifest;
use super::disk::{Changed, Disk, Stamp};
use super::job::{Done, Fault, Ticket};
use super::server::{Endpoint, Sending};
use super::trees::{Item, NodeId, Side, Trees};
use crate::{Chunks, verified_prefix};

const BATCH_BYTES: usize = 8 << 20;

/// While one batch is read, these are on the wire or on their way to the server's disk.
const BATCHES_IN_FLIGHT: usize = 3;

#[derive(Debug, PartialEq)]
pub(super) struct Unread {
    pub id: NodeId,
    path: String,
    stamp: Stamp,
    /// What it would add to the namespace's size.
    growth: u64,
    /// What the file may already be on the server, cut by someone else.
    candidates: Vec<Manifest>,
    /// The server may have lost the chunks of a candidate, so none is tried.
    resend: bool,
}

impl Unread {
    pub(super) fn of(trees: &Trees, id: NodeId, resend: bool) -> Self {
        let node = &trees[id];
        let known = [node.on(Side::Remote), node.synced.as_ref().map(|synced| &*synced.item)];
        let known = known.into_iter().flatten().filter_map(|item| item.content.manifest());
        let fits = |manifest: &&Manifest| {
            manifest.size() == node.stamp.size && manifest.chunks().is_some()
        };
        let mut candidates: Vec<_> = known.filter(fits).cloned().collect();
        candidates.dedup();
        let replaced = node.on(Side::Remote).map_or(0, |remote| remote.content.size());
        let growth = node.stamp.size.saturating_sub(replaced);
        Self { id, path: trees.path(id), stamp: node.stamp, growth, candidates, resend }
    }

    /// Whether a read that began from this still answers what the trees ask.
    pub(super) fn is_current(&self, trees: &Trees) -> bool {
        let now = Self::of(trees, self.id, self.resend);
        let unlisted =
            |item: &Item| item.content.is_unlisted() && item.content.size() == self.stamp.size;
        trees[self.id].is_unread()
            && (now.stamp, &now.candidates) == (self.stamp, &self.candidates)
            && !trees[self.id].on(Side::Remote).is_some_and(unlisted)
    }
}

pub(super) fn run(
    disk: &dyn Disk,
    server: Option<Endpoint>,
    ticket: &Ticket,
    files: Vec<Unread>,
) -> Vec<(NodeId, Result<Done, Fault>)> {
    let grows = files.iter().any(|file| file.growth > 0);
    let mut room = match server
        .filter(|_| grows)
        .map_or(Ok(None), |(server, namespace)| server.room(namespace))
    {
        Ok(room) => room.unwrap_or(u64::MAX),
        Err(error) => return Vec::from_iter(files.first().map(|it| (it.id, Err(error.into())))),
    };
    let mut outbox = Outbox::new(server);
    let mut results = Vec::new();
    let mut sent = Ok(());
    for file in files {
        // Its bytes would only take up the room for uncommitted ones, and so hold up the others.
        if file.growth > room {
            let refusal = crate::Error::from(Problem::over_quota("it", file.growth, room));
            results.push((file.id, Err(refusal.into())));
            continue;
        }
        room -= file.growth;
        let manifest = read(disk, &file, &mut outbox, ticket);
        if let Err(fault @ Fault::Server(_)) = &manifest {
            sent = Err(fault.clone());
        }
        results.push((file.id, manifest.map(|manifest| Done::Read(file, manifest))));
        if sent.is_err() {
            break;
        }
    }
    if let Err(fault) = sent.and_then(|()| outbox.drain(0)) {
        results.iter_mut().for_each(|(_, result)| *result = Err(fault.clone()));
    }
    results
}

fn read(
    disk: &dyn Disk,
    unread: &Unread,
    outbox: &mut Outbox,
    ticket: &Ticket,
) -> Result<Manifest, Fault> {
    let mut file = disk.open(&unread.path)?;
    Changed::unless(file.stat()?.stamp == unread.stamp)?;
    let size = unread.stamp.size;
    let mut manifest = None;
    for candidate in unread.candidates.iter().filter(|_| !unread.resend) {
        let chunks = candidate.chunks().unwrap_or_default();
        if verified_prefix(BufReader::new(&mut file), chunks)? == chunks.len() {
            manifest = Some(candidate.clone());
            break;
        }
        file.rewind()?;
    }
    let manifest = match manifest {
        Some(manifest) => manifest,
        None => {
            let mut chunks = Vec::new();
            for next in Chunks::new((&mut file).take(size), size) {
                let (chunk, content) = next?;
                chunks.push(chunk);
                outbox.push(chunk, content)?;
                ticket.advance(chunk.size);
            }
            Manifest::new(&chunks)
        }
    };
    Changed::unless(file.stat()?.stamp == unread.stamp && manifest.size() == size)?;
    Ok(manifest)
}

/// Gathers chunks into batches, of one file or of many.
pub(super) struct Outbox<'a> {
    server: Option<Endpoint<'a>>,
    batch: Vec<(Chunk, Bytes)>,
    bytes: usize,
    sending: VecDeque<Sending<'a>>,
}

impl<'a> Outbox<'a> {
    pub(super) fn new(server: Option<Endpoint<'a>>) -> Self {
        Self { server, batch: Vec::new(), bytes: 0, sending: VecDeque::new() }
    }

    pub(super) fn push(&mut self, chunk: Chunk, content: Bytes) -> Result<(), Fault> {
        self.bytes += content.len();
        self.batch.push((chunk, content));
        if self.bytes < BATCH_BYTES { Ok(()) } else { self.drain(BATCHES_IN_FLIGHT) }
    }

    /// Sends what has gathered, and waits until no more than `in_flight` batches are under way.
    pub(super) fn drain(&mut self, in_flight: usize) -> Result<(), Fault> {
        let batch = mem::take(&mut self.batch);
        self.bytes = 0;
        if let Some((server, namespace)) = self.server.filter(|_| !batch.is_empty()) {
            self.sending.push_back(server.upload(namespace, batch));
        }
        let due = self.sending.len().saturating_sub(in_flight);
        Ok(self.sending.drain(..due).try_for_each(|sending| sending())?)
    }
}
