//! A download on disk: a hidden file beside its target, renamed over it once whole and durable.
//!
//! The hidden name follows from the target's, so a later run finds what an earlier one left. That
//! is trusted only as far as it matches the manifest. No symlink is followed, and only a regular
//! file is ever replaced. Everything here blocks.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tidemark_protocol::wire::Version;
use tidemark_protocol::{Chunk, Hash, total_size};

use crate::verified_prefix;

pub(crate) struct Staged {
    file: File,
    path: PathBuf,
    target: PathBuf,
}

impl Staged {
    /// Starts from nothing.
    pub(crate) fn create(target: &Path) -> io::Result<Self> {
        let staged = Self::open(target, OpenOptions::new().create(true))?;
        if staged.file.metadata()?.len() > 0 {
            staged.file.set_len(0)?;
        }
        Ok(staged)
    }

    /// Takes up what an earlier run left, if anything, and counts the chunks that it holds.
    pub(crate) fn resume(target: &Path, manifest: &[Chunk]) -> io::Result<Option<(Self, usize)>> {
        let mut staged = match Self::open(target, &mut OpenOptions::new()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            staged => staged?,
        };
        let held = verified_prefix(&staged.file, manifest)?;
        let length = total_size(&manifest[..held]);
        staged.file.set_len(length)?;
        staged.file.seek(SeekFrom::Start(length))?;
        Ok(Some((staged, held)))
    }

    fn open(target: &Path, options: &mut OpenOptions) -> io::Result<Self> {
        let name = target.file_name().ok_or(io::ErrorKind::InvalidFilename)?;
        let digest = Hash::of(name.as_encoded_bytes()).to_string();
        let path = target.with_file_name(format!(".tidemark-{}.partial", &digest[..16]));
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(
            options,
            rustix::fs::OFlags::NOFOLLOW.bits().cast_signed(),
        );
        let file = options.read(true).write(true).open(&path)?;
        if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
            return Err(io::Error::other("another download to it is running"));
        }
        // The new content must be no more widely readable than the old, even while it is partial.
        #[cfg(unix)]
        if let Some(old) = replaceable(target)? {
            use std::os::unix::fs::PermissionsExt;
            let mode = old.permissions().mode() & 0o777;
            file.set_permissions(fs::Permissions::from_mode(mode | 0o600))?;
        }
        Ok(Self { file, path, target: target.to_owned() })
    }

    pub(crate) fn append(mut self, content: &[u8]) -> io::Result<Self> {
        self.file.write_all(content).map(|()| self)
    }

    pub(crate) fn place(self, version: &Version) -> io::Result<()> {
        #[cfg(unix)]
        {
            use std::os::unix::fs::PermissionsExt;
            let now = self.file.metadata()?;
            if is_executable(&now) != Some(version.executable) {
                let mode = now.permissions().mode() & 0o666;
                let execute = if version.executable { (mode & 0o444) >> 2 } else { 0 };
                self.file.set_permissions(fs::Permissions::from_mode(mode | execute))?;
            }
        }
        if let Some(mtime) = version.mtime.system_time() {
            self.file.set_modified(mtime)?;
        }
        self.file.sync_all()?;
        replaceable(&self.target)?;
        fs::rename(&self.path, &self.target)
    }
}

/// Whether the target already is this version. Fails if it is nothing that a file may replace.
pub(crate) fn is_in_place(target: &Path, version: &Version, chunks: &[Chunk]) -> io::Result<bool> {
    let Some(held) = replaceable(target)? else { return Ok(false) };
    Ok(held.len() == total_size(chunks)
        && held.modified().ok() == version.mtime.system_time()
        && is_executable(&held).is_none_or(|executable| executable == version.executable)
        && verified_prefix(File::open(target)?, chunks)? == chunks.len())
}

/// The regular file at `target`, if there is one.
fn replaceable(target: &Path) -> io::Result<Option<Metadata>> {
    match fs::symlink_metadata(target) {
        Ok(held) if held.is_file() => Ok(Some(held)),
        Ok(_) => Err(io::Error::other(
            "a folder, symlink or device is in the way; remove it or choose another name",
        )),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// `None` where files have no such bit.
#[cfg(unix)]
pub(crate) fn is_executable(file: &Metadata) -> Option<bool> {
    Some(std::os::unix::fs::MetadataExt::mode(file) & 0o100 != 0)
}

#[cfg(not(unix))]
pub(crate) fn is_executable(_: &Metadata) -> Option<bool> {
    None
}
