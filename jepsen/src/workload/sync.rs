//! Real `tidemark sync` daemons, whose folders are edited while the faults strike, and which are
//! themselves killed now and then. After the faults every folder must come to equal the namespace,
//! and the server must hold the last bytes that each device saved under each name in `kept/`.
//!
//! In `churn/` things are also renamed and deleted, so it is checked only for convergence.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Result, ensure};
use rand::RngExt;
use rand::rngs::StdRng;
use serde::Serialize;
use tidemark_protocol::wire::Entry;
use tidemark_protocol::{Chunk, Hash, NamespaceId, manifest_hash};
use tidemark_testbed::Process;

use super::{Actor, Counter, Workload};
use crate::history::Log;
use crate::service::{RECOVERY_LIMIT, Service, eventually, snapshot};

const DEVICES: usize = 3;

/// One step in this many edits a folder, since an edit is work for every daemon.
const STEPS_PER_EDIT: u32 = 3;

/// A file's manifest hash, or `None` for a folder, by path.
type Tree = BTreeMap<String, Option<Hash>>;

/// The first field is the device.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "f", content = "value", rename_all = "lowercase")]
enum Call {
    Save(usize, String, u64),
    Rename(usize, String, String),
    Remove(usize, String),
    Crash(usize),
}

pub(super) struct Devices {
    namespace: NamespaceId,
    scratch: PathBuf,
    daemons: RefCell<Vec<Process>>,
    /// A reply tells whether the edit could be made: a daemon may have moved its subject away.
    log: Log<Call, bool>,
    contents: Counter,
}

impl Workload for Devices {
    const NAME: &str = "sync";

    async fn open(service: &Service, scratch: &Path) -> Result<Self> {
        let namespace = service.new_namespace(Self::NAME).await?;
        let (daemons, log, contents) = Default::default();
        let devices = Self { namespace, scratch: scratch.to_owned(), daemons, log, contents };
        for device in 0..DEVICES {
            fs::create_dir_all(devices.folder(device))?;
            devices.daemons.borrow_mut().push(devices.start(service, device));
        }
        Ok(devices)
    }

    async fn step(&self, actor: &mut Actor<'_>) {
        let (service, rng) = (actor.service, &mut actor.rng);
        if !rng.random_ratio(1, STEPS_PER_EDIT) {
            return;
        }
        let device = rng.random_range(..DEVICES);
        let kept = format!("kept/{}", rng.random_range(0..20));
        let call = match rng.random_range(0..50) {
            0 => Call::Crash(device),
            1..6 => Call::Remove(device, churned(rng)),
            6..14 => Call::Rename(device, churned(rng), churned(rng)),
            14..30 => Call::Save(device, churned(rng) + "/file", self.contents.next()),
            _ => Call::Save(device, kept, self.contents.next()),
        };
        let request = async |_: &_| Ok(self.carry_out(service, &call).is_ok());
        actor.perform(&self.log, call.clone(), request).await;
    }

    async fn check(&self, actor: &mut Actor<'_>) -> Result<Vec<String>> {
        let service = actor.service;
        let converged = eventually(RECOVERY_LIMIT, async || self.compare(service).await).await;
        let mut complaints = Vec::from_iter(converged.err().map(|why| format!("{why:#}")));
        for (device, daemon) in self.daemons.borrow_mut().iter_mut().enumerate() {
            fs::write(self.scratch.join(format!("{device}.log")), daemon.log())?;
            if !daemon.is_running() {
                complaints.push(format!("the daemon of device {device} ended by itself"));
            }
        }
        let versions = service.feed(self.namespace).await?.into_iter();
        let held: HashSet<_> = versions.filter_map(|change| describe(change.entry).1).collect();
        let mut last_saved = BTreeMap::new();
        for op in self.log.borrow().iter().filter(|op| op.outcome.ok() == Some(&true)) {
            if let Call::Save(device, path, content) = &op.call
                && path.starts_with("kept/")
            {
                last_saved.insert((*device, path.clone()), content.to_string());
            }
        }
        last_saved.retain(|_, content| !held.contains(&hash(content.as_bytes())));
        complaints.extend(last_saved.iter().map(|((device, path), content)| {
            format!("device {device} saved {content} as {path}, and the server never got it")
        }));
        Ok(complaints)
    }
}

impl Devices {
    fn folder(&self, device: usize) -> PathBuf {
        self.scratch.join(device.to_string())
    }

    fn start(&self, service: &Service, device: usize) -> Process {
        let mut command = service.command(device);
        command.env("HOME", &self.scratch).arg("sync").arg(self.folder(device));
        command.args([format!("--namespace={}", self.namespace), format!("--device=d{device}")]);
        Process::spawn_bound(&mut command)
    }

    fn carry_out(&self, service: &Service, call: &Call) -> io::Result<()> {
        match call {
            // As an editor does it.
            Call::Save(device, path, content) => {
                let (draft, path) = (self.scratch.join("draft"), self.folder(*device).join(path));
                fs::create_dir_all(path.parent().expect("it is in a folder"))?;
                fs::write(&draft, content.to_string())?;
                fs::rename(draft, path)
            }
            Call::Rename(device, from, to) => {
                fs::rename(self.folder(*device).join(from), self.folder(*device).join(to))
            }
            Call::Remove(device, path) => fs::remove_dir_all(self.folder(*device).join(path)),
            &Call::Crash(device) => {
                let daemon = &mut self.daemons.borrow_mut()[device];
                // One that ended by itself stays down, for the check to find.
                if daemon.is_running() {
                    daemon.kill();
                    *daemon = self.start(service, device);
                }
                Ok(())
            }
        }
    }

    async fn compare(&self, service: &Service) -> Result<()> {
        let (_, entries) = snapshot(&service.patient, self.namespace).await?;
        let remote: Tree = entries.into_iter().map(describe).collect();
        for device in 0..DEVICES {
            let local = scan(&self.folder(device))?;
            let differs = |path: &&String| local.get(*path) != remote.get(*path);
            let odd: Vec<_> = local.keys().chain(remote.keys()).filter(differs).take(5).collect();
            ensure!(odd.is_empty(), "device {device} did not converge: it differs at {odd:?}");
        }
        Ok(())
    }
}

fn churned(rng: &mut StdRng) -> String {
    let depth = rng.random_range(1..=2);
    (0..depth).fold("churn".to_owned(), |path, _| format!("{path}/{}", rng.random_range(0..3)))
}

fn describe(entry: Entry) -> (String, Option<Hash>) {
    (entry.path, entry.version.map(|version| version.manifest_hash))
}

/// These files are never empty, and are too short to be cut.
fn hash(content: &[u8]) -> Hash {
    manifest_hash(&[Chunk::of(content)])
}

fn scan(root: &Path) -> Result<Tree> {
    let walk = walkdir::WalkDir::new(root).min_depth(1).into_iter();
    let entries = walk.filter_entry(|entry| entry.file_name() != ".tidemark").map(|entry| {
        let entry = entry?;
        let content = entry.file_type().is_file().then(|| fs::read(entry.path())).transpose()?;
        let path = entry.path().strip_prefix(root)?.to_string_lossy().into_owned();
        Ok((path, content.as_deref().map(hash)))
    });
    entries.collect()
}
