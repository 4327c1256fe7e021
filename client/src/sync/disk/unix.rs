//! Linux and macOS.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io;
pub(super) use std::os::unix::fs::symlink;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, OFlags, RenameFlags};
use rustix::io::Errno;
use tidemark_protocol::{Case, Time};

use super::native::Identity;
use crate::sync::names::Naming;

pub(super) const USUAL_NAMING: Naming = Naming {
    folding: if cfg!(target_os = "macos") { Some(Case::Insensitive) } else { None },
    windows: false,
};

pub(super) fn identify(_path: impl Fn() -> PathBuf, metadata: &Metadata) -> io::Result<Identity> {
    Ok(identity(metadata))
}

pub(super) fn identify_open(_file: &File, metadata: &Metadata) -> io::Result<Identity> {
    Ok(identity(metadata))
}

fn identity(metadata: &Metadata) -> Identity {
    Identity {
        device: metadata.dev(),
        inode: metadata.ino(),
        ctime: metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec()),
        executable: Some(metadata.mode() & 0o100 != 0),
    }
}

pub(super) fn birth(metadata: &Metadata) -> Option<i128> {
    metadata.created().ok().map(|time| Time::from(time).unix_nanos()).filter(|&nanos| nanos != 0)
}

/// Tells mounts apart while they last. A bind mount has the device of its source.
#[cfg(target_os = "linux")]
pub(super) fn mount(folder: &Path) -> u64 {
    use rustix::fs::{AtFlags, StatxFlags, statx};
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
    statx(CWD, folder, flags, StatxFlags::MNT_ID).map_or(0, |stat| stat.stx_mnt_id)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn mount(_folder: &Path) -> u64 {
    0
}

/// A device number can change from one mount to the next. Most file systems' ids do not, and nor
/// does the inode of the folder that is mounted.
pub(super) fn volume(folder: &Path, _identity: &Identity) -> io::Result<u64> {
    let own = mount(folder);
    let top = folder.ancestors().take_while(|above| mount(above) == own).last().unwrap_or(folder);
    Ok(rustix::fs::statvfs(folder)?.f_fsid ^ fs::symlink_metadata(top)?.ino())
}

/// Nor does it block, should a pipe have taken the file's place.
pub(super) fn no_follow(options: &mut OpenOptions) -> &mut OpenOptions {
    options.custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed())
}

/// For whoever may read the file.
pub(super) fn set_executable(file: &File, executable: bool) -> io::Result<()> {
    let mode = file.metadata()?.mode() & 0o7666;
    let bits = if executable { (mode & 0o444) >> 2 } else { 0 };
    file.set_permissions(Permissions::from_mode(mode | bits))
}

pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    match rename_with(from, to, RenameFlags::NOREPLACE) {
        // NFS and some FUSE disks can only look first.
        Err(error) if error.kind() == io::ErrorKind::Unsupported => match to.symlink_metadata() {
            Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => fs::rename(from, to),
            Err(error) => Err(error),
        },
        outcome => outcome,
    }
}

pub(super) fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    rename_with(a, b, RenameFlags::EXCHANGE)
}

fn rename_with(from: &Path, to: &Path, flags: RenameFlags) -> io::Result<()> {
    rustix::fs::renameat_with(CWD, from, CWD, to, flags).map_err(|errno| match errno {
        Errno::INVAL | Errno::NOSYS | Errno::NOTSUP => io::ErrorKind::Unsupported.into(),
        errno => errno.into(),
    })
}

fn open(path: &Path) -> io::Result<File> {
    no_follow(OpenOptions::new().read(true)).open(path)
}

pub(super) fn flush_volume(path: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::syncfs(open(path)?)?);
    #[cfg(not(target_os = "linux"))]
    return open(path)?.sync_all();
}

/// One `syncfs` costs far less than an `fsync` for each of many files. But it also waits for what
/// other programs have written, so a few files are flushed alone.
#[cfg(target_os = "linux")]
pub(super) fn flush(paths: &[PathBuf]) -> io::Result<()> {
    const FEW: usize = 16;
    if paths.len() <= FEW {
        return paths.iter().try_for_each(|path| open(path)?.sync_all());
    }
    let mut flushed = Vec::new();
    for path in paths {
        let device = fs::symlink_metadata(path)?.dev();
        if !flushed.contains(&device) {
            flush_volume(path)?;
            flushed.push(device);
        }
    }
    Ok(())
}

/// Here `fsync` stops at the drive's cache, which one `F_FULLFSYNC` then empties for all.
#[cfg(not(target_os = "linux"))]
pub(super) fn flush(paths: &[PathBuf]) -> io::Result<()> {
    let mut volumes = std::collections::BTreeMap::new();
    for path in paths {
        let file = open(path)?;
        rustix::fs::fsync(&file)?;
        volumes.insert(file.metadata()?.dev(), file);
    }
    volumes.values().try_for_each(File::sync_all)
}

/// Linux starts to write the dirty pages that it is told will not be needed. It drops those
/// that are written, so a large download does not push all else out of the cache.
#[cfg(target_os = "linux")]
pub(super) fn start_write_back(file: &File) {
    _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
pub(super) fn start_write_back(_file: &File) {}
