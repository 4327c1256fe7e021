//! Runs a parser in a process of its own, so that the worst a file can do is end that process.
//!
//! A request is the format's number, the limit as eight little-endian bytes, then the file. The
//! answer is the text.

use std::io;
use std::process::{Command, ExitCode};
use std::time::Duration;

pub use tidemark_confine::Failure;
use tidemark_confine::Limits;

use crate::{ExtractError, Format};

const LIMITS: Limits = Limits {
    address_space_bytes: 1536 << 20,
    cpu_seconds: 20,
    wall_time: Duration::from_secs(120),
    // A child parses one file.
    idle_time: Duration::ZERO,
    niceness: 19,
};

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

/// [`crate::extract`] in a child, which `command` must lead to [`main`]. Blocks until it has ended.
pub fn extract(
    command: Command,
    format: Format,
    bytes: &[u8],
    limit_bytes: usize,
) -> Result<String, Failure> {
    let request = [&header(format, limit_bytes)[..], bytes];
    let text = tidemark_confine::ask_once(command, LIMITS, &request, limit_bytes)?;
    String::from_utf8(text).map_err(|error| Failure::Stopped(error.to_string()))
}

/// The child's whole life. Call it before starting any runtime, thread or logger.
pub fn main() -> ExitCode {
    tidemark_confine::serve(LIMITS, |request| answer(&request))
}

fn header(format: Format, limit_bytes: usize) -> Vec<u8> {
    [&[format as u8][..], &(limit_bytes as u64).to_le_bytes()].concat()
}

fn answer(request: &[u8]) -> Result<Vec<u8>, Failure> {
    let invalid = || io::Error::from(io::ErrorKind::InvalidInput);
    let (&[format, limit @ ..], bytes) = request.split_first_chunk::<9>().ok_or_else(invalid)?;
    let format = *FORMATS.get(usize::from(format)).ok_or_else(invalid)?;
    let limit_bytes = usize::try_from(u64::from_le_bytes(limit)).unwrap_or(usize::MAX);
    match crate::extract(format, bytes, limit_bytes) {
        Ok(text) => Ok(text.into_bytes()),
        Err(ExtractError::Unreadable(reason)) => Err(Failure::Unreadable(reason)),
        Err(ExtractError::Limit(reason)) => Err(Failure::Stopped(reason)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_carries_its_format_and_its_limit() {
        let ask = |format| answer(&[&header(format, 5)[..], b"<b>budget</b>"].concat());
        assert_eq!(ask(Format::Plain).unwrap(), b"<b>bu");
        assert_eq!(ask(Format::Html).unwrap(), b"budge");
        assert!(matches!(ask(Format::Docx), Err(Failure::Unreadable(_))));
        assert!(matches!(answer(b"short"), Err(Failure::NotStarted(_))));
        assert_eq!(FORMATS.map(|format| format as u8), [0, 1, 2, 3, 4, 5, 6]);
    }
}
