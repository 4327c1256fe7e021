//! A tree as a map of paths, written from the manual and sharing nothing with the server.
//!
//! Folders and leaves have names of their own, so neither is ever in the way of the other. What
//! is deleted stays in the map, with a mark before its name, and so moves with the folders above it.

use std::collections::BTreeMap;

use serde::Serialize;
use tidemark_protocol::Code;
use tidemark_protocol::wire::Operation;

const DELETED: char = '~';

/// A leaf's content, or `None` for a folder, by path.
pub(super) type Entries = BTreeMap<String, Option<String>>;

pub(super) type Effects = Vec<(Operation, String)>;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Edit {
    Mkdir(String),
    Put(String, String),
    Move(String, String),
    Delete(String),
    Restore(String),
}

#[derive(Clone, Default)]
pub(super) struct Model(Entries);

impl Model {
    pub(super) fn commit(&self, edits: &[Edit]) -> Result<(Self, Effects), Code> {
        let (mut after, mut effects) = (self.clone(), Effects::new());
        for edit in edits {
            after.apply(edit, &mut effects)?;
        }
        Ok((after, effects))
    }

    pub(super) fn visible(&self) -> Entries {
        let mut entries = self.0.clone();
        entries.retain(|path, _| !path.contains(DELETED));
        entries
    }

    pub(super) fn list(&self, folder: &str) -> Result<Entries, Code> {
        if !folder.is_empty() {
            self.require(folder)?;
        }
        let mut children = self.visible();
        children.retain(|path, _| parent(path) == folder);
        Ok(children)
    }

    fn apply(&mut self, edit: &Edit, effects: &mut Effects) -> Result<(), Code> {
        match edit {
            Edit::Mkdir(path) => self.make_folder(path, effects),
            Edit::Put(path, content) => {
                self.make_folder(parent(path), effects);
                let operation = match self.0.insert(path.clone(), Some(content.clone())) {
                    Some(_) => Operation::Update,
                    None => Operation::Create,
                };
                effects.push((operation, path.clone()));
            }
            Edit::Move(from, to) if from == to => self.require(from)?,
            Edit::Move(from, to) => {
                self.require(from)?;
                if is_within(to, from) {
                    return Err(Code::MoveIntoSelf);
                } else if self.0.contains_key(to) {
                    return Err(Code::AlreadyExists);
                }
                self.make_folder(parent(to), effects);
                self.carry(from, to);
                effects.push((Operation::Move, to.clone()));
            }
            Edit::Delete(path) => {
                self.require(path)?;
                let mut grave = path.clone();
                grave.insert(path.rfind('/').map_or(0, |slash| slash + 1), DELETED);
                self.take(&grave);
                self.carry(path, &grave);
                effects.push((Operation::Delete, path.clone()));
            }
            Edit::Restore(path) => self.restore(path, effects)?,
        }
        Ok(())
    }

    /// The mark sorts after every name, so a folder that is there comes before a deleted namesake.
    fn restore(&mut self, path: &str, effects: &mut Effects) -> Result<(), Code> {
        let was_there = |other: &&String| *other != path && other.replace(DELETED, "") == path;
        let Some(grave) = self.0.keys().find(was_there).cloned() else { return self.require(path) };
        if self.0.contains_key(path) {
            return Err(Code::AlreadyExists);
        }
        self.make_folder(parent(path), effects);
        self.carry(&grave, path);
        effects.push((Operation::Restore, path.to_owned()));
        Ok(())
    }

    fn carry(&mut self, from: &str, to: &str) {
        let moved = self.take(from).into_iter();
        self.0.extend(moved.map(|(path, held)| (path.replacen(from, to, 1), held)));
    }

    fn require(&self, path: &str) -> Result<(), Code> {
        self.0.get(path).map(drop).ok_or(Code::NotFound)
    }

    fn make_folder(&mut self, path: &str, effects: &mut Effects) {
        if !path.is_empty() && !self.0.contains_key(path) {
            self.make_folder(parent(path), effects);
            self.0.insert(path.to_owned(), None);
            effects.push((Operation::Create, path.to_owned()));
        }
    }

    fn take(&mut self, top: &str) -> Entries {
        self.0.extract_if(.., |path, _| is_within(path, top)).collect()
    }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

fn is_within(path: &str, top: &str) -> bool {
    path.strip_prefix(top).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restore_brings_back_what_was_deleted_there_last_and_nothing_deleted_before() {
        let put = |path: &str, content: &str| Edit::Put(path.to_owned(), content.to_owned());
        let [delete, restore] =
            [Edit::Delete, Edit::Restore].map(|it| move |path: &str| it(path.into()));
        let edits = [
            put("a/x", "1"),
            delete("a/x"),
            put("a/x", "2"),
            delete("a/x"),
            put("a/y", "3"),
            delete("a"),
        ];
        let (tree, _) = Model::default().commit(&edits).unwrap();
        let after = |edits: &[Edit]| tree.commit(edits).and_then(|(tree, _)| tree.list("a"));
        let only = |path: &str, content: &str| Ok([(path.into(), Some(content.into()))].into());
        assert_eq!(after(&[restore("a")]), only("a/y", "3"));
        assert_eq!(after(&[restore("a/x")]), only("a/x", "2"));
        assert_eq!(after(&[restore("a/x"), restore("a")]), Err(Code::AlreadyExists));
        assert_eq!(after(&[restore("b")]), Err(Code::NotFound));
    }
}
