//! Child processes: their ports, their logs, and what Linux says that they use.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tokio::time::{sleep, timeout};

use crate::rig::Trial;

/// How late the end of a timed step may be noticed.
pub(crate) const TICK: Duration = Duration::from_millis(2);

/// The longest that a sync may go without delivering a file, or a command may run.
pub(crate) const PATIENCE: Duration = Duration::from_secs(900);

const START_LIMIT: Duration = Duration::from_secs(90);
const SHOWN_LOG_LINES: usize = 10;

/// Is killed when dropped.
pub(crate) struct Process {
    name: String,
    child: Child,
}

impl Process {
    /// Its output goes to `NAME.log` in the trial's folder.
    pub(crate) fn start(trial: &Trial, name: &str, command: &mut Command) -> Result<Self> {
        let log = trial.dir.join(format!("{name}.log"));
        let log = File::options().create(true).append(true).open(log)?;
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
        let child = child.with_context(|| format!("cannot start {:?}", command.get_program()))?;
        Ok(Self { name: name.to_owned(), child })
    }

    /// Waits for it to exit with success.
    pub(crate) async fn finish(mut self) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < PATIENCE {
            if let Some(status) = self.child.try_wait()? {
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

    pub(crate) fn check_alive(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("{} stopped ({status})", self.name),
            None => Ok(()),
        }
    }

    pub(crate) fn kill(&mut self) -> Result<()> {
        self.child.kill()?;
        self.child.wait()?;
        Ok(())
    }

    pub(crate) fn resident_bytes(&self) -> Result<f64> {
        self.memory("VmRSS:")
    }

    pub(crate) fn peak_resident_bytes(&self) -> Result<f64> {
        self.memory("VmHWM:")
    }

    fn memory(&self, field: &str) -> Result<f64> {
        let status = self.proc("status")?;
        let kib = status.split_whitespace().skip_while(|word| *word != field).nth(1);
        Ok(kib.with_context(|| format!("{} has stopped", self.name))?.parse::<f64>()? * 1024.0)
    }

    /// User and system time so far, in steps of 10 ms.
    pub(crate) fn cpu_seconds(&self) -> Result<f64> {
        let stat = self.proc("stat")?;
        let (_, after_name) = stat.rsplit_once(") ").context("/proc's stat has no name")?;
        let ticks = after_name.split(' ').skip(11).take(2).map(str::parse::<f64>);
        Ok(ticks.sum::<Result<f64, _>>()? / 100.0)
    }

    fn proc(&self, file: &str) -> Result<String> {
        let path = format!("/proc/{}/{file}", self.child.id());
        fs::read_to_string(&path).with_context(|| format!("cannot read {path} of {}", self.name))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = self.kill() {
            eprintln!("cannot stop {}: {error}", self.name);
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

/// Distinct loopback addresses that were free a moment ago.
pub(crate) fn free_addresses(count: usize) -> Result<Vec<SocketAddr>> {
    let listeners: Vec<_> = (0..count)
        .map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
        .collect::<Result<_, _>>()?;
    listeners.iter().map(|listener| Ok(listener.local_addr()?)).collect()
}

/// Prints how each log of a failed trial ends, since the folder is about to go.
pub(crate) fn show_logs(dir: &Path) {
    let paths = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    for path in paths.filter(|path| path.extension().is_some_and(|it| it == "log")) {
        let log = fs::read_to_string(&path).unwrap_or_default();
        eprintln!("{}:", path.display());
        for line in log.lines().skip(log.lines().count().saturating_sub(SHOWN_LOG_LINES)) {
            eprintln!("    {}", line.escape_debug());
        }
    }
}
