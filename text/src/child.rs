//! Runs a parser in a process of its own, so that the worst a file can do is end that process.
//!
//! The request goes to the child's standard input: the format's number, the limit as eight
//! little-endian bytes, then the file. The child answers with the text on standard output and
//! status 0, or with a reason on standard error and another status.

use std::io::{self, Read, Write};
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::{ExtractError, Format};

/// The allocator reserves the first gibibyte at start, and hands it out before it asks for more.
#[cfg(target_os = "linux")]
const ADDRESS_SPACE_BYTES: u64 = 1536 << 20;
const CPU_SECONDS: u64 = 20;
/// Well above the CPU time, since the child waits for everyone else on a busy machine.
const WALL_TIME: Duration = Duration::from_secs(120);
const REASON_BYTES: usize = 400;

const UNREADABLE: u8 = 65;
const OVER_LIMIT: u8 = 66;

/// In the order of the enum.
const FORMATS: [Format; 7] = [
    Format::Plain,
    Format::Html,
    Format::Pdf,
    Format::Docx,
    Format::Xlsx,
    Format::Pptx,
    Format::OpenDocument,
];

/// A reason is one line with no control characters, though it may quote the file.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Final: the file is damaged, encrypted or not what its name says.
    #[error("the file cannot be read: {0}")]
    Unreadable(String),
    /// It hit a limit or crashed, and most likely would again.
    #[error("the parser was stopped: {0}")]
    Stopped(String),
    /// Passing, and no fault of the file.
    #[error("the parser could not be started: {0}")]
    NotStarted(#[from] io::Error),
}

/// [`crate::extract`] in a child, which `command` must lead to [`main`]. Blocks until it has ended.
pub fn extract(
    command: Command,
    format: Format,
    bytes: &[u8],
    limit_bytes: usize,
) -> Result<String, Failure> {
    extract_within(WALL_TIME, command, format, bytes, limit_bytes)
}

fn extract_within(
    wall_time: Duration,
    mut command: Command,
    format: Format,
    bytes: &[u8],
    limit_bytes: usize,
) -> Result<String, Failure> {
    // The child confines itself. A hook before exec would force a fork of the whole server.
    command.env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = Reaped(command.spawn()?);
    let mut stdin = child.0.stdin.take().expect("it is piped");
    let stdout = child.0.stdout.take().expect("it is piped");
    let mut stderr = child.0.stderr.take().expect("it is piped");
    let header = [&[format as u8][..], &(limit_bytes as u64).to_le_bytes()].concat();

    thread::scope(|scope| {
        // Dropped before the scope waits for its threads, whose pipes then close.
        let mut child = child;
        let (answer, answered) = mpsc::channel();
        thread::Builder::new().spawn_scoped(scope, move || {
            // A child that stops reading has ended, and its status says why.
            let _ = stdin.write_all(&header).and_then(|()| stdin.write_all(bytes));
            drop(stdin);
            let _ = answer.send(read_up_to(stdout, limit_bytes.saturating_add(1)));
        })?;
        let reason = thread::Builder::new().spawn_scoped(scope, move || {
            let reason = read_up_to(&mut stderr, REASON_BYTES)?;
            io::copy(&mut stderr, &mut io::sink()).map(|_| reason)
        })?;
        let text = match answered.recv_timeout(wall_time) {
            Ok(text) => text?,
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => {
                return Err(Failure::Stopped(format!("it ran for more than {wall_time:?}")));
            }
        };
        if text.len() > limit_bytes {
            return Err(Failure::Stopped(format!("it wrote more than {limit_bytes} bytes")));
        }
        let status = child.0.wait()?;
        verdict(status, text, &reason.join().expect("reading does not panic")?)
    })
}

/// Leaves no process behind, however its owner returns.
struct Reaped(Child);

impl Drop for Reaped {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn read_up_to(source: impl Read, limit_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit_bytes as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn verdict(status: ExitStatus, text: Vec<u8>, reason: &[u8]) -> Result<String, Failure> {
    let reason = String::from_utf8_lossy(reason).trim().replace(char::is_control, " ");
    #[cfg(unix)]
    if std::os::unix::process::ExitStatusExt::signal(&status)
        == Some(rustix::process::Signal::XCPU.as_raw())
    {
        return Err(Failure::Stopped(format!("it used more than {CPU_SECONDS} s of CPU time")));
    }
    match status.code().map(u8::try_from) {
        Some(Ok(0)) => String::from_utf8(text).map_err(|error| Failure::Stopped(error.to_string())),
        Some(Ok(UNREADABLE)) => Err(Failure::Unreadable(reason)),
        Some(Ok(OVER_LIMIT)) => Err(Failure::Stopped(reason)),
        // Any other status means that it never reached the parser.
        Some(Ok(_)) => Err(io::Error::other(format!("{status}: {reason}")).into()),
        Some(Err(_)) | None => Err(Failure::Stopped(format!("{status}: {reason}"))),
    }
}

/// The child's whole life. Call it before starting any runtime, thread or logger.
pub fn main() -> ExitCode {
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("it {panic}");
        std::process::exit(OVER_LIMIT.into());
    }));
    let (status, reason) = match serve() {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(ExtractError::Unreadable(reason))) => (UNREADABLE, reason),
        Ok(Err(ExtractError::Limit(reason))) => (OVER_LIMIT, reason),
        Err(error) => (1, error.to_string()),
    };
    eprintln!("{reason}");
    ExitCode::from(status)
}

fn serve() -> io::Result<Result<(), ExtractError>> {
    #[cfg(unix)]
    confine()?;
    let (mut format, mut limit, mut bytes) = ([0], [0; 8], Vec::new());
    let mut stdin = io::stdin().lock();
    stdin.read_exact(&mut format)?;
    stdin.read_exact(&mut limit)?;
    let format = *FORMATS.get(usize::from(format[0])).ok_or(io::ErrorKind::InvalidInput)?;
    let limit_bytes = usize::try_from(u64::from_le_bytes(limit)).unwrap_or(usize::MAX);
    match stdin.read_to_end(&mut bytes) {
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory => {
            return Ok(Err(ExtractError::Limit("the file does not fit in its memory".into())));
        }
        read => read?,
    };
    match crate::extract(format, &bytes, limit_bytes) {
        Ok(text) => {
            let mut stdout = io::stdout().lock();
            stdout.write_all(text.as_bytes())?;
            stdout.flush().map(Ok)
        }
        Err(error) => Ok(Err(error)),
    }
}

#[cfg(unix)]
fn confine() -> io::Result<()> {
    use rustix::process::{Resource, Rlimit, getrlimit, setpriority_process, setrlimit};
    let lower = |resource, soft: u64, hard: u64| {
        let hard = hard.min(getrlimit(resource).maximum.unwrap_or(u64::MAX));
        setrlimit(resource, Rlimit { current: Some(soft.min(hard)), maximum: Some(hard) })
    };
    #[cfg(target_os = "linux")]
    {
        lower(Resource::As, ADDRESS_SPACE_BYTES, ADDRESS_SPACE_BYTES)?;
        // A core handler behind a pipe ignores the size limit.
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    }
    // The soft limit comes first, because its signal names the cause.
    lower(Resource::Cpu, CPU_SECONDS, CPU_SECONDS + 1)?;
    lower(Resource::Core, 0, 0)?;
    Ok(setpriority_process(None, 19)?)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn each_way_that_a_child_ends_is_told_apart() {
        let cases = [
            (WALL_TIME, "printf \"ok$HOME\"", "ok"),
            (WALL_TIME, "printf 'bad\\033file' >&2; exit 65", "cannot be read: bad file"),
            (WALL_TIME, "kill -XCPU $$", "stopped: it used more than 20 s of CPU time"),
            (WALL_TIME, "kill -KILL $$", "stopped: signal: 9 (SIGKILL): "),
            (WALL_TIME, "exec yes", "stopped: it wrote more than 10 bytes"),
            (WALL_TIME, "exit 2", "could not be started: exit status: 2: "),
            (Duration::from_millis(10), "exec sleep 60", "stopped: it ran for more than 10ms"),
        ];
        for (wall_time, script, expected) in cases {
            let mut command = Command::new("/bin/sh");
            command.args(["-c", script]);
            let outcome = extract_within(wall_time, command, Format::Pdf, b"", 10);
            let outcome = outcome.unwrap_or_else(|failure| failure.to_string());
            assert!(outcome.ends_with(expected), "{script}: {outcome}");
        }
    }
}
