//! Closing a socket with unread input resets it, and the client loses the reply. A client that is
//! still sending a body we have refused must get to read why, so a close first discards its input.
//!
//! A client that takes none of its reply for too long fails the write, which ends the connection.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

/// The socket closes after this much silence...
const QUIET: Duration = Duration::from_millis(500);

/// ...or this long in all.
const LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Lingering {
    socket: TcpStream,
    /// Once closing: the end of the present silence, and of all patience.
    closing: Option<(Pin<Box<Sleep>>, Instant)>,
    patience: Duration,
    /// The end of that patience, while a write is blocked.
    blocked: Option<Pin<Box<Sleep>>>,
}

impl Lingering {
    pub(super) fn new(socket: TcpStream, patience: Duration) -> Self {
        Self { socket, closing: None, patience, blocked: None }
    }

    fn timed(
        &mut self,
        cx: &mut Context,
        write: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if write.is_ready() {
            self.blocked = None;
            return write;
        }
        let deadline = self.blocked.get_or_insert_with(|| Box::pin(sleep(self.patience)));
        deadline.as_mut().poll(cx).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Lingering {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Lingering {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.timed(cx, write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.socket).poll_write_vectored(cx, slices);
        self.timed(cx, write)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let Self { socket, closing, .. } = self.get_mut();
        if closing.is_none() {
            ready!(Pin::new(&mut *socket).poll_shutdown(cx))?;
        }
        let (silence, limit) =
            closing.get_or_insert_with(|| (Box::pin(sleep(QUIET)), Instant::now() + LIMIT));
        let mut scrap = [0; 16 << 10];
        while Instant::now() < *limit {
            let mut buffer = ReadBuf::new(&mut scrap);
            match Pin::new(&mut *socket).poll_read(cx, &mut buffer) {
                Poll::Ready(Ok(())) if !buffer.filled().is_empty() => {
                    silence.as_mut().reset(Instant::now() + QUIET)
                }
                Poll::Ready(_) => break,
                Poll::Pending => return silence.as_mut().poll(cx).map(Ok),
            }
        }
        Poll::Ready(Ok(()))
    }
}
