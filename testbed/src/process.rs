//! A child process, with its output in files, so that it never waits for a reader.

use std::process::{Child, Command, ExitStatus};
use std::time::Duration;
use std::{fs, io};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::{PATIENCE, wait_within};

/// The end of a log is where a failure shows.
const SHOWN_LINES: usize = 60;

pub struct Process {
    title: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// How a process ended.
#[derive(Debug)]
pub struct Exit {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
    /// As last seen while it was awaited; zero where the system does not tell.
    pub peak_data_bytes: u64,
}

impl Exit {
    /// Its stdout, having checked that it succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        String::from_utf8(self.stdout).unwrap()
    }

    /// Its stderr, having checked that it failed and said `words`.
    #[track_caller]
    pub fn failed_with(self, words: &str) -> String {
        assert_eq!(self.code, Some(1), "{}", self.stderr);
        assert!(self.stderr.contains(words), "expected {words:?} in: {}", self.stderr);
        self.stderr
    }
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::try_spawn(command).unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn try_spawn(command: &mut Command) -> io::Result<Self> {
        let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
        command.stdout(stdout.reopen()?).stderr(stderr.reopen()?);
        let title = format!("{:?} {:?}", command.get_program(), Vec::from_iter(command.get_args()));
        let failed = |error| io::Error::other(format!("cannot run {title}: {error}"));
        let child = command.spawn().map_err(failed)?;
        Ok(Self { title, child, stdout, stderr })
    }

    /// The same, but on Linux it is killed when the calling thread ends, however that comes about.
    pub fn spawn_bound(command: &mut Command) -> Self {
        #[cfg(target_os = "linux")]
        {
            use std::os::unix::process::CommandExt;
            let bind = || Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?);
            // SAFETY: it makes one system call, and neither allocates nor takes a lock.
            unsafe { command.pre_exec(bind) };
        }
        Self::spawn(command)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has written so far: stdout, then stderr.
    pub fn log(&self) -> String {
        let read = |file| fs::read(file).unwrap();
        String::from_utf8_lossy(&[read(&self.stdout), read(&self.stderr)].concat()).into_owned()
    }

    /// The last lines of that.
    pub fn log_end(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n")
    }

    /// `None` while it runs.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub fn is_running(&mut self) -> bool {
        self.status().is_none()
    }

    /// The memory that it holds. Only Linux tells this and the next two, and only while it runs.
    pub fn rss_bytes(&self) -> Option<u64> {
        self.memory_bytes("VmRSS:")
    }

    pub fn peak_rss_bytes(&self) -> Option<u64> {
        self.memory_bytes("VmHWM:")
    }

    /// The peak, less the pages of the program itself, which in a debug build outweigh its data.
    pub fn peak_data_bytes(&self) -> Option<u64> {
        self.peak_rss_bytes()?.checked_sub(self.memory_bytes("RssFile:")?)
    }

    /// User and system time so far, in steps of 10 ms.
    pub fn cpu_time(&self) -> Option<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id())).ok()?;
        let ticks = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
        ticks.map(|ticks| Some(Duration::from_millis(10) * ticks.parse::<u32>().ok()?)).sum()
    }

    fn memory_bytes(&self, field: &str) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix(field))?;
        Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
    }

    pub fn signal(&mut self, signal: Signal) {
        assert!(self.try_signal(signal), "{} has already ended", self.title);
    }

    /// Tells whether it was still running.
    pub fn try_signal(&mut self, signal: Signal) -> bool {
        self.is_running() && kill_process(Pid::from_child(&self.child), signal).is_ok()
    }

    /// `kill -9`. It is gone when this returns.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// SIGTERM, and then waits.
    pub async fn terminate(&mut self) -> Exit {
        self.signal(Signal::TERM);
        self.wait().await
    }

    pub async fn wait(&mut self) -> Exit {
        self.wait_within(PATIENCE).await
    }

    pub async fn wait_within(&mut self, patience: Duration) -> Exit {
        let mut peak_data_bytes = 0;
        let what = format!("{} to end", self.title);
        let status: ExitStatus = wait_within(patience, &what, async || {
            peak_data_bytes = self.peak_data_bytes().unwrap_or(peak_data_bytes);
            self.status()
        })
        .await;
        let stdout = fs::read(&self.stdout).unwrap();
        let stderr = String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned();
        Exit { code: status.code(), stdout, stderr, peak_data_bytes }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("---- log of {}\n{}", self.title, self.log_end());
        }
    }
}
