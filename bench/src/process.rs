//! The test bed's processes, with errors in place of panics, so that a row that fails spares the rest.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tokio::time::{sleep, timeout};

use crate::rig::Trial;

/// How late the end of a timed step may be noticed.
pub(crate) const TICK: Duration = Duration::from_millis(2);

/// The longest that a sync may go without delivering a file, or a command may run.
pub(crate) const PATIENCE: Duration = Duration::from_secs(900);

const START_LIMIT: Duration = Duration::from_secs(90);

/// Is killed when dropped, and leaves the end of its output in the trial's folder.
pub(crate) struct Process {
    name: String,
    inner: tidemark_testbed::Process,
    log: PathBuf,
}

impl Process {
    pub(crate) fn start(trial: &Trial, name: &str, command: &mut Command) -> Result<Self> {
        let inner = tidemark_testbed::Process::try_spawn(command.stdin(Stdio::null()))?;
        Ok(Self { name: name.to_owned(), inner, log: trial.dir.join(format!("{name}.log")) })
    }

    /// Waits for it to exit with success.
    pub(crate) async fn finish(mut self) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < PATIENCE {
            if let Some(status) = self.inner.status() {
                ensure!(status.success(), "{} failed ({status})", self.name);
                return Ok(());
            }
            sleep(TICK).await;
        }
        bail!("{} still runs after {PATIENCE:?}", self.name)
    }

    /// Waits for the probe's first success.
    pub(crate) async fn ready<T>(&mut self, probe: impl AsyncFn() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            self.check_alive()?;
            match async { timeout(START_LIMIT, probe()).await? }.await {
                Err(_) if started.elapsed() < START_LIMIT => sleep(25 * TICK).await,
                result => return result.with_context(|| format!("{} is not ready", self.name)),
            }
        }
    }

    pub(crate) fn has_said(&self, words: &str) -> bool {
        self.inner.log().contains(words)
    }

    pub(crate) fn check_alive(&mut self) -> Result<()> {
        match self.inner.status() {
            Some(status) => bail!("{} stopped ({status})", self.name),
            None => Ok(()),
        }
    }

    pub(crate) fn kill(&mut self) {
        self.inner.kill();
    }

    pub(crate) fn resident_bytes(&self) -> Result<f64> {
        self.measured(self.inner.rss_bytes()).map(|bytes| bytes as f64)
    }

    pub(crate) fn peak_resident_bytes(&self) -> Result<f64> {
        self.measured(self.inner.peak_rss_bytes()).map(|bytes| bytes as f64)
    }

    pub(crate) fn cpu_seconds(&self) -> Result<f64> {
        self.measured(self.inner.cpu_time()).map(|time| time.as_secs_f64())
    }

    fn measured<T>(&self, reading: Option<T>) -> Result<T> {
        reading.with_context(|| format!("{} has stopped", self.name))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = fs::write(&self.log, self.inner.log_end()) {
            eprintln!("cannot write {}: {error}", self.log.display());
        }
    }
}

/// The share of a core that the busiest of the processes takes over the window.
pub(crate) async fn cpu_share(processes: &mut [Process], window: Duration) -> Result<f64> {
    let before = processes.iter().map(Process::cpu_seconds).collect::<Result<Vec<_>>>()?;
    sleep(window).await;
    let mut most = 0f64;
    for (process, before) in processes.iter_mut().zip(before) {
        process.check_alive()?;
        most = most.max(process.cpu_seconds()? - before);
    }
    Ok(most / window.as_secs_f64())
}

/// Waits until the processes have all but stopped working.
pub(crate) async fn settle(processes: &mut [Process]) -> Result<()> {
    let started = Instant::now();
    while cpu_share(processes, Duration::from_millis(500)).await? > 0.05 {
        ensure!(started.elapsed() < START_LIMIT, "still busy {START_LIMIT:?} after the work");
    }
    Ok(())
}

/// Prints how each log of a failed trial ends, since the folder is about to go.
pub(crate) fn show_logs(dir: &Path) {
    let paths = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    for path in paths.filter(|path| path.extension().is_some_and(|it| it == "log")) {
        let log = fs::read_to_string(&path).unwrap_or_default();
        eprintln!("{}:", path.display());
        for line in log.lines() {
            eprintln!("    {}", line.escape_debug());
        }
    }
}
