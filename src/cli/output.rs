//! Printing. Names come from other people, so all text is escaped on its way out.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anyhow::Result;
use console::{Alignment, measure_text_width, pad_str};
use serde::Serialize;
use tidemark_protocol::Time;

/// Whoever read stdout has seen enough, as `head` does. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("stdout was closed")]
pub(super) struct ClosedPipe;

#[derive(Clone, Copy)]
pub(super) struct Output {
    json: bool,
}

impl Output {
    pub(super) fn new(json: bool) -> Self {
        Self { json }
    }

    pub(super) fn is_json(self) -> bool {
        self.json
    }

    /// Prints a command's result: `value` with `--json`, and else the lines.
    pub(super) fn result(
        self,
        value: &impl Serialize,
        lines: impl IntoIterator<Item = impl Display>,
    ) -> Result<()> {
        to_stdout(|stdout| {
            if self.json {
                serde_json::to_writer(&mut *stdout, value)?;
                return writeln!(stdout);
            }
            lines.into_iter().try_for_each(|line| writeln!(stdout, "{}", escaped(line)))
        })
    }
}

pub(super) fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    write(&mut stdout).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => anyhow::Error::new(error).context("cannot write to stdout"),
    })
}

/// A line on stderr.
pub(super) fn note(line: impl Display) {
    _ = writeln!(io::stderr(), "{}", escaped(line));
}

/// Spells out what would act on a terminal: control characters, and marks that reverse the text.
pub(super) fn escaped(text: impl Display) -> String {
    let mut safe = String::new();
    for c in text.to_string().chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Lines with their columns aligned, under a heading.
pub(super) fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Vec<String> {
    let rows: Vec<_> = std::iter::once(heading.map(str::to_owned))
        .chain(rows.into_iter().map(|row| row.map(escaped)))
        .collect();
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells =
            row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

pub(super) fn local_time(time: Time) -> String {
    let zoned = time.timestamp().to_zoned_datetime(jiff::tz::TimeZone::system());
    zoned.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

pub(super) fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_act_on_the_terminal() {
        assert_eq!(escaped("a\n\x1b[2J\u{9b}\u{202e}é語"), r"a\n\u{1b}[2J\u{9b}\u{202e}é語");
    }

    #[test]
    fn columns_align_by_what_is_shown() {
        let rows = [["語語語", "1"], ["\t", "2"]].map(|row| row.map(str::to_owned));
        assert_eq!(table(["NAME", "N"], rows), ["NAME    N", "語語語  1", r"\t      2"]);
    }
}
