//! Brings the local tree up to date with the disk, looking only where the hints point.
//!
//! A walk finds what has left its place and what has arrived at one. Then the two are matched: by
//! inode, which is a move, or else by name, which is an editor's save. Only what is surely absent
//! leaves the tree; whatever cannot be seen is skipped, and keeps what it had.

mod arrival;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use arrival::Arrival;
use tidemark_protocol::Name;
use tidemark_protocol::wire::Kind;

use super::content::Content;
use super::disk::{Changed, Disk, Listed, Stat, is_absent};
use super::hints::Hints;
use super::names::{STATE_FOLDER, join};
use super::rules::{IGNORE_FILE, IGNORE_FILE_BYTES, Rules, Source};
use super::trees::{Item, NodeId, Side, Skip, Trees};

#[derive(Default)]
pub(super) struct Findings {
    /// How many synced entries have gone.
    pub vanished: usize,
    /// A file has been renamed to a backup's name, so its next version is probably being written.
    pub backed_up: bool,
    /// A folder can be seen again, and no watcher has been in it.
    pub unwatched: bool,
    /// Paths that changed while they were looked at.
    pub unstable: Vec<String>,
    pub unreadable: Vec<String>,
    /// Folders that a run which crashed had changed, and may not have flushed.
    pub unflushed: Vec<NodeId>,
}

pub(super) struct Scan<'a> {
    disk: &'a dyn Disk,
    trees: &'a mut Trees,
    rules: &'a mut Rules,
    /// The user has said that folders on another volume than before are as they should be.
    accept_volumes: bool,
    /// Nodes that are not at their place. They leave the tree unless they turn up.
    missing: BTreeSet<NodeId>,
    /// Folders that were left out until now. What they lack was not deleted from the sync.
    readmitted: BTreeSet<NodeId>,
    folders: Vec<Arrival>,
    files: Vec<Arrival>,
    findings: Findings,
}

/// An entry that is on the disk.
struct Sighting {
    parent: NodeId,
    name: Name,
    stat: Stat,
    skip: Option<Skip>,
}

impl<'a> Scan<'a> {
    pub(super) fn new(disk: &'a dyn Disk, trees: &'a mut Trees, rules: &'a mut Rules) -> Self {
        Self {
            disk,
            trees,
            rules,
            accept_volumes: false,
            missing: BTreeSet::new(),
            readmitted: BTreeSet::new(),
            folders: Vec::new(),
            files: Vec::new(),
            findings: Findings::default(),
        }
    }

    pub(super) fn accepting_volumes(self, accept_volumes: bool) -> Self {
        Self { accept_volumes, ..self }
    }

    pub(super) fn run(mut self, hints: &Hints) -> Findings {
        self.walk(NodeId::ROOT, "", hints);
        self.match_folders();
        self.match_files();
        while let Some(id) = self.missing.pop_first() {
            self.drop_subtree(id);
        }
        self.findings
    }

    fn walk(&mut self, folder: NodeId, path: &str, hints: &Hints) {
        let is_rule = |name| self.rules.is_ignore_file(name);
        let hints = match hints {
            Hints::Some(names)
                if self.trees[folder].skip.is_none() && !names.keys().any(is_rule) =>
            {
                hints
            }
            _ => &Hints::All,
        };
        let entries = match self.look(folder, path, hints) {
            Ok(entries) => entries,
            Err(error) if Changed::caused(&error) => {
                return self.findings.unstable.push(path.into());
            }
            Err(error) => {
                let skip = self.unreadable(path, &error);
                return self.trees.edit(folder, |node| node.skip = skip);
            }
        };
        if self.trees[folder].skip.is_some() {
            self.trees.edit(folder, |node| node.skip = None);
        }
        for (entry, known) in entries {
            let below = match hints {
                Hints::All => Some(hints),
                Hints::Some(names) => self.hints_for(names, &entry.name),
            };
            self.visit(folder, path, entry, known, below);
        }
    }

    fn hints_for<'h>(&self, names: &'h BTreeMap<Name, Hints>, name: &Name) -> Option<&'h Hints> {
        let naming = self.disk.naming();
        let is_alike = |hint: &Name| naming.fold(hint.as_str()) == naming.fold(name.as_str());
        names.get(name).or_else(|| names.keys().any(is_alike).then_some(&Hints::All))
    }

    /// The entries to visit, each with the node that had its name. A node whose name is gone gets
    /// an entry too.
    fn look(
        &mut self,
        folder: NodeId,
        path: &str,
        hints: &Hints,
    ) -> io::Result<Vec<(Listed, Option<NodeId>)>> {
        // Where a disk folds names, only a listing tells how one is spelled.
        let named = match hints {
            Hints::Some(names) if self.disk.naming().folding.is_none() => Some(names.keys()),
            _ => None,
        };
        let is_listing = named.is_none();
        let stat = |name: &Name| Listed {
            name: name.clone(),
            is_unicode: true,
            stat: self.disk.stat(&join(path, name.as_str())),
        };
        let mut entries =
            named.map_or_else(|| self.disk.list(path), |it| Ok(it.map(stat).collect()))?;
        entries.retain(|entry| folder != NodeId::ROOT || entry.name.as_str() != STATE_FOLDER);
        let sources = is_listing.then(|| self.read_rules(path, &entries)).transpose()?;
        // Had the folder moved away meanwhile, all that it holds would seem to be gone.
        self.check_folder(folder, path)?;
        if sources.is_some_and(|sources| self.rules.load(folder, sources)) {
            self.trees.replan_below(folder);
        }
        let mut entries: Vec<_> = entries.into_iter().map(|it| self.pair(folder, it)).collect();
        if is_listing {
            let seen: BTreeSet<_> = entries.iter().filter_map(|(_, known)| *known).collect();
            let gone = self.trees.children(Side::Local, folder).filter(|id| !seen.contains(id));
            entries.extend(gone.map(|id| {
                let name = self.trees.item(Side::Local, id).name.clone();
                let stat = Err(io::ErrorKind::NotFound.into());
                (Listed { name, is_unicode: true, stat }, Some(id))
            }));
        }
        Ok(entries)
    }

    fn pair(&self, folder: NodeId, entry: Listed) -> (Listed, Option<NodeId>) {
        // An escaped name may spell the same as a real one.
        let other_kind = entry.is_unicode.then_some(Skip::NotUnicode);
        let is_exact = |&id: &NodeId| {
            self.trees.item(Side::Local, id).name == entry.name && self.trees[id].skip != other_kind
        };
        let known = self.trees.named(Side::Local, folder, &entry.name).find(is_exact);
        (entry, known)
    }

    fn check_folder(&self, folder: NodeId, path: &str) -> io::Result<()> {
        match folder {
            NodeId::ROOT => self.disk.check_root(),
            _ => Changed::unless(self.disk.stat(path)?.stamp == self.trees[folder].stamp),
        }
    }

    fn read_rules(&self, path: &str, entries: &[Listed]) -> io::Result<Vec<Source>> {
        let is_link =
            |entry: &Listed| entry.stat.as_ref().is_ok_and(|it| it.kind == Some(Kind::Symlink));
        if entries.iter().any(|entry| entry.name.as_str() == IGNORE_FILE && is_link(entry)) {
            return Err(io::Error::other(format!(
                "{IGNORE_FILE} is a symlink, which is never followed; make it a file"
            )));
        }
        let mut sources = Vec::new();
        for &name in self.rules.file_names() {
            let may_be_file = |stat: &io::Result<Stat>| {
                !stat.as_ref().is_ok_and(|it| it.kind != Some(Kind::File))
            };
            if entries.iter().any(|entry| entry.name.as_str() == name && may_be_file(&entry.stat)) {
                let mut bytes = Vec::new();
                let file = self.disk.open(&join(path, name));
                file.and_then(|file| file.take(IGNORE_FILE_BYTES + 1).read_to_end(&mut bytes))
                    .map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}")))?;
                if bytes.len() as u64 > IGNORE_FILE_BYTES {
                    return Err(io::Error::other(format!("{name} is over 1 MiB")));
                }
                sources.push(Source { name, bytes });
            }
        }
        Ok(sources)
    }

    fn visit(
        &mut self,
        parent: NodeId,
        folder_path: &str,
        Listed { name, is_unicode, stat }: Listed,
        known: Option<NodeId>,
        below: Option<&Hints>,
    ) {
        let stat = match stat {
            Ok(stat) => stat,
            Err(error) if is_absent(&error) => {
                return known.into_iter().for_each(|id| self.miss(id));
            }
            Err(error) => {
                let skip = self.unreadable(&join(folder_path, name.as_str()), &error);
                return self.skip(parent, name, known, skip);
            }
        };
        let skip = self.rules.verdict(self.trees, parent, &name, stat.kind == Some(Kind::Folder));
        // Litter is removed by its name, which an escaped one is not.
        let skip = skip.filter(|skip| is_unicode || *skip != Skip::Litter);
        let skip = skip.or((!is_unicode).then_some(Skip::NotUnicode));
        let skip = skip.or(stat.kind.is_none().then_some(Skip::Special));
        let sighting = Sighting { parent, name, stat, skip };
        match known {
            Some(id) if self.is_on_other_volume(id, &sighting) => {
                self.trees.edit(id, |node| node.skip = Some(Skip::OtherVolume));
            }
            Some(id) if self.is_still_there(id, &sighting) => {
                self.record(id, folder_path, sighting, below);
            }
            former => self.arrive(sighting, folder_path, former),
        }
    }

    fn is_still_there(&self, id: NodeId, sighting: &Sighting) -> bool {
        self.trees[id].stamp.is_same_inode(&sighting.stat.stamp) && self.is_of_kind(id, sighting)
    }

    fn is_of_kind(&self, id: NodeId, sighting: &Sighting) -> bool {
        let node = &self.trees[id];
        let item = node.item().or(node.synced.as_ref().map(|synced| &*synced.item));
        item.is_some_and(|item| item.content.kind() == sighting.stat.kind.unwrap_or(Kind::File))
    }

    fn is_on_other_volume(&mut self, id: NodeId, sighting: &Sighting) -> bool {
        let node = &self.trees[id];
        let differs = node.synced.is_some()
            && sighting.skip.is_none()
            && node.is_folder()
            && node.stamp.volume != sighting.stat.stamp.volume;
        if differs && self.accept_volumes {
            self.readmitted.insert(id);
        }
        differs && !self.accept_volumes
    }

    /// A mount point can vanish with its volume.
    fn miss(&mut self, id: NodeId) {
        let node = &self.trees[id];
        let parent = &self.trees[self.trees.item(Side::Local, id).parent];
        let was_mounted = node.is_folder() && node.stamp.volume != parent.stamp.volume;
        if was_mounted && node.synced.is_some() && !self.accept_volumes {
            self.trees.edit(id, |node| node.skip = Some(Skip::OtherVolume));
        } else {
            // Accepting that the disk is gone merges what it held. It does not delete it.
            self.readmitted.extend(was_mounted.then_some(id).filter(|_| self.accept_volumes));
            self.missing.insert(id);
        }
    }

    fn unreadable(&mut self, path: &str, error: &io::Error) -> Option<Skip> {
        self.findings.unreadable.push(path.to_owned());
        Some(Skip::Unreadable(error.to_string().into()))
    }

    /// For an entry of which only the name is known.
    fn skip(&mut self, parent: NodeId, name: Name, known: Option<NodeId>, skip: Option<Skip>) {
        let id = known.unwrap_or_else(|| {
            let item = Item { parent, name, content: Content::Unknown, executable: false };
            self.trees.add(|node| node.set(Side::Local, Some(item)))
        });
        // Being ignored outranks it: lifting that must still not delete anything.
        if !self.trees[id].skip.as_ref().is_some_and(Skip::is_ignored) {
            self.trees.edit(id, |node| node.skip = skip);
        }
    }

    /// Notes that the node is the entry that was sighted, and walks on if it is a folder.
    fn record(&mut self, id: NodeId, folder_path: &str, sighting: Sighting, below: Option<&Hints>) {
        let Sighting { parent, name, stat, mut skip } = sighting;
        self.missing.remove(&id);
        let node = &self.trees[id];
        let is_folder = stat.kind == Some(Kind::Folder);
        let was_unseen = matches!(node.skip, Some(Skip::Unreadable(_) | Skip::OtherVolume));
        let old = node.on(Side::Local);
        let is_in_place = old.is_some_and(|old| old.parent == parent && old.name == name);
        let has_mode = stat.executable.is_none_or(|bit| old.is_some_and(|it| it.executable == bit));
        let is_current = is_in_place && has_mode && node.skip == skip && node.stamp == stat.stamp;
        // What is ignored may change all day at no cost.
        let stays_ignored = is_in_place && node.skip == skip && skip.is_some();
        // A link is made anew to be changed, and may get the old one's inode within the same tick.
        let is_current = is_current && stat.kind != Some(Kind::Symlink);
        if !is_folder && (is_current || stays_ignored) {
            return;
        }
        let path = join(folder_path, name.as_str());
        if !is_current {
            let past = old.or(node.synced.as_ref().map(|synced| &*synced.item));
            let executable = stat.executable.or(past.map(|item| item.executable)).unwrap_or(false);
            let kept = old.filter(|_| node.stamp == stat.stamp).map(|old| old.content.clone());
            if node.skip.as_ref().is_some_and(Skip::is_ignored) {
                self.readmitted.insert(id);
            }
            let content = match stat.kind {
                Some(Kind::Folder) => Content::Folder,
                Some(Kind::Symlink) => self.read_link(&path, &mut skip),
                _ => kept.unwrap_or(Content::Unknown),
            };
            self.trees.edit(id, |node| {
                node.set(Side::Local, Some(Item { parent, name, content, executable }));
                (node.stamp, node.skip) = (stat.stamp, skip);
                // Reviving a deleted entry would bring it back at its old place.
                let is_deleted = node.remote.is_none() && node.synced.is_none();
                node.link = node.link.filter(|_| is_in_place || !is_deleted);
            });
        }
        let below = if is_current { below } else { Some(&Hints::All) };
        if let Some(hints) = below.filter(|_| is_folder && self.trees[id].skip.is_none()) {
            self.walk(id, &path, hints);
            self.findings.unwatched |= was_unseen && self.trees[id].skip.is_none();
        }
    }

    fn read_link(&mut self, path: &str, skip: &mut Option<Skip>) -> Content {
        let target = if skip.is_some() { Ok(String::new()) } else { self.disk.read_link(path) };
        let target = target.unwrap_or_else(|error| {
            *skip = self.unreadable(path, &error);
            String::new()
        });
        Content::Symlink(target.into())
    }

    /// What vanishes while it is left out is forgotten, so that the server's copy comes back.
    fn drop_subtree(&mut self, id: NodeId) {
        if !self.trees[id].has(Side::Local) {
            return;
        }
        let mut spared = BTreeSet::new();
        let above = self.trees.lineage(Side::Local, id).skip(1);
        let was_left_out = |id| {
            let is_out = |skip: &Skip| skip.is_ignored() || *skip == Skip::OtherVolume;
            self.readmitted.contains(&id) || self.trees[id].skip.as_ref().is_some_and(is_out)
        };
        let all_spared = above.into_iter().any(was_left_out);
        let subtree = self.trees.subtree(Side::Local, id);
        for &id in &subtree {
            let parent = self.trees.item(Side::Local, id).parent;
            if all_spared || was_left_out(id) || spared.contains(&parent) {
                spared.insert(id);
            }
        }
        for id in subtree.into_iter().rev() {
            self.findings.vanished += usize::from(self.trees[id].synced.is_some());
            self.rules.load(id, Vec::new());
            self.trees.edit(id, |node| {
                node.local = None;
                node.synced = node.synced.take().filter(|_| !spared.contains(&id));
            });
        }
    }
}
