//! The folders that this user has synced. A root's own state goes with its disk, so only this list
//! can tell a folder that is new from one that is unmounted or swapped.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};
use tidemark_client::sync::{Root, Settings};
use tidemark_protocol::NamespaceId;

#[derive(PartialEq, Serialize, Deserialize)]
struct Known {
    path: PathBuf,
    fingerprint: Option<u64>,
    namespace: NamespaceId,
    /// So that losing `.tidemark/` does not turn a mirror into a two-way sync.
    settings: Settings,
}

pub(super) fn folder() -> Result<PathBuf> {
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

fn find(root: &Path) -> Option<Known> {
    read(&folder().ok()?.join(label(root)))
}

pub(super) fn settings(root: &Root) -> Option<Settings> {
    Some(find(root.path())?.settings)
}

/// Two syncs of one namespace, one inside the other, would copy it into itself without end.
pub(super) fn check_nesting(root: &Root, namespace: NamespaceId) -> Result<()> {
    let own = root.path();
    let is_nested =
        |other: &PathBuf| other != own && (other.starts_with(own) || own.starts_with(other));
    let is_twin = |other: &PathBuf| {
        find(other).is_some_and(|known| known.namespace == namespace)
            && Root::at(other).is_ok_and(|it| it.has_state())
    };
    match all().unwrap_or_default().into_iter().filter(is_nested).find(is_twin) {
        Some(other) => bail!(
            "{} syncs this namespace already, and one of the two folders is inside the other. Sync that one, or delete its .tidemark folder",
            other.display()
        ),
        None => Ok(()),
    }
}

/// Fails if the folder was synced before, and now is missing or is another with no state.
pub(super) fn check(dir: &Path) -> Result<()> {
    let known = find(&spelled(dir));
    let is_there = |known: Known| {
        Root::at(dir).is_ok_and(|root| root.has_state() || root.fingerprint() == known.fingerprint)
    };
    ensure!(
        known.is_none_or(is_there),
        "{} was synced before, and is gone or was swapped; nothing was changed. Mount its disk, or \
        pass --confirm to start afresh here",
        dir.display()
    );
    Ok(())
}

/// A sync works without it, as where there is no home folder.
pub(super) fn remember(root: &Root, namespace: NamespaceId, settings: &Settings) {
    let known = Known {
        path: root.path().to_owned(),
        fingerprint: root.fingerprint(),
        namespace,
        settings: settings.clone(),
    };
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
