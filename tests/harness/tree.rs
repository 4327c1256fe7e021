//! A real tree of files for other programs to move, and what a folder holds.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use walkdir::WalkDir;

use super::{Device, MIB, noise};

/// Fills a folder with some of this project's source, a large file, and awkward names, all of them old.
pub fn plant_tree(device: &Device, folder: &str) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("protocol");
    let mut files =
        Vec::from_iter(files_in(&source).map(|(path, whole)| (path, fs::read(whole).unwrap())));
    files.extend([("large.bin".into(), noise(1, 5 * MIB)), ("empty".into(), Vec::new())]);
    let awkward = ["a #1 + 50%25/q?x=1&y;.txt", "é/語 'x' <y>.txt", "._resource"];
    files.extend(awkward.map(|name| (name.into(), name.into())));
    for (index, (path, content)) in files.into_iter().enumerate() {
        let path = Path::new(folder).join(path);
        device.write(&path, content);
        let mtime = UNIX_EPOCH + Duration::from_secs(1_000_000_000 + 1000 * index as u64);
        File::open(device.path(path)).unwrap().set_modified(mtime).unwrap();
    }
}

fn files_in(folder: &Path) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let entries = WalkDir::new(folder).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(move |file| (file.path().strip_prefix(folder).unwrap().to_owned(), file.into_path()))
}

/// Each file's hash and mtime.
pub fn survey_tree(folder: &Path) -> BTreeMap<PathBuf, (blake3::Hash, std::time::SystemTime)> {
    let facts = |file: &Path| {
        (blake3::hash(&fs::read(file).unwrap()), file.metadata().unwrap().modified().unwrap())
    };
    files_in(folder).map(|(path, whole)| (path, facts(&whole))).collect()
}
