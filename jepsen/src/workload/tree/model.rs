//! A tree as a map of paths, written from the manual and sharing nothing with the server.
//!
//! Folders and leaves have names of their own, so neither is ever in the way of the other.

use std::collections::BTreeMap;

use serde::Serialize;
use tidemark_protocol::Code;
use tidemark_protocol::wire::Operation;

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
}

#[derive(Clone, Default)]
pub(super) struct Model(pub Entries);

impl Model {
    pub(super) fn commit(&self, edits: &[Edit]) -> Result<(Self, Effects), Code> {
        let (mut after, mut effects) = (self.clone(), Effects::new());
        for edit in edits {
            after.apply(edit, &mut effects)?;
        }
        Ok((after, effects))
    }

    pub(super) fn list(&self, folder: &str) -> Result<Entries, Code> {
        if !folder.is_empty() {
            self.require(folder)?;
        }
        let mut children = self.0.clone();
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
                let moved = self.take(from).into_iter();
                self.0.extend(moved.map(|(path, held)| (path.replacen(from, to, 1), held)));
                effects.push((Operation::Move, to.clone()));
            }
            Edit::Delete(path) => {
                self.require(path)?;
                self.take(path);
                effects.push((Operation::Delete, path.clone()));
            }
        }
        Ok(())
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
