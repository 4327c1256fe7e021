//! Frames on one connection, and the beats that show it to be alive.
//!
//! ```text
//! length of the body (4) | call (8) | body
//! ```
//!
//! Call 0 is the greeting, and after that a [`Beat`]. An empty body cancels a call, or refuses one.

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::sync::LazyLock;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};
use tokio_rustls::TlsStream;
use tokio_util::codec::{Decoder, Encoder, FramedRead, FramedWrite};

use crate::codec;

const HEADER_BYTES: usize = 12;

/// The limit until the other end has proved that it is a member.
const GREETING_BYTES: usize = 64 << 10;

/// Senders wait while this many frames do.
pub(super) const OUTBOX_FRAMES: usize = 256;

const BEAT: Duration = Duration::from_millis(500);

/// Silence is counted in ticks, so that a pause of this process is not held against the peer.
const SILENT_BEATS: u32 = 5;

pub(super) struct Frame {
    pub call: u64,
    pub body: Bytes,
}

/// The sender's wall clock, and how many syncs it has made.
#[derive(Serialize, Deserialize)]
pub(super) struct Beat {
    pub time_ms: i64,
    pub syncs: u64,
}

struct Framing {
    max_body_bytes: usize,
}

type Stream = TlsStream<TcpStream>;
type Reader = FramedRead<ReadHalf<Stream>, Framing>;
type Writer = FramedWrite<WriteHalf<Stream>, Framing>;

pub(super) struct Wire {
    reader: Reader,
    writer: Writer,
}

impl Wire {
    pub(super) fn new(stream: impl Into<Stream>) -> Self {
        let (read, write) = tokio::io::split(stream.into());
        let framing = || Framing { max_body_bytes: GREETING_BYTES };
        Self {
            reader: FramedRead::new(read, framing()),
            writer: FramedWrite::new(write, framing()),
        }
    }

    pub(super) async fn say(&mut self, greeting: &impl Serialize) -> io::Result<()> {
        self.writer.send(aside(greeting)?).await
    }

    pub(super) async fn hear<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let frame = self.reader.next().await.ok_or(ErrorKind::UnexpectedEof)??;
        codec::decode(&frame.body).map_err(io::Error::other)
    }

    /// Sends the outbox and hands over what arrives, until the connection fails or falls silent.
    pub(super) async fn run(
        mut self,
        outbox: mpsc::Receiver<Frame>,
        beat: impl Fn() -> Beat,
        on_beat: impl FnMut(Beat) -> io::Result<()>,
        on_frame: impl FnMut(Frame),
    ) -> io::Error {
        self.reader.decoder_mut().max_body_bytes = codec::MAX_RECORD_BYTES;
        let Err(error) = tokio::select! {
            ended = read(self.reader, on_beat, on_frame) => ended,
            ended = write(self.writer, outbox, beat) => ended,
        };
        error
    }
}

async fn read(
    mut reader: Reader,
    mut on_beat: impl FnMut(Beat) -> io::Result<()>,
    mut on_frame: impl FnMut(Frame),
) -> io::Result<Infallible> {
    let (mut beats, mut silent, mut partial_bytes) = (beats(), 0, 0);
    loop {
        tokio::select! {
            biased;
            frame = reader.next() => {
                silent = 0;
                match frame.ok_or(ErrorKind::UnexpectedEof)?? {
                    Frame { call: 0, body } => {
                        on_beat(codec::decode(&body).map_err(io::Error::other)?)?;
                    }
                    frame => on_frame(frame),
                }
            }
            _ = beats.tick() => {
                // A large frame on a slow link holds up the beats behind it.
                let before = std::mem::replace(&mut partial_bytes, reader.read_buffer().len());
                silent = if partial_bytes > before { 0 } else { silent + 1 };
                if silent >= SILENT_BEATS {
                    return Err(ErrorKind::TimedOut.into());
                }
            }
        }
    }
}

/// Frames that wait together share a write.
async fn write(
    mut writer: Writer,
    mut outbox: mpsc::Receiver<Frame>,
    beat: impl Fn() -> Beat,
) -> io::Result<Infallible> {
    let mut beats = beats();
    loop {
        let first = tokio::select! {
            biased;
            _ = beats.tick() => aside(&beat())?,
            frame = outbox.recv() => frame.ok_or(ErrorKind::ConnectionAborted)?,
        };
        writer.feed(first).await?;
        while let Ok(frame) = outbox.try_recv() {
            writer.feed(frame).await?;
        }
        writer.flush().await?;
    }
}

/// Ticks at once, and then in step with all other connections, so that a quiet node wakes seldom.
fn beats() -> Interval {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let mut beats = interval_at(*START, BEAT);
    beats.set_missed_tick_behavior(MissedTickBehavior::Skip);
    beats
}

fn aside(message: &impl Serialize) -> io::Result<Frame> {
    Ok(Frame { call: 0, body: codec::encode(message).map_err(io::Error::other)?.into() })
}

impl Encoder<Frame> for Framing {
    type Error = io::Error;

    fn encode(&mut self, frame: Frame, out: &mut BytesMut) -> io::Result<()> {
        out.reserve(HEADER_BYTES + frame.body.len());
        out.put_u32(frame.body.len() as u32);
        out.put_u64(frame.call);
        out.put(frame.body);
        Ok(())
    }
}

impl Decoder for Framing {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<Frame>> {
        let Some(mut header) = input.get(..HEADER_BYTES) else { return Ok(None) };
        let (length, call, limit) =
            (header.get_u32() as usize, header.get_u64(), self.max_body_bytes);
        if length > limit {
            return Err(io::Error::other(format!("a frame of {length} bytes is over {limit}")));
        }
        if input.len() < HEADER_BYTES + length {
            input.reserve(HEADER_BYTES + length - input.len());
            return Ok(None);
        }
        input.advance(HEADER_BYTES);
        Ok(Some(Frame { call, body: input.split_to(length).freeze() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_read_only_when_whole_and_refused_by_its_header_when_too_large() {
        let (mut framing, mut bytes) = (Framing { max_body_bytes: 2 }, BytesMut::new());
        framing.encode(Frame { call: 7, body: "hi".into() }, &mut bytes).unwrap();
        assert_eq!(&bytes[..], b"\0\0\0\x02\0\0\0\0\0\0\0\x07hi");
        for cut in 0..bytes.len() {
            assert!(framing.decode(&mut bytes[..cut].into()).unwrap().is_none());
        }
        assert!(Framing { max_body_bytes: 1 }.decode(&mut bytes[..12].into()).is_err());
        let frame = framing.decode(&mut bytes).unwrap().unwrap();
        assert_eq!((frame.call, &frame.body[..], bytes.len()), (7, &b"hi"[..], 0));
    }
}
