//! Runs parsers in processes of their own, so that the worst a file can do is end one process.
//!
//! A [`Pool`] keeps a few children, each of which runs [`serve`] and answers one request at a time
//! under [`Limits`]. A child that dies is replaced, an idle one ends, and all end with the parent.
//! [`ask_once`] gives a request a child of its own. Either bounds resources, and is no sandbox: a
//! child has the rights of its parent.
//!
//! A request goes to the child's standard input as eight little-endian bytes of length, then the
//! bytes. The answer comes on standard output in the same form, behind one byte for its outcome.

mod child;
mod pool;
mod process;

use std::io::{self, Read, Write};
use std::time::Duration;

pub use child::serve;
pub use pool::Pool;
pub use process::ask_once;

/// A child that is older takes no further request, which bounds what it can leak.
const LIFETIME: Duration = Duration::from_secs(300);
const REASON_BYTES: usize = 400;

const ANSWERED: u8 = 0;
const UNREADABLE: u8 = 1;
const OVER_LIMIT: u8 = 2;
/// The exit status after a panic.
const PANICKED: u8 = 66;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Linux only. The server's allocator reserves the first gibibyte at start, and hands it out
    /// before it asks for more.
    pub address_space_bytes: u64,
    /// For each request, and up to a second more.
    pub cpu_seconds: u64,
    /// For each request. Keep it well above the CPU time, since a child gives way to other work.
    pub wall_time: Duration,
    pub idle_time: Duration,
    pub niceness: i32,
}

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

fn write_frame(sink: &mut impl Write, parts: &[&[u8]]) -> io::Result<()> {
    let length: u64 = parts.iter().map(|part| part.len() as u64).sum();
    sink.write_all(&length.to_le_bytes())?;
    parts.iter().try_for_each(|part| sink.write_all(part))?;
    sink.flush()
}

/// A frame over the limit is `FileTooLarge`.
fn read_frame(source: &mut impl Read, limit_bytes: usize) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    source.read_exact(&mut length)?;
    let length = usize::try_from(u64::from_le_bytes(length)).ok();
    let length = length.filter(|&it| it <= limit_bytes).ok_or(io::ErrorKind::FileTooLarge)?;
    let mut frame = vec![0; length];
    source.read_exact(&mut frame)?;
    Ok(frame)
}

fn one_line(reason: &[u8]) -> String {
    let reason = &reason[..reason.len().min(REASON_BYTES)];
    String::from_utf8_lossy(reason).trim().replace(char::is_control, " ")
}
