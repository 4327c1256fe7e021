//! One child, as its parent sees it. The caller's thread talks to it, and a watching thread kills
//! it when time is up, which also ends any read or write that the caller is blocked in.

use std::io::{self, BufReader, PipeReader, PipeWriter, Read};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use crate::{
    ANSWERED, Failure, LIFETIME, Limits, PANICKED, REASON_BYTES, UNREADABLE, one_line, read_frame,
    write_frame,
};

/// The answer of a new child, which `command` must lead to [`crate::serve`] with the same limits.
/// Blocks until the child has ended.
pub fn ask_once(
    command: Command,
    limits: Limits,
    parts: &[&[u8]],
    limit_bytes: usize,
) -> Result<Vec<u8>, Failure> {
    match Process::start(command, limits)?.ask(parts, limit_bytes) {
        Ok((process, answer)) => {
            process.end();
            answer
        }
        Err(Lost::Died(failure) | Lost::OverLimit(failure)) => Err(failure),
    }
}

/// Dropping it ends the child.
pub(crate) struct Process {
    requests: PipeWriter,
    answers: BufReader<PipeReader>,
    states: Sender<State>,
    watcher: JoinHandle<io::Result<Lost>>,
    started: Instant,
}

/// Why a child is gone.
pub(crate) enum Lost {
    /// The request itself was too much.
    OverLimit(Failure),
    Died(Failure),
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Busy,
    Idle,
}

type Answer = Result<Vec<u8>, Failure>;

impl Process {
    /// A program that cannot be run is reported by the first request.
    pub(crate) fn start(mut command: Command, limits: Limits) -> io::Result<Self> {
        let ((stdin, requests), (answers, stdout)) = (io::pipe()?, io::pipe()?);
        command.env_clear().stdin(stdin).stdout(stdout).stderr(Stdio::piped());
        let (states, changes) = mpsc::channel();
        let watcher = thread::Builder::new().name("confine".into());
        let watcher = watcher.spawn(move || watch(command, &changes, limits))?;
        let answers = BufReader::new(answers);
        Ok(Self { requests, answers, states, watcher, started: Instant::now() })
    }

    pub(crate) fn is_young(&self) -> bool {
        self.started.elapsed() < LIFETIME
    }

    pub(crate) fn ask(
        mut self,
        parts: &[&[u8]],
        limit_bytes: usize,
    ) -> Result<(Self, Answer), Lost> {
        // A watcher that has gone has closed the pipes, so the exchange fails as well.
        self.states.send(State::Busy).ok();
        let error = match self.exchange(parts, limit_bytes) {
            Ok(answer) => {
                self.states.send(State::Idle).ok();
                return Ok((self, answer));
            }
            Err(error) => error,
        };
        let lost = self.end();
        Err(if error.kind() == io::ErrorKind::FileTooLarge {
            Lost::OverLimit(Failure::Stopped(format!("it wrote more than {limit_bytes} bytes")))
        } else {
            lost
        })
    }

    fn end(self) -> Lost {
        drop(self.states);
        let lost = self.watcher.join().expect("watching does not panic");
        lost.unwrap_or_else(|error| Lost::Died(error.into()))
    }

    fn exchange(&mut self, parts: &[&[u8]], limit_bytes: usize) -> io::Result<Answer> {
        write_frame(&mut self.requests, parts)?;
        let mut outcome = [0];
        self.answers.read_exact(&mut outcome)?;
        if outcome == [ANSWERED] {
            return read_frame(&mut self.answers, limit_bytes).map(Ok);
        }
        let failure = if outcome == [UNREADABLE] { Failure::Unreadable } else { Failure::Stopped };
        Ok(Err(failure(one_line(&read_frame(&mut self.answers, REASON_BYTES)?))))
    }
}

/// The child is started here because Linux kills it when the thread that started it ends.
fn watch(mut command: Command, changes: &Receiver<State>, limits: Limits) -> io::Result<Lost> {
    let mut child = command.spawn()?;
    // It holds the child's ends of the pipes.
    drop(command);
    let mut stderr = child.stderr.take().expect("it is piped");
    let reason = thread::Builder::new().name("confine".into()).spawn(move || {
        let mut reason = Vec::new();
        stderr.by_ref().take(REASON_BYTES as u64).read_to_end(&mut reason)?;
        io::copy(&mut stderr, &mut io::sink()).map(|_| one_line(&reason))
    });
    let is_late = reason.is_ok() && runs_late(changes, limits);
    // A child whose pipes have closed is already exiting, and keeps its own status.
    child.kill().ok();
    let status = child.wait()?;
    let reason = reason?.join().expect("reading does not panic")?;
    Ok(if is_late {
        Lost::OverLimit(Failure::Stopped(format!("it ran for more than {:?}", limits.wall_time)))
    } else {
        verdict(status, reason, limits)
    })
}

/// Returns once the child is to end.
fn runs_late(changes: &Receiver<State>, limits: Limits) -> bool {
    let mut state = State::Busy;
    loop {
        let is_busy = state == State::Busy;
        match changes.recv_timeout(if is_busy { limits.wall_time } else { limits.idle_time }) {
            Ok(next) => state = next,
            Err(error) => return is_busy && error == RecvTimeoutError::Timeout,
        }
    }
}

fn verdict(status: ExitStatus, reason: String, limits: Limits) -> Lost {
    let passing = || io::Error::other(format!("{status}: {reason}")).into();
    #[cfg(unix)]
    match std::os::unix::process::ExitStatusExt::signal(&status) {
        Some(libc::SIGXCPU) => {
            let reason = format!("it used more than {} s of CPU time", limits.cpu_seconds);
            return Lost::OverLimit(Failure::Stopped(reason));
        }
        // Meant for the server's whole process group.
        Some(libc::SIGHUP | libc::SIGINT | libc::SIGTERM) => return Lost::Died(passing()),
        _ => {}
    }
    Lost::Died(match status.code().map(u8::try_from) {
        Some(Ok(PANICKED)) => Failure::Stopped(reason),
        // Any other status means that it never reached the parser.
        Some(Ok(_)) => passing(),
        Some(Err(_)) | None => Failure::Stopped(format!("{status}: {reason}")),
    })
}
