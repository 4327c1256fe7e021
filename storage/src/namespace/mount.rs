//! Mounts: the places of other namespaces in a drive. A mount gives no access, and moving or deleting
//! one changes nothing in what it shows.

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{self, Operation};
use tidemark_protocol::{NamespaceId, Path};
use tidemark_raft::Fault;

use super::action::{Base, Op, Spot};
use super::entry::{Body, Entry};
use super::request::plain_commit;
use super::transaction::{Step, Transaction};
use super::tree::{Found, Tree};
use super::{Action, Author, Outcome, Reader, Target, decide};
use crate::Refusal;
use crate::error::{Result, reply};

/// Taken names count up to here. After that the event's seq serves, so that the search stays short.
const NUMBERED_MOUNTS: u64 = 99;

/// Where a path leaves a drive.
#[derive(Serialize, Deserialize)]
pub struct Crossing {
    pub namespace: NamespaceId,
    /// Of the mount.
    pub path: String,
    pub rest: Path,
}

impl Action {
    /// At `path`; or, if that is taken and `beside`, at a numbered name next to it.
    pub fn mount(author: Author, namespace: NamespaceId, path: Path, beside: bool) -> Self {
        let to = Spot { parent: None, path };
        plain_commit(author, None, vec![Op::Mount { namespace, to, beside }])
    }

    pub fn announce(author: Author, namespace: NamespaceId) -> Self {
        plain_commit(author, None, vec![Op::Announce(namespace)])
    }

    pub fn unmount(author: Author, namespace: NamespaceId) -> Self {
        plain_commit(author, None, vec![Op::Unmount(namespace)])
    }
}

impl Tree<'_> {
    /// Visible or not.
    fn mount_of(&self, namespace: NamespaceId) -> Result<Option<Entry>, Fault> {
        let Some(id) = self.keys.mount(namespace).get(self.state)? else { return Ok(None) };
        Ok(reply(self.entry(id))?.ok())
    }

    fn visible_mount_of(&self, namespace: NamespaceId) -> Result<Option<Found>, Fault> {
        let Some(entry) = self.mount_of(namespace)? else { return Ok(None) };
        Ok(reply(self.find(&Target::Id(entry.id)))?.ok())
    }
}

pub(super) fn mount(
    transaction: &mut Transaction,
    namespace: NamespaceId,
    to: Spot,
    beside: bool,
) -> Result<Outcome> {
    let tree = transaction.tree();
    if tree.visible_mount_of(namespace)?.is_some() {
        return announce(transaction, namespace);
    }
    let (hidden, mut route) = (tree.mount_of(namespace)?, tree.route_at(&to)?);
    if let Some((folder, name)) = to.path.split_last().filter(|_| beside) {
        let beyond = transaction.next_seq().0.max(NUMBERED_MOUNTS + 1);
        let mut numbers = (2..=NUMBERED_MOUNTS).chain(beyond..);
        while route.occupant().is_some() {
            let number = numbers.next().expect("the numbers have no end");
            let path = folder.join(&name.marked(&format!(" ({number})"))).map_err(Refusal::from)?;
            route = tree.route_at(&Spot { parent: to.parent, path })?;
        }
    }
    let vacancy = transaction.make_way(route)?;
    let Some(before) = hidden else {
        return transaction.create(vacancy, Body::Mount(namespace), false);
    };
    let after = vacancy.fill(before.clone());
    transaction.emit(Step::new(Operation::Restore, Some(before), after))
}

pub(super) fn announce(transaction: &mut Transaction, namespace: NamespaceId) -> Result<Outcome> {
    match transaction.tree().visible_mount_of(namespace)? {
        Some(found) => {
            transaction.emit(Step::new(Operation::Update, Some(found.entry.clone()), found))
        }
        None => transaction.nothing(),
    }
}

pub(super) fn unmount(transaction: &mut Transaction, namespace: NamespaceId) -> Result<Outcome> {
    match transaction.tree().visible_mount_of(namespace)? {
        Some(found) => decide::delete(transaction, &Target::Id(found.entry.id), Base::ANY),
        None => transaction.nothing(),
    }
}

impl Reader<'_> {
    /// Where the namespace shows in this drive.
    pub fn mount_path(&self, namespace: NamespaceId) -> Result<Option<String>> {
        Ok(self.tree().visible_mount_of(namespace)?.map(|found| found.path))
    }

    /// Those that are visible.
    pub fn mounts(&self) -> Result<Vec<wire::Entry>> {
        Ok(self.visible_mounts()?.into_iter().map(|it| it.entry.into_wire(it.path)).collect())
    }

    fn visible_mounts(&self) -> Result<Vec<Found>, Fault> {
        let find = |id: Result<_, Fault>| Ok(reply(self.tree().find(&Target::Id(id?)))?.ok());
        self.keys().mounts().records(self.state).filter_map(|id| find(id).transpose()).collect()
    }

    /// None unless the path leads to a mount or through one.
    pub fn crossing(&self, path: Path) -> Result<Option<Crossing>> {
        let route = self.tree().route_at(&Spot { parent: None, path })?;
        let Some(namespace) = route.reached.entry.mounted() else { return Ok(None) };
        let rest = route.rest.iter().try_fold(Path::default(), |path, name| path.join(name));
        Ok(Some(Crossing {
            namespace,
            path: route.reached.path,
            rest: rest.map_err(Refusal::from)?,
        }))
    }

    /// The path of a visible mount that is `top`, or lies below it.
    pub(super) fn mount_within(&self, top: &Entry) -> Result<Option<String>, Fault> {
        let tree = self.tree();
        for Found { entry, path } in self.visible_mounts()? {
            if tree.is_within(&entry, top.id)? {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }
}
