//! What goes wrong in the field, one mishap at a time.

mod conflicts;
mod crashes;
mod disks;
mod histories;
mod moves;
mod names;
mod settings;

use tidemark_protocol::Case;

use super::fs::Ways;
use super::{Device, World};
use crate::sync::status::State;

const COPY_OF_Y: &str = " (y's conflicted copy 2026-03-04)";

/// Two Linux devices that are in sync, and hold `path=content` or `folder/` for each line.
fn pair(lines: &[&str]) -> (Device, Device) {
    pair_of(Case::Insensitive, [Ways::LINUX; 2], lines)
}

fn pair_of(case: Case, ways: [Ways; 2], lines: &[&str]) -> (Device, Device) {
    let world = World::new(case);
    let (mut x, mut y) = (world.device("x", ways[0]), world.device("y", ways[1]));
    for line in lines {
        match line.split_once('=') {
            Some((path, content)) => x.fs().write(path, content),
            None => x.fs().mkdir(line.trim_end_matches('/')),
        }
    }
    x.sync();
    y.sync();
    x.moved_bytes();
    (x, y)
}

/// Syncs `x`, `y` and `x` again, after which both hold exactly this.
#[track_caller]
fn both_hold(x: &mut Device, y: &mut Device, lines: &[&str]) {
    x.sync();
    y.sync();
    x.sync();
    assert_eq!(x.listing(), lines, "on {}", x.name);
    assert_eq!(y.listing(), lines, "on {}", y.name);
}

impl Device {
    fn listing(&self) -> Vec<String> {
        self.fs().listing("")
    }

    fn trash(&self) -> Vec<String> {
        let lines = self.fs().listing(".tidemark/trash").into_iter();
        lines.map(|line| line.replace(".tidemark/trash/2026-03-04/", "")).collect()
    }

    fn on_server(&self) -> Vec<String> {
        self.wire.backend().entries().into_iter().map(|entry| entry.path).collect()
    }

    /// Up and down, by any device, since this was last asked.
    fn moved_bytes(&self) -> (usize, usize) {
        let server = &mut *self.wire.backend();
        (std::mem::take(&mut server.uploaded_bytes), std::mem::take(&mut server.downloaded_bytes))
    }

    /// Runs, and must end with one path held back, for a reason that has these words.
    #[track_caller]
    fn holds_back(&mut self, path: &str, words: &str) {
        let status = self.run();
        let is_right = |held: &crate::sync::Held| held.path == path && held.reason.contains(words);
        assert!(matches!(&status.held[..], [held] if is_right(held)), "{status:?}");
        assert_eq!(status.state, State::HeldBack);
    }
}
