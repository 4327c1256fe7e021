//! The real disk. What differs between systems is in `unix.rs` and `windows.rs`.

use std::ffi::OsString;
use std::fs::{self, Metadata, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use tidemark_protocol::wire::Kind;
use tidemark_protocol::{Case, Name, Time};
use xxhash_rust::xxh3::xxh3_64;

use super::{Disk, File, Listed, Stamp, Stat, platform};
use crate::sync::names::{Naming, STATE_FOLDER};

pub(in crate::sync) struct Native {
    root: PathBuf,
    /// The root's device and mount.
    home: (u64, u64),
    /// The state folder when it was opened, or the root if there is none. Its inode is held open by
    /// the lock inside it, so nothing else can have the same.
    anchor: (&'static str, Stamp),
    naming: Naming,
    keeps_executable: bool,
}

impl Native {
    /// Learns the disk's ways by trying them in the state folder, if there is one.
    pub(in crate::sync) fn new(root: &Path) -> io::Result<Self> {
        let has_state = root.join(STATE_FOLDER).is_dir();
        let mut disk = Self {
            root: root.to_owned(),
            home: (
                platform::identify(|| root.to_owned(), &fs::metadata(root)?)?.device,
                platform::mount(root),
            ),
            anchor: (if has_state { STATE_FOLDER } else { "" }, Stamp::default()),
            naming: platform::USUAL_NAMING,
            keeps_executable: cfg!(unix),
        };
        disk.anchor.1 = disk.stat(disk.anchor.0)?.stamp;
        if has_state {
            disk.probe()?;
        }
        Ok(disk)
    }

    pub(in crate::sync) fn identify(folder: &Path) -> io::Result<Stamp> {
        let metadata = fs::metadata(folder)?;
        Ok(stat_of(&metadata, &platform::identify(|| folder.to_owned(), &metadata)?)?.stamp)
    }

    /// The probes stay, so that a full disk does not stop the next start.
    fn probe(&mut self) -> io::Result<()> {
        let path = |name: &str| format!("{STATE_FOLDER}/probe-{name}");
        let file = platform::no_follow(OpenOptions::new().append(true).create(true))
            .open(self.at(&path("\u{e9}")))?;
        self.naming.folding = match ["\u{c9}", "e\u{301}"].map(|it| self.stat(&path(it)).is_ok()) {
            [true, _] => Some(Case::Insensitive),
            [false, true] => Some(Case::Sensitive),
            [false, false] => None,
        };
        self.naming.windows = self.append(&path("?"), 0).is_err_and(|error| {
            use io::ErrorKind::{InvalidFilename, InvalidInput, NotFound};
            matches!(error.kind(), InvalidFilename | InvalidInput | NotFound)
        });
        // A disk with no such bit shows the same for every file, whatever it is told.
        let keeps = |bit| {
            platform::set_executable(&file, bit)
                .and_then(|()| file.stat())
                .is_ok_and(|stat| stat.executable == Some(bit))
        };
        self.keeps_executable = keeps(true) && keeps(false);
        Ok(())
    }

    fn at(&self, path: &str) -> PathBuf {
        let mut full = self.root.clone();
        full.extend(path.split_terminator('/'));
        full
    }

    fn describe(&self, path: impl Fn() -> PathBuf, metadata: &Metadata) -> io::Result<Stat> {
        let identity = platform::identify(&path, metadata)?;
        let mut stat = stat_of(metadata, &identity)?;
        if metadata.is_dir() && (identity.device, platform::mount(&path())) != self.home {
            stat.stamp.volume = short_hash(&platform::volume(&path(), &identity)?.to_le_bytes());
        }
        stat.executable = stat.executable.filter(|_| self.keeps_executable);
        Ok(stat)
    }
}

/// What each system knows of an entry, beyond what all do.
pub(super) struct Identity {
    pub device: u64,
    pub inode: u64,
    pub ctime: i64,
    pub executable: Option<bool>,
}

/// Never zero.
fn short_hash(bytes: &[u8]) -> u32 {
    (xxh3_64(bytes) as u32).max(1)
}

fn stat_of(metadata: &Metadata, identity: &Identity) -> io::Result<Stat> {
    let kind = match metadata.file_type() {
        kind if kind.is_symlink() => Some(Kind::Symlink),
        kind if kind.is_dir() => Some(Kind::Folder),
        kind => kind.is_file().then_some(Kind::File),
    };
    let birth = platform::birth(metadata).map_or(0, |nanos| short_hash(&nanos.to_le_bytes()));
    let mut stamp = Stamp { inode: identity.inode, birth, ..Stamp::default() };
    if kind != Some(Kind::Folder) {
        (stamp.size, stamp.ctime) = (metadata.len(), identity.ctime);
        stamp.mtime = metadata.modified()?.into();
    }
    let executable = identity.executable.map(|set| set && kind == Some(Kind::File));
    Ok(Stat { kind, executable, stamp })
}

/// A name, and whether that is its true spelling.
fn name_of(name: OsString) -> (Name, bool) {
    let escaped = match name.into_string().map(Name::try_from) {
        Ok(Ok(name)) => return (name, true),
        Ok(Err(error)) => error.to_string(),
        Err(bytes) => bytes.as_encoded_bytes().escape_ascii().to_string(),
    };
    let clipped = escaped[..escaped.floor_char_boundary(255)].parse();
    (clipped.expect("escaped text holds no slash"), false)
}

impl Disk for Native {
    fn naming(&self) -> Naming {
        self.naming
    }

    fn check_root(&self) -> io::Result<()> {
        match self.stat(self.anchor.0)?.stamp == self.anchor.1 {
            true => Ok(()),
            false => Err(io::Error::other("another folder is in its place")),
        }
    }

    fn stat(&self, path: &str) -> io::Result<Stat> {
        let path = self.at(path);
        self.describe(|| path.clone(), &fs::symlink_metadata(&path)?)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Listed>> {
        let entries = fs::read_dir(self.at(folder))?.map(|entry| {
            let entry = entry?;
            let (name, is_unicode) = name_of(entry.file_name());
            let stat = entry.metadata().and_then(|it| self.describe(|| entry.path(), &it));
            Ok(Listed { name, is_unicode, stat })
        });
        entries.collect()
    }

    fn read_link(&self, path: &str) -> io::Result<String> {
        let target = fs::read_link(self.at(path))?.into_os_string().into_string();
        target.map_err(|_| io::Error::other("the link's target is not UTF-8"))
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(platform::no_follow(OpenOptions::new().read(true)).open(self.at(path))?))
    }

    fn append(&self, path: &str, keep: u64) -> io::Result<Box<dyn File>> {
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(keep == 0);
        let mut file = platform::no_follow(&mut options).open(self.at(path))?;
        if keep > 0 {
            file.set_len(keep)?;
            file.seek(SeekFrom::Start(keep))?;
        }
        Ok(Box::new(file))
    }

    fn create_symlink(&self, path: &str, target: &str) -> io::Result<()> {
        platform::symlink(target, self.at(path))
    }

    fn create_folder(&self, path: &str) -> io::Result<()> {
        fs::create_dir(self.at(path))
    }

    fn set_executable(&self, path: &str, executable: bool) -> io::Result<()> {
        let file = platform::no_follow(OpenOptions::new().read(true)).open(self.at(path))?;
        platform::set_executable(&file, executable).or_else(|error| match self.keeps_executable {
            true => Err(error),
            false => Ok(()),
        })
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        platform::rename(&self.at(from), &self.at(to))
    }

    fn exchange(&self, new: &str, old: &str) -> io::Result<()> {
        let (new, old) = (self.at(new), self.at(old));
        let (was, is) = (fs::symlink_metadata(&old)?, fs::symlink_metadata(&new)?);
        if was.is_file() && is.is_file() && was.permissions() != is.permissions() {
            fs::set_permissions(&new, was.permissions())?;
        }
        platform::exchange(&new, &old)
    }

    fn remove_file(&self, path: &str) -> io::Result<()> {
        fs::remove_file(self.at(path))
    }

    fn remove_empty_folder(&self, path: &str) -> io::Result<()> {
        fs::remove_dir(self.at(path))
    }

    fn remove_tree(&self, path: &str) -> io::Result<()> {
        let path = self.at(path);
        match fs::symlink_metadata(&path)?.is_dir() {
            true => fs::remove_dir_all(path),
            false => fs::remove_file(path),
        }
    }

    fn flush_all(&self) -> io::Result<()> {
        platform::flush_volume(&self.root)
    }

    fn flush(&self, paths: &[&str]) -> io::Result<()> {
        platform::flush(&paths.iter().map(|path| self.at(path)).collect::<Vec<_>>())
    }
}

impl File for fs::File {
    fn stat(&self) -> io::Result<Stat> {
        let metadata = self.metadata()?;
        stat_of(&metadata, &platform::identify_open(self, &metadata)?)
    }

    fn start_write_back(&self) {
        platform::start_write_back(self);
    }

    /// Both are data, which a disk that cannot hold them may round or refuse.
    fn finish(&self, mtime: Time, executable: bool) -> io::Result<()> {
        if executable {
            tolerate_refusal(platform::set_executable(self, true))?;
        }
        mtime.system_time().map_or(Ok(()), |mtime| tolerate_refusal(self.set_modified(mtime)))
    }
}

fn tolerate_refusal(outcome: io::Result<()>) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    outcome.or_else(|error| match error.kind() {
        InvalidInput | PermissionDenied | Unsupported => Ok(()),
        _ => Err(error),
    })
}
