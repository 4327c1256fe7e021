//! The rules again, written for plainness: a flat list of nodes, searched from end to end. It has no
//! indexes, no stored sizes and no events, only a count of them.

use std::collections::BTreeMap;

use tidemark_protocol::Code;
use tidemark_protocol::wire::OnConflict;

/// An entry or a version is known by the seq that made it. The root is entry 0.
pub(super) type Id = u64;

#[derive(Clone, Debug)]
pub(super) enum Who {
    Id(Id),
    Path(Vec<String>),
}

#[derive(Clone, Debug)]
pub(super) enum Op {
    Put { who: Who, base: Option<Id>, on_conflict: OnConflict, content: &'static str },
    Mkdir { parent: Id, path: Vec<String> },
    Move { who: Who, parent: Id, path: Vec<String> },
    Delete { who: Who, base: Option<Id> },
    Restore { id: Id },
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    parent: Id,
    name: String,
    /// A file's version and content.
    pub(super) file: Option<(Id, &'static str)>,
    deleted: bool,
    /// Whether a path that ends here still finds the tombstone.
    last_deleted: bool,
}

#[derive(Clone, Default)]
pub(super) struct Model {
    pub(super) nodes: BTreeMap<Id, Node>,
    pub(super) seq: u64,
}

/// Path, id, version and size.
pub(super) type Row = (String, Id, Option<Id>, u64);

impl Model {
    /// All or none. Gives the code of the first op that fails.
    pub(super) fn commit(&mut self, ops: &[Op]) -> Result<(), Code> {
        let mut next = self.clone();
        ops.iter().try_for_each(|op| next.op(op.clone()))?;
        *self = next;
        Ok(())
    }

    pub(super) fn rows(&self) -> Vec<Row> {
        let visible = self.nodes.iter().filter(|(id, _)| self.is_visible(**id));
        let row = |(&id, node): (&Id, &Node)| {
            (self.names(id).join("/"), id, node.file.map(|file| file.0), self.size(id))
        };
        let mut rows: Vec<_> = visible.map(row).collect();
        rows.sort();
        rows
    }

    fn op(&mut self, op: Op) -> Result<(), Code> {
        match op {
            Op::Put { who, base, on_conflict, content } => {
                self.put(who, base, on_conflict, content)
            }
            Op::Mkdir { parent, path } => {
                let path = self.below(parent, path)?;
                if self.at(&path).is_none_or(|id| self.file(id).is_some()) {
                    self.create(&path, None)?;
                }
                Ok(())
            }
            Op::Move { who, parent, path } => {
                let id = self.find(&who)?;
                let path = self.below(parent, path)?;
                if self.at(&path) == Some(id) {
                    let name = &path[path.len() - 1];
                    if self.nodes[&id].name != *name {
                        self.change(id).name = name.clone();
                    }
                    return Ok(());
                }
                if self.file(id).is_none()
                    && (1..path.len()).any(|depth| self.at(&path[..depth]) == Some(id))
                {
                    return Err(Code::MoveIntoSelf);
                }
                self.place(id, &path)
            }
            Op::Delete { who, base } => {
                let id = self.find(&who)?;
                if base.is_some() && base != self.file(id).map(|file| file.0) {
                    return Err(Code::Conflict);
                }
                let Node { parent, name, .. } = self.nodes[&id].clone();
                for node in self.nodes.values_mut().filter(|node| is_named(node, parent, &name)) {
                    node.last_deleted = false;
                }
                let node = self.change(id);
                (node.deleted, node.last_deleted) = (true, true);
                Ok(())
            }
            Op::Restore { id } if !self.nodes.contains_key(&id) => Err(Code::NotFound),
            Op::Restore { id } if self.is_visible(id) => Ok(()),
            Op::Restore { id } => self.place(id, &self.names(id)),
        }
    }

    fn put(
        &mut self,
        who: Who,
        base: Option<Id>,
        on_conflict: OnConflict,
        content: &'static str,
    ) -> Result<(), Code> {
        let (path, named) = match who {
            Who::Path(path) => (path, None),
            Who::Id(id) if !self.nodes.contains_key(&id) => return Err(Code::NotFound),
            Who::Id(id) if self.file(id).is_none() => return Err(Code::NotAFile),
            Who::Id(id) => (self.names(id), Some(id)),
        };
        let Some(there) = self.at(&path) else {
            if on_conflict == OnConflict::Fail && (base.is_some() || named.is_some()) {
                return Err(Code::Conflict);
            }
            let forced = named.is_some() && on_conflict == OnConflict::Replace;
            let deleted = named.or_else(|| self.at_any(0, &path));
            return match deleted.filter(|&id| {
                forced || (base.is_some() && self.file(id).map(|file| file.0) == base)
            }) {
                None => self.create(&path, Some(content)),
                Some(id) => {
                    self.place(id, &path)?;
                    self.nodes.get_mut(&id).unwrap().file = Some((self.seq, content));
                    Ok(())
                }
            };
        };
        let replace = on_conflict == OnConflict::Replace && named.is_none_or(|id| id == there);
        match self.file(there) {
            Some((_, held)) if held == content => Ok(()),
            Some((version, _)) if base == Some(version) || replace => {
                let file = Some((self.seq + 1, content));
                self.change(there).file = file;
                Ok(())
            }
            None if on_conflict != OnConflict::Copy => Err(Code::NotAFile),
            Some(_) if on_conflict == OnConflict::Fail => Err(Code::Conflict),
            _ => self.conflicted_copy(self.names(there), content),
        }
    }

    fn conflicted_copy(
        &mut self,
        mut path: Vec<String>,
        content: &'static str,
    ) -> Result<(), Code> {
        let name = path.pop().unwrap();
        for number in (1..10).chain((self.seq + 1).max(10)..) {
            let number = if number == 1 { String::new() } else { format!(" {number}") };
            let copy =
                [&path[..], &[format!("{name} (laptop's conflicted copy 2026-03-04{number})")]]
                    .concat();
            match self.at(&copy) {
                None => return self.create(&copy, Some(content)),
                Some(id) if self.file(id).is_some_and(|file| file.1 == content) => break,
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn create(&mut self, path: &[String], content: Option<&'static str>) -> Result<(), Code> {
        let (parent, name) = self.make_way(path)?;
        self.seq += 1;
        let file = content.map(|content| (self.seq, content));
        self.nodes
            .insert(self.seq, Node { parent, name, file, deleted: false, last_deleted: false });
        Ok(())
    }

    fn place(&mut self, id: Id, path: &[String]) -> Result<(), Code> {
        let (parent, name) = self.make_way(path)?;
        let node = self.change(id);
        *node = Node { parent, name, file: node.file, deleted: false, last_deleted: false };
        Ok(())
    }

    fn make_way(&mut self, path: &[String]) -> Result<(Id, String), Code> {
        if self.at(path).is_some() {
            return Err(Code::AlreadyExists);
        }
        let (name, parent) = path.split_last().unwrap();
        match self.at(parent) {
            Some(id) if self.file(id).is_some() => return Err(Code::NotAFolder),
            Some(_) => {}
            None => self.create(parent, None)?,
        }
        Ok((self.at(parent).unwrap(), name.clone()))
    }

    fn change(&mut self, id: Id) -> &mut Node {
        self.seq += 1;
        self.nodes.get_mut(&id).unwrap()
    }

    fn find(&self, who: &Who) -> Result<Id, Code> {
        match who {
            Who::Id(id) => {
                Some(*id).filter(|id| self.nodes.contains_key(id) && self.is_visible(*id))
            }
            Who::Path(path) => self.at(path),
        }
        .ok_or(Code::NotFound)
    }

    fn below(&self, parent: Id, path: Vec<String>) -> Result<Vec<String>, Code> {
        match self.nodes.get(&parent) {
            None if parent != 0 => Err(Code::NotFound),
            Some(Node { file: Some(_), .. }) => Err(Code::NotAFolder),
            _ => Ok([self.names(parent), path].concat()),
        }
    }

    fn at(&self, path: &[String]) -> Option<Id> {
        path.iter().try_fold(0, |parent, name| self.child(parent, name, |node| !node.deleted))
    }

    fn at_any(&self, from: Id, path: &[String]) -> Option<Id> {
        let Some((name, rest)) = path.split_first() else { return Some(from) };
        let next = [
            self.child(from, name, |node| !node.deleted),
            self.child(from, name, |node| node.last_deleted),
        ];
        next.into_iter().flatten().find_map(|id| self.at_any(id, rest))
    }

    fn child(&self, parent: Id, name: &str, wanted: fn(&Node) -> bool) -> Option<Id> {
        self.nodes
            .iter()
            .find(|(_, node)| is_named(node, parent, name) && wanted(node))
            .map(|(id, _)| *id)
    }

    fn file(&self, id: Id) -> Option<(Id, &'static str)> {
        self.nodes.get(&id)?.file
    }

    fn names(&self, id: Id) -> Vec<String> {
        self.nodes
            .get(&id)
            .map_or(Vec::new(), |node| [self.names(node.parent), vec![node.name.clone()]].concat())
    }

    fn is_visible(&self, id: Id) -> bool {
        self.nodes.get(&id).is_none_or(|node| !node.deleted && self.is_visible(node.parent))
    }

    fn size(&self, id: Id) -> u64 {
        let children = self.nodes.iter().filter(|(_, node)| node.parent == id && !node.deleted);
        self.file(id).map_or_else(
            || children.map(|(id, _)| self.size(*id)).sum(),
            |file| file.1.len() as u64,
        )
    }
}

fn is_named(node: &Node, parent: Id, name: &str) -> bool {
    node.parent == parent && node.name.eq_ignore_ascii_case(name)
}
