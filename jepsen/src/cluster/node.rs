//! One place in the cluster: its ports, its disk and its clock. It outlives processes and node ids.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use rustix::process::Signal;
use tidemark_testbed::{Port, Process};

use super::Volume;
use super::network::Network;

const LOG_FILTER: &str = "tidemark=info,tidemark_raft::transport::listen=debug";

pub(crate) struct Node {
    pub index: usize,
    /// Dropped before the volume that it runs on.
    process: RefCell<Option<Process>>,
    pub volume: Volume,
    client: Port,
    pub peer: Port,
    advertised: SocketAddr,
    ticket: RefCell<Option<String>>,
    /// Variables that only this node has.
    pub env: Vec<(&'static str, String)>,
    log: PathBuf,
    panics: RefCell<Vec<String>>,
    clock: PathBuf,
}

impl Node {
    pub(super) async fn new(
        index: usize,
        volume: Volume,
        out: &Path,
        network: &mut Network,
    ) -> Result<Self> {
        let (client, peer) = (Port::any(), Port::any());
        let advertised = network.front(index, peer.address()).await?;
        let (log, clock) =
            (out.join(format!("node-{index}.log")), volume.path.with_extension("clock"));
        let (process, ticket, env, panics) = Default::default();
        let node = Self {
            index,
            process,
            volume,
            client,
            peer,
            advertised,
            ticket,
            env,
            log,
            panics,
            clock,
        };
        node.shift_clock(0)?;
        Ok(node)
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.client.address())
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.volume.path.join("data")
    }

    /// Gives the process id. A node that once joined keeps the flag, as under a service manager.
    pub(super) fn start(&self, mut serve: Command, faketime: Option<&Path>) -> u32 {
        serve.envs(self.env.iter().cloned());
        serve.env("HOME", &self.volume.path).arg("--data").arg(self.data());
        serve.arg(format!("--listen={}", self.client.address()));
        serve.arg(format!("--peer-listen={}", self.peer.address()));
        serve.arg(format!("--peer-advertise={}", self.advertised));
        serve.args(self.ticket.borrow().iter().map(|ticket| format!("--join={ticket}")));
        if let Some(library) = faketime {
            serve.env("LD_PRELOAD", library).env("FAKETIME_TIMESTAMP_FILE", &self.clock);
            serve.env("FAKETIME_CACHE_DURATION", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
            // The clock fault reads the node's time from what the listener logs.
            serve.env("NO_FAKE_STAT", "1").env("TIDEMARK_LOG", LOG_FILTER);
        }
        self.process.borrow_mut().insert(Process::spawn_bound(&mut serve)).id()
    }

    pub(crate) fn is_running(&self) -> bool {
        self.process.borrow_mut().as_mut().is_some_and(Process::is_running)
    }

    /// Tells whether there was a process to take it.
    pub(crate) fn signal(&self, signal: Signal) -> bool {
        self.process.borrow_mut().as_mut().is_some_and(|process| process.try_signal(signal))
    }

    /// `kill -9`, if it still runs. Gives what the process wrote, which also goes to its log.
    pub(crate) fn kill(&self) -> io::Result<String> {
        let Some(mut process) = self.process.take() else { return Ok(String::new()) };
        // libfaketime removes these only on a clean exit, and trips over them if the id comes again.
        for name in ["faketime_shm", "sem.faketime_sem"] {
            _ = fs::remove_file(format!("/dev/shm/{name}_{}", process.id()));
        }
        process.kill();
        let written = process.log();
        self.note_panics(&written);
        let mut log = File::options().create(true).append(true).open(&self.log)?;
        writeln!(log, "{written}-- ended by {}", jiff::Timestamp::now())?;
        Ok(written)
    }

    /// What the current process has written.
    pub(crate) fn log(&self) -> String {
        self.process.borrow().as_ref().map(Process::log).unwrap_or_default()
    }

    /// The panics that it has logged. In a test build one may end a task and leave the process.
    pub(super) fn take_panics(&self) -> Vec<String> {
        self.note_panics(&self.log());
        self.panics.take()
    }

    fn note_panics(&self, log: &str) {
        let lines = log.lines().filter(|line| line.contains("panicked at"));
        self.panics.borrow_mut().extend(lines.map(|line| format!("node {}: {line}", self.index)));
    }

    /// Its next start makes a new node, which joins by the ticket.
    pub(super) fn wipe(&self, ticket: String) -> Result<()> {
        self.kill()?;
        if self.data().exists() {
            fs::remove_dir_all(self.data())?;
        }
        self.ticket.replace(Some(ticket));
        Ok(())
    }

    /// Shifts the wall clock that this node's process sees, and no other, within a second or two.
    pub(crate) fn shift_clock(&self, seconds: i64) -> io::Result<()> {
        let draft = self.clock.with_extension("draft");
        fs::write(&draft, format!("{seconds:+}\n"))?;
        fs::rename(draft, &self.clock)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Err(error) = self.kill() {
            eprintln!("cannot write {}: {error}", self.log.display());
        }
    }
}
