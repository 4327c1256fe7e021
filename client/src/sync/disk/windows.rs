//! Windows.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::OpenOptionsExt;
pub(super) use std::os::windows::fs::symlink_file as symlink;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};

use tidemark_protocol::Case;
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES, FileBasicInfo, GetFileInformationByHandle,
    GetFileInformationByHandleEx, MOVEFILE_WRITE_THROUGH, MoveFileExW,
};

use super::native::Identity;
use crate::sync::names::Naming;

pub(super) const USUAL_NAMING: Naming = Naming { folding: Some(Case::Insensitive), windows: true };

/// From 1601 to 1970, in the system's ticks of 100 ns.
const EPOCH_TICKS: i64 = 116_444_736_000_000_000;

fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Only a handle tells a file's id. One that asks for no access opens a locked file too.
pub(super) fn identify(path: impl Fn() -> PathBuf, metadata: &Metadata) -> io::Result<Identity> {
    let file = no_follow(OpenOptions::new().access_mode(FILE_READ_ATTRIBUTES)).open(path())?;
    identify_open(&file, metadata)
}

pub(super) fn identify_open(file: &File, _metadata: &Metadata) -> io::Result<Identity> {
    let (mut ids, mut times) = (BY_HANDLE_FILE_INFORMATION::default(), FILE_BASIC_INFO::default());
    let (handle, size) = (file.as_raw_handle(), size_of::<FILE_BASIC_INFO>() as u32);
    // SAFETY: the handle is open, and `ids` is the structure that the call fills.
    check(unsafe { GetFileInformationByHandle(handle, &raw mut ids) })?;
    // SAFETY: the handle is open, and `times` has the type and size that `FileBasicInfo` names.
    check(unsafe {
        GetFileInformationByHandleEx(handle, FileBasicInfo, (&raw mut times).cast(), size)
    })?;
    // FAT keeps no time of change.
    let changed = if times.ChangeTime == 0 { times.LastWriteTime } else { times.ChangeTime };
    Ok(Identity {
        device: ids.dwVolumeSerialNumber.into(),
        inode: u64::from(ids.nFileIndexHigh) << 32 | u64::from(ids.nFileIndexLow),
        ctime: changed.wrapping_sub(EPOCH_TICKS).wrapping_mul(100),
        executable: None,
    })
}

/// A new file inherits the creation time of one that just had its name, so that time says nothing.
/// But an NTFS id counts the reuses of its record, and needs no help.
pub(super) fn birth(_metadata: &Metadata) -> Option<i128> {
    Some(1)
}

pub(super) fn mount(_folder: &Path) -> u64 {
    0
}

pub(super) fn volume(_folder: &Path, identity: &Identity) -> io::Result<u64> {
    Ok(identity.device)
}

pub(super) fn no_follow(options: &mut OpenOptions) -> &mut OpenOptions {
    options.custom_flags(FILE_FLAG_OPEN_REPARSE_POINT | FILE_FLAG_BACKUP_SEMANTICS)
}

pub(super) fn set_executable(_file: &File, _executable: bool) -> io::Result<()> {
    Ok(())
}

pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let wide = |path: &Path| Vec::from_iter(path.as_os_str().encode_wide().chain([0]));
    let (from, to) = (wide(from), wide(to));
    // SAFETY: both strings end in a zero, and outlive the call.
    check(unsafe { MoveFileExW(from.as_ptr(), to.as_ptr(), MOVEFILE_WRITE_THROUGH) })
}

pub(super) fn exchange(_a: &Path, _b: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Folders need nothing, since renames are written through.
pub(super) fn flush(paths: &[PathBuf]) -> io::Result<()> {
    let mut files = paths.iter().filter(|path| path.is_file());
    files.try_for_each(|path| OpenOptions::new().write(true).open(path)?.sync_all())
}

pub(super) fn flush_volume(_path: &Path) -> io::Result<()> {
    Ok(())
}

pub(super) fn start_write_back(_file: &File) {}
