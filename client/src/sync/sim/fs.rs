//! A file system in memory, with inodes that are used again, a coarse clock, and a choice of ways
//! with names. Its methods are what a user or another program does.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use tidemark_protocol::wire::Kind;
use tidemark_protocol::{Case, Time};

use super::SimClock;
use crate::sync::disk::{Stamp, Stat};
use crate::sync::job::Clock;
use crate::sync::names::{Naming, STATE_FOLDER, join, split};

#[derive(Clone, Copy, Debug)]
pub(super) struct Ways {
    pub naming: Naming,
    /// Stores a name in another Unicode form than it was given in.
    pub respells: bool,
    pub exchanges: bool,
    pub keeps_birth: bool,
    pub tick_nanos: i128,
}

impl Ways {
    pub(super) const LINUX: Self = Self {
        naming: Naming { folding: None, windows: false },
        respells: false,
        exchanges: true,
        keeps_birth: true,
        tick_nanos: 4_000_001,
    };
    /// HFS+.
    pub(super) const MAC: Self = Self {
        naming: Naming { folding: Some(Case::Insensitive), windows: false },
        respells: true,
        ..Self::LINUX
    };
    pub(super) const WINDOWS: Self = Self {
        naming: Naming { folding: Some(Case::Insensitive), windows: true },
        exchanges: false,
        ..Self::LINUX
    };
    pub(super) const FAT: Self =
        Self { keeps_birth: false, tick_nanos: 2_000_000_000, ..Self::WINDOWS };
}

/// Unlike an inode's number, it is never used again.
pub(super) type Serial = u32;

const ROOT: Serial = 1;

#[derive(Clone)]
pub(super) enum Body {
    /// By folded name.
    Folder(BTreeMap<String, (String, Serial)>),
    File(Vec<u8>),
    Symlink(String),
}

#[derive(Clone)]
pub(super) struct Inode {
    pub body: Body,
    pub stamp: Stamp,
    pub executable: bool,
    /// Whether its bytes would survive a power cut.
    pub is_flushed: bool,
}

pub(super) struct Fs {
    pub ways: Ways,
    pub inodes: BTreeMap<Serial, Inode>,
    /// What the watcher has yet to pass on.
    pub events: Vec<String>,
    /// The names as a power cut would leave them, if any change has not been flushed.
    pub after_power_cut: Option<BTreeMap<Serial, Inode>>,
    pub is_mounted: bool,
    clock: Arc<SimClock>,
    serials: Serial,
}

impl Fs {
    pub(super) fn new(ways: Ways, clock: Arc<SimClock>) -> Self {
        let (inodes, events) = Default::default();
        let mut fs = Self {
            ways,
            inodes,
            events,
            after_power_cut: None,
            is_mounted: true,
            clock,
            serials: 0,
        };
        fs.allocate(Body::Folder(BTreeMap::new()), 0);
        for folder in ["", "/staging", "/trash"] {
            fs.mkdir(&format!("{STATE_FOLDER}{folder}"));
        }
        fs
    }

    fn allocate(&mut self, body: Body, volume: u32) -> Serial {
        self.serials += 1;
        let mut used: Vec<_> = self.inodes.values().map(|inode| inode.stamp.inode).collect();
        used.sort_unstable();
        let inode = (1..).find(|number| used.binary_search(number).is_err()).unwrap();
        let birth = if self.ways.keeps_birth { self.serials } else { 0 };
        let volume = if matches!(body, Body::Folder(_)) { volume } else { 0 };
        let stamp = Stamp { inode, birth, volume, ..Stamp::default() };
        self.inodes
            .insert(self.serials, Inode { body, stamp, executable: false, is_flushed: true });
        self.touch(self.serials, Some(self.clock.now()));
        self.serials
    }

    /// Sets the ctime, and perhaps the mtime.
    pub(super) fn touch(&mut self, serial: Serial, mtime: Option<Time>) {
        let round =
            |time: Time| time.unix_nanos() - time.unix_nanos().rem_euclid(self.ways.tick_nanos);
        let inode = self.inodes.get_mut(&serial).unwrap();
        inode.stamp.size = match &inode.body {
            Body::Folder(_) => return,
            Body::File(bytes) => bytes.len() as u64,
            Body::Symlink(target) => target.len() as u64,
        };
        inode.stamp.ctime = round(self.clock.now()) as i64;
        inode.stamp.mtime = mtime.map_or(inode.stamp.mtime, |it| Time::from_unix_nanos(round(it)));
    }

    pub(super) fn now(&self) -> Time {
        self.clock.now()
    }

    pub(super) fn children(
        &self,
        folder: Serial,
    ) -> io::Result<&BTreeMap<String, (String, Serial)>> {
        match &self.inodes[&folder].body {
            Body::Folder(children) => Ok(children),
            _ => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub(super) fn find(&self, path: &str) -> io::Result<Serial> {
        path.split_terminator('/').try_fold(ROOT, |folder, name| {
            let child = self.children(folder)?.get(&*self.ways.naming.fold(name));
            child.map(|&(_, serial)| serial).ok_or(ErrorKind::NotFound.into())
        })
    }

    pub(super) fn stat(&self, serial: Serial) -> io::Result<Stat> {
        let inode = self.inodes.get(&serial).ok_or(ErrorKind::NotFound)?;
        let kind = match inode.body {
            Body::Folder(_) => Kind::Folder,
            Body::File(_) => Kind::File,
            Body::Symlink(_) => Kind::Symlink,
        };
        let executable = (!self.ways.naming.windows).then_some(inode.executable);
        Ok(Stat { kind: Some(kind), executable, stamp: inode.stamp })
    }

    pub(super) fn notify(&mut self, path: &str) {
        if !path.starts_with(STATE_FOLDER) || path.starts_with(".tidemarki") {
            self.events.push(path.to_owned());
        }
    }

    /// Sets or clears a name, and gives what had it.
    pub(super) fn link(&mut self, path: &str, serial: Option<Serial>) -> Option<Serial> {
        let (folder, name) = split(path);
        let (folder, key) = (self.find(folder).unwrap(), self.ways.naming.fold(name).into_owned());
        let name =
            if self.ways.respells { name.replace('\u{e9}', "e\u{301}") } else { name.into() };
        self.notify(path);
        let Body::Folder(children) = &mut self.inodes.get_mut(&folder).unwrap().body else {
            unreachable!("the caller has checked")
        };
        let old = children.remove(&key).map(|(_, old)| old);
        children.extend(serial.map(|serial| (key, (name, serial))));
        old
    }

    /// The volume that a new entry at the path would be on.
    fn vacancy(&self, path: &str) -> io::Result<u32> {
        let (folder, name) = split(path);
        let folder = self.find(folder)?;
        self.children(folder)?;
        let parsed = name.parse().map_err(|_| ErrorKind::InvalidFilename)?;
        match self.find(path) {
            _ if self.ways.naming.fit(&parsed) != parsed => Err(ErrorKind::InvalidFilename.into()),
            Ok(_) => Err(ErrorKind::AlreadyExists.into()),
            Err(_) => Ok(self.inodes[&folder].stamp.volume),
        }
    }

    pub(super) fn create(&mut self, path: &str, body: Body) -> io::Result<Serial> {
        let serial = self.allocate(body, self.vacancy(path)?);
        self.link(path, Some(serial));
        Ok(serial)
    }

    pub(super) fn move_entry(&mut self, from: &str, to: &str) -> io::Result<()> {
        let (serial, volume) = (self.find(from)?, self.vacancy(to)?);
        let mut above = to.match_indices('/').map(|(end, _)| self.find(&to[..end]).ok());
        if above.any(|folder| folder == Some(serial)) {
            return Err(ErrorKind::InvalidInput.into());
        } else if volume != self.inodes[&self.find(split(from).0)?].stamp.volume {
            return Err(ErrorKind::CrossesDevices.into());
        }
        self.link(from, None);
        self.link(to, Some(serial));
        self.touch(serial, None);
        Ok(())
    }

    pub(super) fn unlink(&mut self, path: &str) -> io::Result<()> {
        self.find(path)?;
        let mut doomed = Vec::from_iter(self.link(path, None));
        while let Some(serial) = doomed.pop() {
            if let Body::Folder(children) = self.inodes.remove(&serial).unwrap().body {
                doomed.extend(children.into_values().map(|(_, serial)| serial));
            }
        }
        Ok(())
    }

    /// Names are journalled in order, so what the user has done vouches for all before it.
    fn by_user<T>(&mut self, outcome: io::Result<T>) -> T {
        self.after_power_cut = None;
        outcome.unwrap()
    }

    pub(super) fn mkdir(&mut self, path: &str) {
        if self.find(path).is_err() {
            self.mkdir(split(path).0);
            let made = self.create(path, Body::Folder(BTreeMap::new()));
            self.by_user(made);
        }
    }

    /// In place, if the file is there.
    pub(super) fn write(&mut self, path: &str, content: impl AsRef<[u8]>) {
        self.mkdir(split(path).0);
        let file = self.find(path).or_else(|_| self.create(path, Body::File(Vec::new())));
        let serial = self.by_user(file);
        let inode = self.inodes.get_mut(&serial).unwrap();
        (inode.body, inode.is_flushed) = (Body::File(content.as_ref().to_vec()), true);
        self.set_mtime(path, self.now());
    }

    pub(super) fn write_keeping_mtime(&mut self, path: &str, content: impl AsRef<[u8]>) {
        let mtime = self.stamp(path).mtime;
        self.write(path, content);
        self.set_mtime(path, mtime);
    }

    pub(super) fn set_mtime(&mut self, path: &str, mtime: Time) {
        let serial = self.by_user(self.find(path));
        self.touch(serial, Some(mtime));
        self.notify(path);
    }

    pub(super) fn chmod(&mut self, path: &str, executable: bool) {
        let serial = self.by_user(self.find(path));
        self.inodes.get_mut(&serial).unwrap().executable = executable;
        self.touch(serial, None);
        self.notify(path);
    }

    pub(super) fn symlink(&mut self, path: &str, target: &str) {
        let made = self.create(path, Body::Symlink(target.to_owned()));
        self.by_user(made);
    }

    /// Over whatever is there.
    pub(super) fn rename(&mut self, from: &str, to: &str) {
        self.mkdir(split(to).0);
        let serial = self.by_user(self.find(from));
        if self.find(to).is_ok_and(|occupant| occupant != serial) {
            self.remove(to);
        }
        self.link(from, None);
        self.link(to, Some(serial));
        self.touch(serial, None);
    }

    pub(super) fn remove(&mut self, path: &str) {
        let removed = self.unlink(path);
        self.by_user(removed);
    }

    /// Puts a new volume at the path. To unmount it, link what this gives back.
    pub(super) fn mount(&mut self, path: &str, volume: u32) -> Option<Serial> {
        let top = self.allocate(Body::Folder(BTreeMap::new()), volume);
        self.link(path, Some(top))
    }

    pub(super) fn stamp(&self, path: &str) -> Stamp {
        self.inodes[&self.find(path).unwrap()].stamp
    }

    /// All below a folder, but for state folders.
    pub(super) fn walk(&self, folder: &str) -> Vec<(String, &Inode)> {
        let mut found = Vec::new();
        let children = self.find(folder).and_then(|folder| self.children(folder));
        for (name, serial) in children.into_iter().flat_map(BTreeMap::values) {
            if name != STATE_FOLDER {
                found.push((join(folder, name), &self.inodes[serial]));
                found.extend(self.walk(&join(folder, name)));
            }
        }
        found
    }

    /// As `folder/`, `file=content` or `link->target`. A folder shows only if it is empty.
    pub(super) fn listing(&self, folder: &str) -> Vec<String> {
        let lines = self.walk(folder).into_iter().filter_map(|(path, inode)| match &inode.body {
            Body::Folder(children) => children.is_empty().then(|| format!("{path}/")),
            Body::File(bytes) => Some(format!("{path}={}", String::from_utf8_lossy(bytes))),
            Body::Symlink(target) => Some(format!("{path}->{target}")),
        });
        let mut lines: Vec<_> = lines.collect();
        lines.sort();
        lines
    }

    /// Names go back to some moment since the last flush, and bytes that were not flushed are lost.
    pub(super) fn cut_power(&mut self) {
        if let Some(mut earlier) = self.after_power_cut.take() {
            for (serial, inode) in &mut earlier {
                inode.is_flushed &= self.inodes.get(serial).is_none_or(|now| now.is_flushed);
            }
            self.inodes = earlier;
        }
        for inode in self.inodes.values_mut().filter(|inode| !inode.is_flushed) {
            if let Body::File(bytes) = &mut inode.body {
                bytes.fill(0);
            }
            inode.is_flushed = true;
        }
    }
}
