//! Which namespace each node belongs to. A mount is one folder node: its own entry is in the drive,
//! and its children are those of another namespace's root.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{EntryId, NamespaceId};

use super::{NodeId, Side, Trees};

/// The namespaces that the trees span. Saved with them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::sync) struct Realm {
    pub home: NamespaceId,
    pub mounts: BTreeMap<NamespaceId, Mount>,
    bars: BTreeMap<NamespaceId, Bar>,
    /// Those whose feeds are yet to be dropped. They may have been mounted again since.
    #[serde(skip)]
    pub unmounted: Vec<NamespaceId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::sync) struct Mount {
    pub entry: EntryId,
    /// It came after this device had first read the drive, so no folder here is a copy of it.
    pub is_new: bool,
}

/// What the server will not let this device do in a namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::sync) enum Bar {
    Writing,
    Everything,
}

impl Realm {
    pub(in crate::sync) fn of(home: NamespaceId) -> Self {
        Self { home, ..Self::default() }
    }

    pub(in crate::sync) fn bar(&self, namespace: NamespaceId) -> Option<Bar> {
        self.bars.get(&namespace).copied()
    }
}

impl Trees {
    /// The namespace that the node shows, if it is a mount.
    pub(in crate::sync) fn mounted(&self, id: NodeId) -> Option<NamespaceId> {
        let node = &self[id];
        let link =
            node.link.filter(|link| link.namespace == self.realm.home && node.is_folder())?;
        let mut mounts = self.realm.mounts.iter();
        mounts.find(|(_, mount)| mount.entry == link.entry_id()).map(|(namespace, _)| *namespace)
    }

    pub(in crate::sync) fn mount_node(&self, namespace: NamespaceId) -> Option<NodeId> {
        self.by_entry(EntryId::root(namespace))
    }

    /// The parent, on the server, of the folder's children.
    pub(in crate::sync) fn inside(&self, folder: NodeId) -> Option<EntryId> {
        let namespace =
            if folder == NodeId::ROOT { Some(self.realm.home) } else { self.mounted(folder) };
        namespace.map(EntryId::root).or(self[folder].link.map(|link| link.entry_id()))
    }

    /// Where the folder's children are, or would go.
    pub(in crate::sync) fn namespace_below(&self, folder: NodeId) -> NamespaceId {
        if self.realm.mounts.is_empty() {
            return self.realm.home;
        }
        let nearest = self.trail(folder).find(|&(id, _)| self[id].has(Side::Remote));
        nearest.and_then(|(id, _)| self.inside(id)).map_or(self.realm.home, |it| it.namespace)
    }

    /// Where the node is on the server; or else where its place here would put it.
    pub(in crate::sync) fn namespace_of(&self, id: NodeId) -> NamespaceId {
        match (self[id].link.filter(|_| self[id].has(Side::Remote)), self[id].item()) {
            (Some(link), _) if id != NodeId::ROOT => link.namespace,
            (_, item) => self.namespace_below(item.map_or(NodeId::ROOT, |item| item.parent)),
        }
    }

    pub(in crate::sync) fn bar_at(&self, id: NodeId) -> Option<Bar> {
        if self.realm.bars.is_empty() { None } else { self.realm.bar(self.namespace_of(id)) }
    }

    pub(in crate::sync) fn set_bar(&mut self, namespace: NamespaceId, bar: Option<Bar>) {
        let old = match bar {
            Some(bar) => self.realm.bars.insert(namespace, bar),
            None => self.realm.bars.remove(&namespace),
        };
        if old != bar {
            // A move into the namespace may be waiting anywhere.
            self.replan_below(NodeId::ROOT);
        }
    }

    /// Whether the node is a mount, or has one below it here.
    pub(in crate::sync) fn holds_mount(&self, id: NodeId) -> bool {
        let mut mounts = self.realm.mounts.keys().filter_map(|&it| self.mount_node(it));
        mounts.any(|mount| self.trail(mount).any(|(above, _)| above == id))
    }

    /// Forgets a mount. To the planner, all that it showed has been deleted.
    pub(in crate::sync) fn unmount(&mut self, namespace: NamespaceId) {
        self.realm.mounts.remove(&namespace);
        self.realm.bars.remove(&namespace);
        self.realm.unmounted.push(namespace);
        for id in self.linked_to(namespace).collect::<Vec<_>>() {
            self.edit(id, |node| node.remote = None);
        }
    }

    pub(in crate::sync) fn linked_to(
        &self,
        namespace: NamespaceId,
    ) -> impl Iterator<Item = NodeId> {
        self.ids().filter(move |&id| self[id].link.is_some_and(|link| link.namespace == namespace))
    }

    /// For a node that was moved here into another namespace, the node that it now is.
    pub(in crate::sync) fn successor(&self, id: NodeId) -> Option<NodeId> {
        let link = self[id].link.filter(|_| !self.realm.mounts.is_empty())?;
        self.by_inode(&self[id].stamp).find(|&other| {
            self[other].has(Side::Local)
                && self[other].skip.is_none()
                && self.namespace_of(other) != link.namespace
        })
    }
}
