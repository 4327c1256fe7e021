//! The bytes of a zip, from entries and their content. It does no I/O.
//!
//! Content is stored as it is: most large files are compressed already, and a link's visitors must
//! not be able to spend the server's cores. Everything lies under one folder.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use jiff::tz::Offset;
use parking_lot::Mutex;
use tidemark_protocol::{Hash, Name, Time};
use tidemark_storage::namespace::{Content, Met, Version};
use zip::result::ZipResult;
use zip::write::{FullFileOptions, StreamWriter};
use zip::{CompressionMethod, DateTime, System, ZIP64_BYTES_THR, ZipWriter};

pub(super) struct Archive {
    writer: ZipWriter<StreamWriter<Sink>>,
    sink: Sink,
    /// Folders have no time of their own.
    began: Time,
    /// The paths of the folders that the next entry may be in, from the top, each with its slash.
    folders: Vec<String>,
    /// Behind a file whose content is still to come.
    waiting: VecDeque<Met>,
    owed_bytes: u64,
    /// They go last, so that no unpacker can be made to write through one, even where two names
    /// differ only in case.
    symlinks: Vec<(String, String, Time)>,
}

#[derive(Clone, Default)]
struct Sink(Arc<Mutex<Vec<u8>>>);

impl Archive {
    pub(super) fn new(name: &str, began: Time) -> ZipResult<Self> {
        let (sink, top) = (Sink::default(), format!("{}/", harmless(name)));
        let mut writer = ZipWriter::new_stream(sink.clone());
        writer.add_directory(&top, options(began, 0o755)?)?;
        let (waiting, owed_bytes, symlinks) = Default::default();
        Ok(Self { writer, sink, began, folders: vec![top], waiting, owed_bytes, symlinks })
    }

    /// Takes more entries and more chunks of their files, and gives more of the zip.
    pub(super) fn write(&mut self, entries: Vec<Met>, chunks: &[Bytes]) -> ZipResult<Bytes> {
        const HEADER_BYTES: usize = 256;
        self.sink.0.lock().reserve(chunks.iter().map(|chunk| chunk.len() + HEADER_BYTES).sum());
        self.waiting.extend(entries);
        self.advance()?;
        for chunk in chunks {
            self.owed_bytes = self.owed_bytes.checked_sub(chunk.len() as u64).ok_or_else(misfit)?;
            self.writer.write_all(chunk)?;
            self.advance()?;
        }
        Ok(self.sink.take())
    }

    pub(super) fn finish(mut self) -> ZipResult<Bytes> {
        if self.owed_bytes > 0 {
            return Err(misfit().into());
        }
        for (path, target, mtime) in self.symlinks {
            self.writer.add_symlink(path, target, options(mtime, 0o777)?)?;
        }
        self.writer.finish()?;
        Ok(self.sink.take())
    }

    /// Writes entries until one needs content.
    fn advance(&mut self) -> ZipResult<()> {
        while self.owed_bytes == 0
            && let Some(Met { depth, name, leaf }) = self.waiting.pop_front()
        {
            self.folders.truncate(depth);
            let path = [self.folders[depth - 1].as_str(), &step(&name)].concat();
            match leaf.map(|leaf| leaf.version) {
                None => {
                    self.writer.add_directory(&path, options(self.began, 0o755)?)?;
                    self.folders.push(path + "/");
                }
                Some(Version { content: Content::Symlink(target), mtime, .. }) => {
                    self.symlinks.push((path, target, mtime));
                }
                Some(Version { content, mtime, executable, .. }) => {
                    self.owed_bytes = content.size();
                    let options = options(mtime, if executable { 0o755 } else { 0o644 })?;
                    let is_large = self.owed_bytes >= ZIP64_BYTES_THR;
                    self.writer.start_file(path, options.large_file(is_large))?;
                }
            }
        }
        Ok(())
    }
}

fn misfit() -> io::Error {
    io::Error::other("a file's chunks do not add up to its size")
}

/// The time is given twice: exactly, and in the old field, which has no zone and begins in 1980.
fn options(mtime: Time, mode: u32) -> ZipResult<FullFileOptions<'static, 'static>> {
    let seconds = mtime.timestamp().as_second().clamp(0, u32::MAX.into());
    let utc = Offset::UTC.to_datetime(Time::from_unix_ms(seconds * 1000).timestamp());
    let [month, day, hour, minute, second] =
        [utc.month(), utc.day(), utc.hour(), utc.minute(), utc.second()].map(|part| part as u8);
    let old = DateTime::from_date_and_time(utc.year() as u16, month, day, hour, minute, second);
    FullFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .system(System::Unix)
        .unix_permissions(mode)
        .last_modified_time(old.unwrap_or_default())
        .with_extended_timestamp(Some(seconds as u32), None, None)
}

/// A name that had to change is marked with a hash of what it was, to keep it apart from others.
fn step(name: &Name) -> Cow<'_, str> {
    let safe = harmless(name.as_str());
    if safe == name.as_str() {
        return name.as_str().into();
    }
    let safe: Name = safe.parse().expect("underscores in place of characters leave a name valid");
    let hash = Hash::of(name.as_str().as_bytes());
    safe.marked(&format!("~{}", hex::encode(&hash.0[..4]))).to_string().into()
}

/// One step of a path to every unpacker. Windows parts paths at `\`, takes `C:` for a drive and
/// drops dots and spaces at the end; some unpackers drop control characters.
fn harmless(name: &str) -> String {
    let is_dots = name.chars().all(|c| matches!(c, '.' | ' '));
    let is_harmful =
        |at, c: char| is_dots || matches!(c, '/' | '\\') || c.is_control() || (at == 1 && c == ':');
    name.char_indices().map(|(at, c)| if is_harmful(at, c) { '_' } else { c }).collect()
}

impl Sink {
    fn take(&self) -> Bytes {
        std::mem::take(&mut *self.0.lock()).into()
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
