//! The files that the rows move, and the proof that they arrived whole.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use walkdir::WalkDir;

const FILES_IN_A_FOLDER: usize = 500;

/// Bytes that neither compress nor repeat those of another seed.
pub(crate) fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    SmallRng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

/// Of names that differ only in case it keeps the first, since systems differ on the rest.
pub(crate) fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    let mut taken = HashSet::new();
    let entries = WalkDir::new(from).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|it| taken.insert(it.path().as_os_str().to_ascii_lowercase()))
    {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(target)?;
        } else if entry.path_is_symlink() {
            symlink(fs::read_link(entry.path())?, target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

/// Where [`small_files`] puts each file.
pub(crate) fn small_file(index: usize) -> PathBuf {
    format!("folder-{}/file-{index}.txt", index / FILES_IN_A_FOLDER).into()
}

pub(crate) fn small_files(root: &Path, count: usize) -> Result<()> {
    for index in 0..count {
        let path = root.join(small_file(index));
        if let (0, Some(folder)) = (index % FILES_IN_A_FOLDER, path.parent()) {
            fs::create_dir_all(folder)?;
        }
        fs::write(path, noise(index as u64, 100))?;
    }
    Ok(())
}

#[derive(Debug, PartialEq)]
pub(crate) enum Item {
    Folder,
    File { size: u64, hash: blake3::Hash, executable: bool },
    Symlink(PathBuf),
}

impl Item {
    /// A cheap test. It is enough to stop a clock, since all the systems put a file in place whole.
    pub(crate) fn seems_to_be_at(&self, path: &Path) -> bool {
        fs::symlink_metadata(path).is_ok_and(|found| match self {
            Self::File { size, .. } => found.len() == *size,
            Self::Folder | Self::Symlink(_) => true,
        })
    }
}

/// All that is below a folder.
pub(crate) struct Listing(pub(crate) BTreeMap<PathBuf, Item>);

impl Listing {
    pub(crate) fn of(root: &Path) -> Result<Self> {
        let mut items = BTreeMap::new();
        for entry in WalkDir::new(root).min_depth(1) {
            let entry = entry?;
            let item = if entry.file_type().is_dir() {
                Item::Folder
            } else if entry.path_is_symlink() {
                Item::Symlink(fs::read_link(entry.path())?)
            } else {
                let mut hasher = blake3::Hasher::new();
                hasher.update_reader(File::open(entry.path())?)?;
                let executable = entry.metadata()?.permissions().mode() & 0o100 != 0;
                Item::File { size: hasher.count(), hash: hasher.finalize(), executable }
            };
            items.insert(entry.path().strip_prefix(root)?.to_owned(), item);
        }
        Ok(Self(items))
    }

    /// Fails unless the folder holds exactly this.
    pub(crate) fn verify(&self, root: &Path) -> Result<()> {
        let found = Self::of(root)?;
        for path in self.0.keys().chain(found.0.keys()) {
            let (expected, found) = (self.0.get(path), found.0.get(path));
            if expected != found {
                bail!("{} should be {expected:?}, but is {found:?}", root.join(path).display());
            }
        }
        Ok(())
    }

    /// The size of each file.
    pub(crate) fn sizes(&self) -> impl Iterator<Item = u64> {
        self.0.values().filter_map(|item| match item {
            Item::File { size, .. } => Some(*size),
            Item::Folder | Item::Symlink(_) => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_missing_or_extra_file_fails_verification() -> Result<()> {
        let damages: [fn(&Path) -> std::io::Result<()>; 4] = [
            |file| fs::write(file, noise(9, 100)),
            |file| fs::remove_file(file),
            |file| fs::write(file.with_extension("tmp"), ""),
            |file| fs::set_permissions(file, PermissionsExt::from_mode(0o755)),
        ];
        let source = tempfile::tempdir()?;
        small_files(source.path(), 3)?;
        let listing = Listing::of(source.path())?;
        for damage in damages {
            let copy = tempfile::tempdir()?;
            copy_tree(source.path(), copy.path())?;
            listing.verify(copy.path())?;
            damage(&copy.path().join(small_file(1)))?;
            assert!(listing.verify(copy.path()).is_err());
        }
        Ok(())
    }
}
