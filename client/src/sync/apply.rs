//! Changes to the folder.
//!
//! A check before a rename races with the user's editor. So nothing is ever overwritten or
//! unlinked: an entry is created with no-replace, replaced by exchange and deleted by renaming it
//! aside, and only then do we look at what was displaced. If the user got there first, it goes back.

use std::collections::BTreeSet;
use std::io;

use tidemark_protocol::{Name, Time};

use super::content::Content;
use super::disk::{Changed, Disk, Stamp, create_folders, is_absent};
use super::hints::Hints;
use super::names::{join, split};
use super::plan::{Change, Place};
use super::trash;
use super::trees::{NodeId, Side, Skip, Staged, Trees};

/// Names that no other run of this device, and no other device, will use.
pub(super) struct Tokens {
    pub salt: u64,
    pub count: u64,
}

impl Tokens {
    pub(super) fn next(&mut self) -> String {
        self.count += 1;
        format!("{:016x}-{}", self.salt, self.count)
    }
}

/// What is owed to the disk after some changes.
#[derive(Default)]
pub(super) struct Debts {
    /// Folders to flush before the trees are saved. Were a new name lost in a power cut that the
    /// trees survived, it would read as a delete.
    pub unflushed: BTreeSet<NodeId>,
    /// Something that was displaced may still be in staging.
    pub unswept: bool,
}

pub(super) struct Applier<'a> {
    pub disk: &'a dyn Disk,
    pub trees: &'a mut Trees,
    pub debts: &'a mut Debts,
    pub tokens: &'a mut Tokens,
    pub hints: &'a mut Hints,
    pub device: &'a str,
    pub now: Time,
}

impl Applier<'_> {
    /// Changes one node, on the disk and then in the trees.
    pub(super) fn apply(&mut self, id: NodeId, change: &Change) -> io::Result<()> {
        let parent = self.trees[id].on(Side::Local).map(|item| item.parent);
        self.debts.unflushed.extend(parent);
        match change {
            Change::Create(place) => self.create(id, place, change),
            Change::Move(place, _) => self.rename(id, place, change),
            Change::Update => self.replace(id),
            Change::Chmod => self.chmod(id),
            Change::Remove => self.remove(id),
        }
    }

    /// The node's path, if what is there is what the last scan saw. That also keeps a symlink which
    /// has taken a folder's place from leading us out of the root.
    fn checked(&self, id: NodeId) -> io::Result<String> {
        let path = self.trees.path(id);
        match id {
            NodeId::ROOT => self.disk.check_root()?,
            _ => Changed::unless(self.disk.stat(&path)?.stamp == self.trees[id].stamp)?,
        }
        Ok(path)
    }

    fn destination(&mut self, place: &Place) -> io::Result<String> {
        self.debts.unflushed.insert(place.parent);
        Ok(join(&self.checked(place.parent)?, place.name.as_str()))
    }

    fn staged(&self, id: NodeId) -> Staged {
        *self.trees[id].staged.clone().expect("the planner waits for the download")
    }

    fn create(&mut self, id: NodeId, place: &Place, change: &Change) -> io::Result<()> {
        let path = self.destination(place)?;
        if self.trees[id].is_folder() {
            self.disk.create_folder(&path)?;
            let stamp = self.disk.stat(&path)?.stamp;
            self.trees.changed(id, Side::Local, change);
            self.trees.edit(id, |node| node.stamp = stamp);
            return Ok(());
        }
        let staged = self.staged(id);
        self.take_staged(id, &staged, &path)?;
        self.placed(id, change, &path, &staged);
        Ok(())
    }

    fn take_staged(&mut self, id: NodeId, staged: &Staged, to: &str) -> io::Result<()> {
        self.disk.rename(&staged.path, to).inspect_err(|error| {
            if is_absent(error) || error.kind() == io::ErrorKind::CrossesDevices {
                self.unstage(id);
            }
        })
    }

    pub(super) fn unstage(&mut self, id: NodeId) {
        if let Some(staged) = &self.trees[id].staged {
            // The next sweep takes what this leaves.
            _ = self.disk.remove_file(&staged.path);
            self.trees.edit(id, |node| node.staged = None);
        }
    }

    fn placed(&mut self, id: NodeId, change: &Change, path: &str, staged: &Staged) {
        let had_mode = self.trees[id].has(Side::Local);
        self.trees.changed(id, Side::Local, change);
        if !had_mode {
            self.trees.edit(id, |node| {
                node.update(Side::Local, |item| item.executable = staged.executable);
                let synced = node.synced.as_ref();
                node.synced = synced.map(|it| it.holding(&it.item.content, staged.executable));
            });
        }
        self.restamp(id, path, staged.stamp);
    }

    /// Our own rename or chmod has changed the ctime. If more has changed, a scan finds out what.
    fn restamp(&mut self, id: NodeId, path: &str, before: Stamp) {
        let after = self.disk.stat(path).map(|stat| stat.stamp).ok();
        let after = after.filter(|after| after.is_same_but_renamed(&before));
        let is_sure = after.is_some_and(|after| !after.has_fresh_mtime(self.now));
        if after.is_none() {
            self.hints.add(path);
        }
        self.trees.edit(id, |node| {
            node.stamp = after.unwrap_or(before);
            if !is_sure && node.local.as_ref().is_some_and(|it| it.content.manifest().is_some()) {
                node.update(Side::Local, |item| item.content = Content::Unknown);
            }
        });
    }

    fn rename(&mut self, id: NodeId, place: &Place, change: &Change) -> io::Result<()> {
        let (from, to) = (self.checked(id)?, self.destination(place)?);
        match self.disk.rename(&from, &to) {
            // As a delete and a download, then.
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                self.trees.split(id);
                return Ok(());
            }
            outcome => outcome?,
        }
        let stamp = self.trees[id].stamp;
        let id = self.trees.changed(id, Side::Local, change);
        self.restamp(id, &to, stamp);
        if self.trees[id].is_folder() {
            // Hints under the old path now lead nowhere, and other rules may apply under the new.
            self.hints.add(&to);
        }
        Ok(())
    }

    fn chmod(&mut self, id: NodeId) -> io::Result<()> {
        let (path, stamp) = (self.checked(id)?, self.trees[id].stamp);
        self.disk.set_executable(&path, self.trees.item(Side::Remote, id).executable)?;
        self.trees.changed(id, Side::Local, &Change::Chmod);
        self.restamp(id, &path, stamp);
        Ok(())
    }

    fn replace(&mut self, id: NodeId) -> io::Result<()> {
        let (path, staged) = (self.checked(id)?, self.staged(id));
        let aside = trash::aside_path(self.trees, id, &self.tokens.next());
        self.take_staged(id, &staged, &aside)?;
        let unswept = std::mem::replace(&mut self.debts.unswept, true);
        match self.disk.exchange(&aside, &path) {
            Ok(()) => {
                self.inspect(id, &aside)?;
            }
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                self.displace(id, &path)?;
                self.disk.rename(&aside, &path)?;
            }
            Err(error) => return Err(error),
        }
        self.debts.unswept = unswept;
        self.placed(id, &Change::Update, &path, &staged);
        Ok(())
    }

    fn remove(&mut self, id: NodeId) -> io::Result<()> {
        let node = &self.trees[id];
        if node.skip == Some(Skip::Litter) {
            let item = self.trees.item(Side::Local, id);
            let path = join(&self.checked(item.parent)?, item.name.as_str());
            self.displace(id, &path)?;
        } else if node.is_folder() {
            self.disk.remove_empty_folder(&self.checked(id)?)?;
        } else {
            self.displace(id, &self.checked(id)?)?;
        }
        for id in self.trees.subtree(Side::Local, id).into_iter().rev() {
            self.trees.changed(id, Side::Local, &Change::Remove);
        }
        Ok(())
    }

    fn displace(&mut self, id: NodeId, path: &str) -> io::Result<()> {
        let aside = trash::aside_path(self.trees, id, &self.tokens.next());
        self.disk.rename(path, &aside).or_else(|_| {
            create_folders(self.disk, split(&aside).0)?;
            self.disk.rename(path, &aside)
        })?;
        let unswept = std::mem::replace(&mut self.debts.unswept, true);
        let was_expected = self.inspect(id, &aside)?;
        self.debts.unswept = unswept;
        Changed::unless(was_expected)
    }

    /// Sends what was displaced to the trash if it is what the trees know, and else back into the
    /// folder. Says whether it was known.
    fn inspect(&mut self, id: NodeId, aside: &str) -> io::Result<bool> {
        let is_there = self.trees.get(id).is_some_and(|node| node.has(Side::Local));
        let is_known = is_there && self.is_as_synced(id, aside)?;
        if is_known {
            trash::discard(self.disk, aside, &self.trees.path(id), self.now)?;
        } else {
            self.rescue(is_there.then_some(id), aside)?;
        }
        Ok(is_known)
    }

    fn is_as_synced(&self, id: NodeId, aside: &str) -> io::Result<bool> {
        let (node, stat) = (&self.trees[id], self.disk.stat(aside)?);
        let content = &self.trees.item(Side::Local, id).content;
        if node.skip == Some(Skip::Litter) {
            return Ok(node.stamp.is_same_inode(&stat.stamp));
        }
        let looks_same = stat.kind == Some(content.kind())
            && node.stamp.is_same_but_renamed(&stat.stamp)
            && !node.is_edited(Side::Local);
        match content {
            Content::Symlink(target) if looks_same => Ok(**target == self.disk.read_link(aside)?),
            _ => Ok(looks_same),
        }
    }

    /// To its own name if that is free, or beside it, or at worst to the top of its volume.
    fn rescue(&mut self, id: Option<NodeId>, aside: &str) -> io::Result<()> {
        let item = id.map(|id| self.trees.item(Side::Local, id));
        let name: Name =
            item.map_or_else(|| "recovered".parse().expect("a name"), |it| it.name.clone());
        let parent = item.and_then(|item| Some((item.parent, self.checked(item.parent).ok()?)));
        let top = || (NodeId::ROOT, split(split(split(aside).0).0).0.to_owned());
        let copies = (1..).map(|number| name.conflicted_copy(self.device, self.now, number));
        let own = parent.is_some().then(|| name.clone());
        let (parent, folder) = parent.unwrap_or_else(top);
        for name in own.into_iter().chain(copies) {
            let path = join(&folder, name.as_str());
            self.hints.add(&path);
            match self.disk.rename(aside, &path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                outcome => {
                    self.debts.unflushed.insert(parent);
                    return outcome;
                }
            }
        }
        unreachable!("the names have no end")
    }

    /// Finishes what a crash or a failure left half done, from what the trees last said.
    pub(super) fn sweep(&mut self) -> io::Result<()> {
        for home in trash::homes(self.trees) {
            let staging = join(&home, "staging");
            let entries = match self.disk.list(&staging) {
                Err(error) if is_absent(&error) => continue,
                entries => entries?,
            };
            for entry in entries {
                if let Some((id, is_download)) = trash::parse_staged(entry.name.as_str()) {
                    let path = join(&staging, entry.name.as_str());
                    self.sweep_file(id, &path, entry.stat?.stamp, is_download)?;
                }
            }
        }

        self.debts.unswept = false;
        Ok(())
    }

    fn sweep_file(
        &mut self,
        id: NodeId,
        path: &str,
        stamp: Stamp,
        is_download: bool,
    ) -> io::Result<()> {
        let node = self.trees.get(id);
        let staged = node.and_then(|node| node.staged.as_ref());
        let ours = staged.filter(|staged| staged.stamp.is_same_but_renamed(&stamp));
        let may_resume = node.is_some_and(|node| {
            staged.is_none()
                && !node.is_plainly_in_sync()
                && node.on(Side::Remote).is_some_and(|item| item.content.chunks().len() > 1)
        });
        match (is_download, ours) {
            (true, Some(_)) => Ok(()),
            (true, None) if may_resume => Ok(()),
            (true, None) => self.disk.remove_file(path),
            (false, Some(ours)) => self.disk.rename(path, &ours.path),
            (false, None) => self.inspect(id, path).map(drop),
        }
    }
}
