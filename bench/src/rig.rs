//! What all rows share: the programs, the sizes, and the way that trials take turns.

use std::cell::RefCell;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tidemark_testbed::Port;
use tokio::time::sleep;

use crate::process;

/// How much work the rows do.
pub(crate) struct Scale {
    pub(crate) runs: usize,
    pub(crate) warm_up: Duration,
    pub(crate) load: Duration,
    /// How long an idle process is watched.
    pub(crate) idle: Duration,
    /// Before a trial. For 5 s after a delete, ext4 may be slow to make files.
    pub(crate) rest: Duration,
    /// The part of the source tree that is synced, the part that is renamed, and the part that is searched.
    pub(crate) tree: &'static str,
    pub(crate) renamed: &'static str,
    pub(crate) searched: &'static str,
    pub(crate) big_file_bytes: usize,
    pub(crate) unchanged_files: usize,
    pub(crate) most_files: usize,
    pub(crate) edits: usize,
    pub(crate) polls: usize,
}

impl Scale {
    pub(crate) const FULL: Self = Self {
        runs: 3,
        warm_up: Duration::from_secs(2),
        load: Duration::from_secs(8),
        idle: Duration::from_secs(20),
        rest: Duration::from_secs(6),
        tree: "tree",
        renamed: "tree/Documentation",
        searched: "linux",
        big_file_bytes: 1 << 30,
        unchanged_files: 100_000,
        most_files: 1_000_000,
        edits: 10,
        polls: 10_000,
    };

    pub(crate) const QUICK: Self = Self {
        runs: 1,
        warm_up: Duration::from_millis(500),
        load: Duration::from_secs(2),
        idle: Duration::from_secs(3),
        rest: Duration::ZERO,
        tree: "tree/net",
        renamed: "tree/kernel",
        searched: "tree/net",
        big_file_bytes: 64 << 20,
        unchanged_files: 5000,
        most_files: 10_000,
        edits: 3,
        polls: 1000,
    };
}

pub(crate) struct Rig {
    pub(crate) tidemark: PathBuf,
    pub(crate) peers: PathBuf,
    pub(crate) scratch: PathBuf,
    pub(crate) scale: Scale,
}

/// One system's turn, in a folder of its own.
pub(crate) struct Trial<'a> {
    pub(crate) rig: &'a Rig,
    pub(crate) dir: &'a Path,
    ports: RefCell<Vec<Port>>,
}

impl Rig {
    pub(crate) async fn trial<T>(&self, work: impl AsyncFnOnce(&Trial) -> Result<T>) -> Result<T> {
        fs::create_dir_all(&self.scratch)?;
        let dir = tempfile::tempdir_in(&self.scratch)?;
        rustix::fs::sync();
        sleep(self.scale.rest).await;
        let result = work(&Trial { rig: self, dir: dir.path(), ports: RefCell::default() }).await;
        result.inspect_err(|_| process::show_logs(dir.path()))
    }

    /// Runs the trial, and gives each of its measures over all the runs.
    pub(crate) async fn runs<const N: usize>(
        &self,
        trial: impl AsyncFn(&Trial) -> Result<[f64; N]>,
    ) -> Result<[Vec<f64>; N]> {
        let mut all = [const { Vec::new() }; N];
        for _ in 0..self.scale.runs {
            let measures = self.trial(&trial).await?;
            all.iter_mut().zip(measures).for_each(|(samples, measure)| samples.push(measure));
        }
        Ok(all)
    }

    /// Gives each run's result for each side. They take turns to go first, so drift favours neither.
    pub(crate) async fn alternate<T>(
        &self,
        ours: impl AsyncFn(&Trial) -> Result<T>,
        peer: impl AsyncFn(&Trial) -> Result<T>,
    ) -> Result<Sides<T>> {
        let mut sides = Sides { ours: Vec::new(), peer: Vec::new() };
        for run in 0..self.scale.runs {
            for our_turn in [run % 2 == 0, run % 2 == 1] {
                if our_turn {
                    sides.ours.push(self.trial(&ours).await.context("Tidemark's trial")?);
                } else {
                    sides.peer.push(self.trial(&peer).await.context("the peer's trial")?);
                }
            }
        }
        Ok(sides)
    }
}

impl Trial<'_> {
    /// Has none of the caller's environment, so that no setting or proxy there changes the result.
    pub(crate) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.dir).current_dir(self.dir);
        command
    }

    pub(crate) fn peer(&self, name: &str) -> Command {
        self.command(&self.rig.peers.join(name))
    }

    /// On loopback, and kept from others until the trial ends.
    pub(crate) fn address(&self) -> SocketAddr {
        self.ports.borrow_mut().push_mut(Port::any()).address()
    }

    pub(crate) fn addresses(&self, count: usize) -> Vec<SocketAddr> {
        (0..count).map(|_| self.address()).collect()
    }

    pub(crate) fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.dir.join(name);
        fs::create_dir_all(&path)?;
        Ok(path)
    }
}

pub(crate) struct Sides<T> {
    pub(crate) ours: Vec<T>,
    pub(crate) peer: Vec<T>,
}
