//! What users do, and the ledger of what they are owed.

use std::collections::BTreeSet;

use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use tidemark_protocol::wire::{self, Kind, Op};

use crate::sync::names::join;
use crate::sync::sim::fs::{Body, Fs};
use crate::sync::sim::server::Backend;

/// Few, so that they collide. Some are twins, and Windows forbids one.
const NAMES: [&str; 9] = ["a", "b", "c", "a", "b", "A", "\u{e9}", "e\u{301}", "d:"];

/// Every save is of bytes that nobody has saved before, and all are of one size.
#[derive(Default)]
pub(super) struct Users {
    saved: BTreeSet<Vec<u8>>,
    /// Saved, and not overwritten or deleted by anyone on any device.
    owed: BTreeSet<Vec<u8>>,
}

fn paths(fs: &Fs, wanted: impl Fn(&Body) -> bool) -> Vec<String> {
    fs.walk("").into_iter().filter(|(_, inode)| wanted(&inode.body)).map(|(path, _)| path).collect()
}

fn any_file(rng: &mut SmallRng, fs: &Fs) -> Option<String> {
    paths(fs, |body| matches!(body, Body::File(_))).choose(rng).cloned()
}

fn any_place(rng: &mut SmallRng, fs: &Fs) -> String {
    let mut folders = paths(fs, |body| matches!(body, Body::Folder(_)));
    folders.push(String::new());
    let name = fs.ways.naming.fit(&NAMES.choose(rng).unwrap().parse().unwrap());
    join(folders.choose(rng).unwrap(), name.as_str())
}

/// Whether the one entry is, or is above, the other place.
fn holds(fs: &Fs, outer: &str, inner: &str) -> bool {
    let (outer, inner) = (fs.ways.naming.fold(outer), fs.ways.naming.fold(inner));
    format!("{inner}/").starts_with(&format!("{outer}/"))
}

impl Users {
    fn fresh(&mut self) -> String {
        let content = format!("#{:04} {}", self.saved.len(), "=".repeat(12));
        self.saved.insert(content.clone().into());
        self.owed.insert(content.clone().into());
        content
    }

    /// The user is about to do away with whatever is at the path.
    fn waive(&mut self, fs: &Fs, path: &str) {
        let own = fs.find(path).ok().map(|serial| &fs.inodes[&serial]);
        for inode in fs.walk(path).into_iter().map(|(_, inode)| inode).chain(own) {
            match &inode.body {
                Body::File(bytes) => self.owed.remove(bytes),
                Body::Symlink(target) => self.owed.remove(target.as_bytes()),
                Body::Folder(_) => false,
            };
        }
    }

    fn clear(&mut self, fs: &mut Fs, path: &str) {
        self.waive(fs, path);
        if fs.find(path).is_ok() {
            fs.remove(path);
        }
    }

    /// Says what was done.
    pub(super) fn act(&mut self, rng: &mut SmallRng, fs: &mut Fs) -> String {
        let (place, file) = (any_place(rng, fs), any_file(rng, fs));
        let all = paths(fs, |_| true);
        let (one, other) = (all.choose(rng), all.choose(rng));
        match (rng.random_range(0..20), file, one.zip(other)) {
            (0..3, Some(file), _) => {
                self.waive(fs, &file);
                let content = self.fresh();
                fs.write(&file, &content);
                format!("edit {file} {content}")
            }
            (3..5, Some(file), _) => {
                self.waive(fs, &file);
                let content = self.fresh();
                fs.write("draft", &content);
                fs.rename("draft", &file);
                format!("save over {file} {content}")
            }
            (5, Some(file), _) if !fs.ways.naming.windows => {
                let executable = rng.random();
                fs.chmod(&file, executable);
                format!("chmod {file} {executable}")
            }
            (6..8, _, Some((one, _))) => {
                self.clear(fs, one);
                format!("remove {one}")
            }
            (8..12, _, Some((one, _))) if fs.find(&place).ok() == fs.find(one).ok() => {
                fs.rename(one, &place);
                format!("respell {one} {place}")
            }
            (8..12, _, Some((one, _))) if !holds(fs, one, &place) && !holds(fs, &place, one) => {
                self.waive(fs, &place);
                fs.rename(one, &place);
                format!("move {one} {place}")
            }
            (12, _, Some((one, other))) if !holds(fs, one, other) && !holds(fs, other, one) => {
                for (from, to) in [(&**one, "spare"), (other, one), ("spare", other)] {
                    fs.rename(from, to);
                }
                format!("swap {one} {other}")
            }
            (13..16, ..) => {
                self.clear(fs, &place);
                fs.mkdir(&place);
                format!("mkdir {place}")
            }
            (16, ..) => {
                self.clear(fs, &place);
                let target = self.fresh();
                fs.symlink(&place, &target);
                format!("link {place} {target}")
            }
            _ => {
                self.clear(fs, &place);
                let content = self.fresh();
                fs.write(&place, &content);
                format!("create {place} {content}")
            }
        }
    }

    /// Keeps the size, the inode and the mtime.
    pub(super) fn edit_stealthily(&mut self, rng: &mut SmallRng, fs: &mut Fs) -> String {
        let Some(file) = any_file(rng, fs) else { return String::new() };
        self.waive(fs, &file);
        let content = self.fresh();
        fs.write_keeping_mtime(&file, &content);
        format!("stealthy edit {file} {content}")
    }

    /// Restores something, or puts a file's own bytes again under a long manifest.
    pub(super) fn use_api(&mut self, rng: &mut SmallRng, server: &mut Backend) -> String {
        let mut files = server.entries();
        files.retain(|entry| entry.kind == Kind::File);
        if let Some(file) = files.choose(rng).filter(|_| rng.random()) {
            server.put(&file.path, &server.content(file).unwrap(), 1).unwrap();
            return format!("the API cuts {} anew", file.path);
        }
        let path = Some((*NAMES.choose(rng).unwrap()).to_owned());
        let restored =
            server.op(Op::Restore(wire::Restore { path: path.clone(), ..Default::default() }));
        format!("the API restores {path:?}: {}", restored.is_ok())
    }

    pub(super) fn check(&self, contents: &BTreeSet<Vec<u8>>) {
        let show = |set: BTreeSet<Vec<u8>>| {
            Vec::from_iter(set.iter().map(|it| it.escape_ascii().to_string()))
        };
        assert_eq!(show(&self.owed - contents), [""; 0], "lost");
        assert_eq!(show(contents - &self.saved), [""; 0], "made up");
    }
}
