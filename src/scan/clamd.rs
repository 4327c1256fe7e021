//! clamd's `INSTREAM`: the command, the content in pieces that each follow their length, a length of
//! zero, and then one line in answer. Only `OK`, `FOUND` and its size limit are verdicts.

use std::io;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::ensure;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tidemark_protocol::{Code, Problem};
use tidemark_storage::namespace::Verdict;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::timeout;

use crate::service::{Download, Result};

/// For any one step. clamd's own limit on a scan is two minutes by default.
const PATIENCE: Duration = Duration::from_secs(300);

const PIECE_BYTES: usize = 256 << 10;
const ANSWER_BYTES: u64 = 512;

/// A verdict, or the error that clamd gave.
pub(super) type Answer = std::result::Result<Verdict, String>;

#[derive(Clone)]
pub(crate) enum Clamd {
    Socket(PathBuf),
    Tcp(String),
}

impl FromStr for Clamd {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let text = text.trim_start_matches("tcp://").trim_start_matches("unix://");
        if text.starts_with('/') {
            return Ok(Self::Socket(text.into()));
        }
        let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        ensure!(
            has_port,
            "expected HOST:PORT or a socket's path, such as /run/clamav/clamd.ctl, not {text:?}"
        );
        Ok(Self::Tcp(text.to_owned()))
    }
}

fn outage(cause: impl std::fmt::Display) -> Problem {
    Problem::new(Code::Unavailable, format!("the malware scanner failed: {cause}"))
}

async fn patiently<T>(step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(PATIENCE, step).await?
}

impl Clamd {
    /// Gives clamd's error in place of a verdict only if it can scan something else.
    pub(super) async fn scan(&self, content: Download) -> Result<Answer> {
        let answer = self.ask(content).await?;
        if answer.is_err() {
            let probe = stream::iter([Ok(Bytes::from_static(b"Is the scanner well?"))]);
            self.ask(probe.boxed()).await?.map_err(outage)?;
        }
        Ok(answer)
    }

    async fn ask(&self, content: Download) -> Result<Answer> {
        match self {
            Self::Socket(path) => {
                converse(patiently(UnixStream::connect(path)).await.map_err(outage)?, content).await
            }
            Self::Tcp(address) => {
                let socket = patiently(TcpStream::connect(address)).await.map_err(outage)?;
                socket.set_nodelay(true).map_err(outage)?;
                converse(socket, content).await
            }
        }
    }
}

async fn converse(
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    mut content: Download,
) -> Result<Answer> {
    // It hangs up at its size limit, so after a failed write there may still be an answer.
    let mut sent = patiently(socket.write_all(b"zINSTREAM\0")).await;
    while sent.is_ok() {
        let bytes = content.try_next().await?;
        let Some(bytes) = bytes else {
            patiently(socket.write_u32(0)).await.ok();
            break;
        };
        let send = async {
            for piece in bytes.chunks(PIECE_BYTES) {
                socket.write_u32(piece.len() as u32).await?;
                socket.write_all(piece).await?;
            }
            Ok(())
        };
        sent = patiently(send).await;
    }
    let mut answer = Vec::new();
    patiently(BufReader::new(socket.take(ANSWER_BYTES)).read_until(0, &mut answer))
        .await
        .map_err(outage)?;
    verdict(&String::from_utf8_lossy(&answer))
}

fn verdict(answer: &str) -> Result<Answer> {
    let line = answer.strip_suffix('\0').ok_or_else(|| outage("it hung up"))?;
    match line.strip_prefix("stream: ") {
        Some("OK") => Ok(Ok(Verdict::Clean)),
        Some(found) if found.ends_with(" FOUND") => {
            Ok(Ok(Verdict::Infected(found.trim_end_matches(" FOUND").to_owned())))
        }
        _ if line.starts_with("INSTREAM size limit exceeded") => Ok(Ok(Verdict::TooLarge)),
        _ if line.ends_with("ERROR") => Ok(Err(format!("clamd said {line:?}"))),
        _ => Err(outage(format!("it said {line:?}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_or_a_cut_off_answer_is_no_verdict() {
        assert_eq!(verdict("stream: A.B FOUND\0"), Ok(Ok(Verdict::Infected("A.B".into()))));
        for answer in
            ["", "stream: OK", "stream: Can't allocate memory ERROR\0", "UNKNOWN COMMAND\0"]
        {
            assert!(!matches!(verdict(answer), Ok(Ok(_))), "{answer:?}");
        }
    }
}
