//! The folders that this user has synced. A root's own state goes with its disk, so only this list
//! can tell a folder that is yet to be made from one that is unmounted.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};
use tidemark_client::sync::Root;

#[derive(PartialEq, Serialize, Deserialize)]
struct Known {
    path: PathBuf,
    /// Whether it was on another device than the folder above it.
    is_mount: bool,
}

fn folder() -> Result<PathBuf> {
    let folders = etcetera::choose_base_strategy().context("no home folder; set HOME")?;
    Ok(folders.data_dir().join("tidemark-roots"))
}

/// Short, and fit for a file's name.
pub(super) fn label(root: &Path) -> String {
    blake3::hash(root.as_os_str().as_encoded_bytes()).to_hex()[..12].to_owned()
}

/// As [`Root::at`] would spell it, even if the end of it is missing.
pub(in crate::cli) fn spelled(dir: &Path) -> PathBuf {
    let dir = std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
    let resolve = |above: &Path| {
        let rest = dir.strip_prefix(above).ok()?;
        Some(fs::canonicalize(above).ok()?.components().chain(rest.components()).collect())
    };
    dir.ancestors().find_map(resolve).unwrap_or_else(|| dir.clone())
}

fn read(file: &Path) -> Option<Known> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

#[cfg(unix)]
fn is_mount(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let device = |path: &Path| Some(fs::metadata(path).ok()?.dev());
    path.parent().is_some_and(|parent| device(parent) != device(path))
}

/// A drive that is gone takes its letter with it.
#[cfg(windows)]
fn is_mount(_path: &Path) -> bool {
    false
}

/// Makes the folder, unless it was synced before: then its absence is an accident.
pub(super) fn open(dir: &Path) -> Result<Root> {
    let path = spelled(dir);
    let file = folder().map(|folder| folder.join(label(&path)));
    let known = file.as_deref().ok().and_then(read);
    let shown = dir.display();
    if known.is_some() && !path.exists() {
        bail!(
            "{shown} was synced before, and is gone; nothing was changed. Mount its disk, or make \
            the folder to download everything again"
        );
    }
    fs::create_dir_all(dir).with_context(|| format!("cannot make the folder {shown}"))?;
    let root = Root::at(dir).with_context(|| shown.to_string())?;
    if known.is_some_and(|known| known.is_mount) && !is_mount(&path) && !root.has_state() {
        bail!(
            "the disk that was mounted at {shown} is gone; nothing was changed. Mount it, or \
            delete {} to sync this folder instead",
            file?.display()
        );
    }
    Ok(root)
}

/// A sync works without it, as where there is no home folder.
pub(super) fn remember(root: &Root) {
    let known = Known { path: root.path().to_owned(), is_mount: is_mount(root.path()) };
    let write = || -> Result<()> {
        let file = folder()?.join(label(root.path()));
        if read(&file).as_ref() != Some(&known) {
            fs::create_dir_all(folder()?)?;
            fs::write(file, serde_json::to_vec(&known)?)?;
        }
        Ok(())
    };
    if let Err(error) = write() {
        tracing::debug!(%error, "cannot note the folder among those that are synced");
    }
}

pub(in crate::cli) fn all() -> Result<Vec<PathBuf>> {
    let files = fs::read_dir(folder()?).into_iter().flatten().flatten();
    let mut paths: Vec<_> = files.filter_map(|file| Some(read(&file.path())?.path)).collect();
    paths.sort();
    Ok(paths)
}
