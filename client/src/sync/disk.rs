//! The file system, as the engine sees it. Paths are from the root, with slashes.
//!
//! No call follows a symlink at the end of a path, and none replaces an entry, so the engine can
//! always look at what it is about to lose. Changes are durable only after [`Disk::flush`].

mod native;
#[cfg_attr(unix, path = "disk/unix.rs")]
#[cfg_attr(windows, path = "disk/windows.rs")]
mod platform;

use std::io::{self, Read, Seek, Write};
use std::time::Duration;

pub(super) use native::Native;
use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::Kind;
use tidemark_protocol::{Name, Time};

use super::names::Naming;

pub(super) trait Disk: Send + Sync {
    fn naming(&self) -> Naming;

    /// Fails if the root is no longer the folder that was opened.
    fn check_root(&self) -> io::Result<()>;

    fn stat(&self, path: &str) -> io::Result<Stat>;

    fn list(&self, folder: &str) -> io::Result<Vec<Listed>>;

    fn read_link(&self, path: &str) -> io::Result<String>;

    fn open(&self, path: &str) -> io::Result<Box<dyn File>>;

    /// Opens a file to go on writing after its first `keep` bytes, and makes it if need be.
    fn append(&self, path: &str, keep: u64) -> io::Result<Box<dyn File>>;

    fn create_symlink(&self, path: &str, target: &str) -> io::Result<()>;

    fn create_folder(&self, path: &str) -> io::Result<()>;

    fn set_executable(&self, path: &str, executable: bool) -> io::Result<()>;

    fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    /// Swaps two entries at once, and gives `new` the permissions of `old`. Many disks answer
    /// [`io::ErrorKind::Unsupported`].
    fn exchange(&self, new: &str, old: &str) -> io::Result<()>;

    fn remove_file(&self, path: &str) -> io::Result<()>;

    fn remove_empty_folder(&self, path: &str) -> io::Result<()>;

    fn remove_tree(&self, path: &str) -> io::Result<()>;

    /// Makes the content of files, and the names in folders, durable.
    fn flush(&self, paths: &[&str]) -> io::Result<()>;

    /// The same for every name on the root's volume.
    fn flush_all(&self) -> io::Result<()>;
}

pub(super) trait File: Read + Write + Seek {
    fn stat(&self) -> io::Result<Stat>;

    /// Hints that what has been written is final, so that a later flush finds little left to write.
    fn start_write_back(&self);

    fn finish(&self, mtime: Time, executable: bool) -> io::Result<()>;
}

pub(super) struct Listed {
    /// Escaped, if it is not Unicode.
    pub name: Name,
    pub is_unicode: bool,
    pub stat: io::Result<Stat>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stat {
    /// `None` for a socket, a pipe or a device.
    pub kind: Option<Kind>,
    /// `None` where the disk does not keep it.
    pub executable: Option<bool>,
    pub stamp: Stamp,
}

/// Tells one entry from another, and a file from its earlier self, without reading it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub inode: u64,
    /// A hash of when the inode was made, since inodes are used again. Zero if that is not kept.
    pub birth: u32,
    /// For a folder on another volume than the root's, which one. Zero otherwise.
    pub volume: u32,
    /// This and the times are zero for a folder.
    pub size: u64,
    pub mtime: Time,
    /// In nanoseconds since 1970. No program can set it, but a rename changes it.
    pub ctime: i64,
}

impl Stamp {
    pub(super) fn is_same_inode(&self, other: &Self) -> bool {
        (self.inode, self.birth, self.volume) == (other.inode, other.birth, other.volume)
    }

    /// Whether the two are surely one entry, wherever each was seen.
    pub(super) fn is_same_entry(&self, other: &Self) -> bool {
        if self.birth == 0 { self.is_same_but_renamed(other) } else { self.is_same_inode(other) }
    }

    pub(super) fn is_same_but_renamed(&self, other: &Self) -> bool {
        *self == Self { ctime: self.ctime, ..*other }
    }

    /// A write within one tick of the disk's clock leaves the same stamp. So a file is read only
    /// after that tick is over, which takes this much longer.
    pub(super) fn unsettled_for(&self, now: Time) -> Option<Duration> {
        self.rest_of_tick(self.ctime.into(), now)
    }

    /// Whether a write just now could have left the mtime as it is.
    pub(super) fn has_fresh_mtime(&self, now: Time) -> bool {
        self.rest_of_tick(self.mtime.unix_nanos(), now).is_some()
    }

    fn rest_of_tick(&self, nanos: i128, now: Time) -> Option<Duration> {
        const SECOND: i128 = 1_000_000_000;
        let is_coarse = i128::from(self.ctime) % SECOND == 0;
        let tick = SECOND / 50 + if is_coarse { 2 * SECOND } else { 0 };
        let age = now.unix_nanos() - nanos;
        (age.abs() < tick).then(|| Duration::from_nanos((tick - age) as u64))
    }
}

/// Whether an error says that nothing is at the path, as opposed to that we cannot tell.
pub(super) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// An entry is not what it was at the last scan.
#[derive(Debug, thiserror::Error)]
#[error("it keeps changing")]
pub(super) struct Changed;

impl Changed {
    pub(super) fn unless(same: bool) -> io::Result<()> {
        if same { Ok(()) } else { Err(io::Error::other(Self)) }
    }

    pub(super) fn caused(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
            || error.kind() == io::ErrorKind::AlreadyExists
            || error.kind() == io::ErrorKind::DirectoryNotEmpty
            || is_absent(error)
    }
}

/// Makes a folder and those above it.
pub(super) fn create_folders(disk: &dyn Disk, path: &str) -> io::Result<()> {
    match disk.create_folder(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotFound && path.contains('/') => {
            create_folders(disk, super::names::split(path).0)?;
            disk.create_folder(path)
        }
        outcome => outcome,
    }
}
