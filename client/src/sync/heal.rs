//! Mending the server's damaged chunks from the files that are here.
//!
//! A file is read only where the damaged version had a lost chunk, and a piece goes up only if it has
//! that chunk's hash. So it does not matter if the file has changed since.

use std::io::{self, SeekFrom};

use tidemark_protocol::wire::DamagedVersion;
use tidemark_protocol::{Chunk, NamespaceId, limits};

use super::disk::{Disk, File};
use super::job::Fault;
use super::server::Server;
use super::upload::Outbox;

/// `path` is where this device has the version's file.
#[derive(Debug)]
pub(super) struct Patient {
    pub path: String,
    pub version: DamagedVersion,
}

pub(super) fn run(
    disk: &dyn Disk,
    server: &dyn Server,
    namespace: NamespaceId,
    patients: &[Patient],
) -> Result<(), Fault> {
    let mut outbox = Outbox::new(Some((server, namespace)));
    for Patient { path, version } in patients {
        let Ok(mut file) = disk.open(path) else { continue };
        let manifest = match server.manifest(version.file_id, version.file_version_id) {
            Err(error) if !error.is_retryable() => continue,
            manifest => manifest?,
        };
        // A full list may go on, and the server is asked which chunks it lacks in any case.
        let is_whole = version.damaged_chunks.len() < limits::PAGE_CHUNKS;
        let mut end = 0;
        for chunk in manifest {
            end += u64::from(chunk.size);
            if (!is_whole || version.damaged_chunks.contains(&chunk.hash))
                && let Ok(content) = read(&mut *file, end - u64::from(chunk.size), chunk)
                && Chunk::of(&content) == chunk
            {
                outbox.push(chunk, content.into())?;
            }
        }
    }
    outbox.drain(0)
}

fn read(file: &mut dyn File, offset: u64, chunk: Chunk) -> io::Result<Vec<u8>> {
    let mut content = vec![0; chunk.size as usize];
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(&mut content)?;
    Ok(content)
}
