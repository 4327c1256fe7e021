//! A synced folder, and the files in its `.tidemark/` that others may read or write.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::disk::Native;
use super::engine::{Config, Engine, Purpose};
use super::error::{Doing, Error, Result};
use super::job::Env;
use super::names::STATE_FOLDER;
use super::run::SystemClock;
use super::settings::Settings;
use super::status::{State, Status};
use super::store::Store;

pub(super) const ANSWER_FILE: &str = "answer";

/// The user's word on what is held for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    /// A mass delete was meant, and a swapped disk is to be merged.
    Confirm,
    /// What vanished in a mass delete is to be downloaded again.
    Restore,
}

#[derive(Clone, Debug)]
pub struct Root {
    path: PathBuf,
}

/// The sole right to sync a root. The system takes it back when the process ends.
pub struct Lock {
    _file: File,
}

impl Root {
    /// The folder must exist. Nothing is written to it yet.
    pub fn at(path: &Path) -> io::Result<Self> {
        let path = fs::canonicalize(path)?;
        if path.is_dir() { Ok(Self { path }) } else { Err(io::ErrorKind::NotADirectory.into()) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn file(&self, name: &str) -> PathBuf {
        self.path.join(STATE_FOLDER).join(name)
    }

    /// Tells this folder from another at the same path.
    pub fn fingerprint(&self) -> Option<u64> {
        let stamp = Native::identify(&self.path).ok()?;
        Some(stamp.inode ^ u64::from(stamp.birth) << 32)
    }

    pub fn has_state(&self) -> bool {
        self.file("lock").exists()
    }

    /// Makes the state folder, if there is none.
    pub fn lock(&self) -> Result<Lock> {
        let folder = &mut fs::DirBuilder::new();
        // The trash holds files that may have been in private folders.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(folder, 0o700);
        for name in ["", "staging", "trash"] {
            match folder.create(self.file(name)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                outcome => outcome.doing("make .tidemark")?,
            }
        }
        File::options().append(true).create(true).open(self.file("lock")).doing("make the lock")?;
        self.relock()
    }

    /// Fails, and makes nothing, if the state folder has gone.
    pub(super) fn relock(&self) -> Result<Lock> {
        let file = File::options().append(true).open(self.file("lock")).map_err(Error::RootGone)?;
        // A `status` holds the lock for a moment, to see whether anyone else does.
        for _ in 0..20 {
            match file.try_lock() {
                Ok(()) => return Ok(Lock { _file: file }),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
                Err(TryLockError::Error(error)) => return Err(error).doing("lock the folder"),
            }
        }
        Err(Error::Locked)
    }

    pub fn is_running(&self) -> bool {
        File::open(self.file("lock"))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn settings(&self) -> Result<Settings> {
        let bytes = match fs::read(self.file("settings.toml")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            bytes => bytes.doing("read .tidemark/settings.toml")?,
        };
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        toml::from_str(&text).map_err(|error| {
            let before = &text[..error.span().map_or(0, |span| span.start)];
            Error::Settings(format!(
                "line {}: {}",
                1 + before.matches('\n').count(),
                error.message()
            ))
        })
    }

    pub fn save_settings(&self, settings: &Settings) -> Result<()> {
        let text = toml::to_string(settings).map_err(|error| Error::Settings(error.to_string()))?;
        let file = self.replace("settings.toml", text.as_bytes(), true);
        file.doing("save .tidemark/settings.toml")
    }

    fn replace(&self, name: &str, content: &[u8], durably: bool) -> io::Result<()> {
        let draft = self.file(&format!("{name}.draft"));
        let mut file = File::create(&draft)?;
        file.write_all(content)?;
        if durably {
            file.sync_all()?;
        }
        fs::rename(draft, self.file(name))
    }

    /// Leaves the answer for the sync that is running.
    pub fn send(&self, answer: Answer) -> Result<()> {
        let json = serde_json::to_vec(&answer).expect("plain data");
        self.replace(ANSWER_FILE, &json, false).doing("pass on the answer")
    }

    pub(super) fn take_answer(&self) -> Option<Answer> {
        let json = fs::read(self.file(ANSWER_FILE)).ok()?;
        fs::remove_file(self.file(ANSWER_FILE)).ok()?;
        serde_json::from_slice(&json).ok()
    }

    pub(super) fn publish(&self, status: &Status) {
        let json = serde_json::to_vec(status).expect("plain data");
        if let Err(error) = self.replace("status.json", &json, false) {
            tracing::debug!(%error, "cannot save the status");
        }
    }

    /// What the sync that is running last said. If none is, the folder is compared with what was
    /// last synced, and the server is not asked.
    pub fn status(&self) -> Result<Status> {
        let json = fs::read(self.file("status.json")).unwrap_or_default();
        let last: Status = serde_json::from_slice(&json).unwrap_or_default();
        if self.is_running() { Ok(last) } else { self.survey(last) }
    }

    /// For the holder of the lock, while it cannot start for want of the server.
    pub fn publish_offline(&self, trouble: String) {
        let local = self.survey(Status::default()).unwrap_or_default();
        self.publish(&Status { state: State::Offline, trouble: Some(trouble), ..local });
    }

    fn survey(&self, last: Status) -> Result<Status> {
        let store = self.store(Purpose::DryRun)?;
        let Some(binding) = store.binding()? else { return Ok(last) };
        let (settings, purpose) = (self.settings()?, Purpose::DryRun);
        let (device, device_id) = Default::default();
        let config = Config { binding, settings, device, device_id, purpose, salt: 0 };
        let mut status = Engine::open(self.env()?, store, config)?.survey()?;
        // Why a path failed is known only to the run that tried it.
        status
            .held
            .extend(last.held.into_iter().filter(|held| status.pending.contains(&held.path)));
        status.held.sort();
        status.held.dedup();
        Ok(Status { trouble: last.trouble, ..status })
    }

    pub(super) fn env(&self) -> Result<Env> {
        let disk = Arc::new(Native::new(&self.path).map_err(Error::RootGone)?);
        Ok(Env { disk, clock: Arc::new(SystemClock::new()) })
    }

    pub(super) fn store(&self, purpose: Purpose) -> Result<Store> {
        match self.file("state.db") {
            path if purpose == Purpose::DryRun && !path.exists() => Store::in_memory(),
            path => Store::open(&path),
        }
    }
}
