//! The engine's view of a simulated file system. A hook runs before each call, and may fail it,
//! crash, or do as a user would just then.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tidemark_protocol::Time;

use super::fs::{Body, Fs, Serial};
use crate::sync::disk::{Disk, File, Listed, Stat};
use crate::sync::names::Naming;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Call {
    Stat,
    List,
    Open,
    Read,
    Create,
    Write,
    /// Or an exchange. The path is the one outside the state folder, if either is.
    Rename,
    Remove,
    Flush,
}

type Hook = Box<dyn FnMut(Call, &str, &mut Fs) -> io::Result<()> + Send>;

struct State {
    fs: Fs,
    hook: Hook,
    read_bytes: usize,
}

#[derive(Clone)]
pub(super) struct SimDisk(Arc<Mutex<State>>);

impl SimDisk {
    pub(super) fn new(fs: Fs) -> Self {
        Self(Arc::new(Mutex::new(State { fs, hook: Box::new(|_, _, _| Ok(())), read_bytes: 0 })))
    }

    pub(super) fn fs(&self) -> MappedMutexGuard<'_, Fs> {
        MutexGuard::map(self.0.lock(), |state| &mut state.fs)
    }

    pub(super) fn hook(
        &self,
        hook: impl FnMut(Call, &str, &mut Fs) -> io::Result<()> + Send + 'static,
    ) {
        self.0.lock().hook = Box::new(hook);
    }

    pub(super) fn unhook(&self) {
        self.hook(|_, _, _| Ok(()));
    }

    /// Just before the first such call on a path that ends so.
    pub(super) fn before(
        &self,
        wanted: Call,
        end: &'static str,
        act: impl FnOnce(&mut Fs) + Send + 'static,
    ) {
        let mut act = Some(act);
        self.hook(move |call, path, fs| {
            act.take_if(|_| call == wanted && path.ends_with(end))
                .into_iter()
                .for_each(|it| it(fs));
            Ok(())
        });
    }

    /// Fails every such call on a path that ends so.
    pub(super) fn fail(&self, wanted: Call, end: &'static str, kind: ErrorKind) {
        self.hook(move |call, path, _| match call == wanted && path.ends_with(end) {
            true => Err(kind.into()),
            false => Ok(()),
        });
    }

    /// Since this was last asked.
    pub(super) fn read_bytes(&self) -> usize {
        std::mem::take(&mut self.0.lock().read_bytes)
    }

    fn enter(&self, call: Call, path: &str) -> io::Result<MappedMutexGuard<'_, Fs>> {
        let mut guard = self.0.lock();
        let State { fs, hook, .. } = &mut *guard;
        hook(call, path, fs)?;
        if !fs.is_mounted {
            return Err(ErrorKind::NotFound.into());
        }
        if matches!(call, Call::Create | Call::Rename | Call::Remove)
            && fs.after_power_cut.is_none()
        {
            fs.after_power_cut = Some(fs.inodes.clone());
        }
        Ok(MutexGuard::map(guard, |state| &mut state.fs))
    }

    fn handle(&self, path: &str, serial: Serial, at: u64) -> Box<dyn File> {
        Box::new(Handle { disk: self.clone(), path: path.to_owned(), serial, at: at as usize })
    }
}

fn file(fs: &mut Fs, serial: Serial) -> io::Result<&mut Vec<u8>> {
    match &mut fs.inodes.get_mut(&serial).ok_or(ErrorKind::NotFound)?.body {
        Body::File(bytes) => Ok(bytes),
        _ => Err(io::Error::other("not a file")),
    }
}

impl Disk for SimDisk {
    fn naming(&self) -> Naming {
        self.fs().ways.naming
    }

    fn check_root(&self) -> io::Result<()> {
        self.fs().is_mounted.then_some(()).ok_or(ErrorKind::NotFound.into())
    }

    fn stat(&self, path: &str) -> io::Result<Stat> {
        let fs = self.enter(Call::Stat, path)?;
        fs.stat(fs.find(path)?)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Listed>> {
        let fs = self.enter(Call::List, folder)?;
        let entries = fs.children(fs.find(folder)?)?.values().map(|(name, serial)| Listed {
            name: name.parse().unwrap(),
            is_unicode: true,
            stat: fs.stat(*serial),
        });
        Ok(entries.collect())
    }

    fn read_link(&self, path: &str) -> io::Result<String> {
        let fs = self.enter(Call::Open, path)?;
        match &fs.inodes[&fs.find(path)?].body {
            Body::Symlink(target) => Ok(target.clone()),
            _ => Err(ErrorKind::InvalidInput.into()),
        }
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn File>> {
        let mut fs = self.enter(Call::Open, path)?;
        let serial = fs.find(path)?;
        file(&mut fs, serial)?;
        Ok(self.handle(path, serial, 0))
    }

    fn append(&self, path: &str, keep: u64) -> io::Result<Box<dyn File>> {
        let mut fs = self.enter(Call::Create, path)?;
        let serial = fs.find(path).or_else(|_| fs.create(path, Body::File(Vec::new())))?;
        file(&mut fs, serial)?.truncate(keep as usize);
        fs.touch(serial, None);
        Ok(self.handle(path, serial, keep))
    }

    fn create_symlink(&self, path: &str, target: &str) -> io::Result<()> {
        self.enter(Call::Create, path)?.create(path, Body::Symlink(target.to_owned())).map(drop)
    }

    fn create_folder(&self, path: &str) -> io::Result<()> {
        self.enter(Call::Create, path)?.create(path, Body::Folder(BTreeMap::new())).map(drop)
    }

    fn set_executable(&self, path: &str, executable: bool) -> io::Result<()> {
        let mut fs = self.enter(Call::Write, path)?;
        let serial = fs.find(path)?;
        file(&mut fs, serial)?;
        fs.chmod(path, executable);
        Ok(())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let outside = if to.contains(".tidemark/") { from } else { to };
        self.enter(Call::Rename, outside)?.move_entry(from, to)
    }

    fn exchange(&self, new: &str, old: &str) -> io::Result<()> {
        if !self.fs().ways.exchanges {
            return Err(ErrorKind::Unsupported.into());
        }
        let mut fs = self.enter(Call::Rename, old)?;
        let (ours, theirs) = (fs.find(new)?, fs.find(old)?);
        let executable = fs.inodes[&theirs].executable;
        fs.inodes.get_mut(&ours).unwrap().executable = executable;
        for (path, serial) in [(new, theirs), (old, ours)] {
            fs.link(path, Some(serial));
            fs.touch(serial, None);
        }
        Ok(())
    }

    fn remove_file(&self, path: &str) -> io::Result<()> {
        let mut fs = self.enter(Call::Remove, path)?;
        match fs.children(fs.find(path)?) {
            Ok(_) => Err(ErrorKind::IsADirectory.into()),
            Err(_) => fs.unlink(path),
        }
    }

    fn remove_empty_folder(&self, path: &str) -> io::Result<()> {
        let mut fs = self.enter(Call::Remove, path)?;
        match fs.children(fs.find(path)?)?.is_empty() {
            true => fs.unlink(path),
            false => Err(ErrorKind::DirectoryNotEmpty.into()),
        }
    }

    fn remove_tree(&self, path: &str) -> io::Result<()> {
        self.enter(Call::Remove, path)?.unlink(path)
    }

    fn flush_all(&self) -> io::Result<()> {
        self.enter(Call::Flush, "")?.after_power_cut = None;
        Ok(())
    }

    fn flush(&self, paths: &[&str]) -> io::Result<()> {
        let mut fs = self.enter(Call::Flush, paths.first().unwrap_or(&""))?;
        for path in paths {
            let serial = fs.find(path)?;
            fs.inodes.get_mut(&serial).unwrap().is_flushed = true;
            fs.after_power_cut = None;
        }
        Ok(())
    }
}

struct Handle {
    disk: SimDisk,
    path: String,
    serial: Serial,
    at: usize,
}

impl Read for Handle {
    /// A few bytes at a time, so that a write can fall between two reads.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut fs = self.disk.enter(Call::Read, &self.path)?;
        let bytes = file(&mut fs, self.serial)?;
        let most = buffer.len().min(bytes.len() / 2 + 1);
        let read = bytes.get(self.at..).unwrap_or_default().read(&mut buffer[..most])?;
        drop(fs);
        self.at += read;
        self.disk.0.lock().read_bytes += read;
        Ok(read)
    }
}

impl Write for Handle {
    fn write(&mut self, content: &[u8]) -> io::Result<usize> {
        let mut fs = self.disk.enter(Call::Write, &self.path)?;
        file(&mut fs, self.serial)?.extend(content);
        fs.inodes.get_mut(&self.serial).unwrap().is_flushed = false;
        let now = fs.now();
        fs.touch(self.serial, Some(now));
        Ok(content.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Handle {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(at) = to else { return Err(ErrorKind::Unsupported.into()) };
        self.at = at as usize;
        Ok(at)
    }
}

impl File for Handle {
    fn stat(&self) -> io::Result<Stat> {
        self.disk.enter(Call::Stat, &self.path)?.stat(self.serial)
    }

    fn start_write_back(&self) {}

    fn finish(&self, mtime: Time, executable: bool) -> io::Result<()> {
        let mut fs = self.disk.enter(Call::Write, &self.path)?;
        fs.inodes.get_mut(&self.serial).ok_or(ErrorKind::NotFound)?.executable = executable;
        fs.touch(self.serial, Some(mtime));
        Ok(())
    }
}
