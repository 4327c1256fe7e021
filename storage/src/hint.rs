//! Tells consumers which namespaces have changed on this node. It is only a hint: they read the log.

use std::collections::HashSet;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tidemark_protocol::NamespaceId;
use tokio::sync::Notify;

/// One for all of a node's shards.
#[derive(Clone, Default)]
pub struct Hints(Arc<Mutex<Vec<Weak<Inbox>>>>);

#[derive(Clone, Copy)]
pub enum Interest {
    Events,
    /// Also those that make none. Only a region that is or was paired hears of them.
    Commands,
}

pub struct Inbox {
    interest: Interest,
    changed: Mutex<Changed>,
    notify: Notify,
}

#[derive(Default)]
pub struct Changed {
    pub namespaces: HashSet<NamespaceId>,
    /// The ops that were committed.
    pub changes: u64,
    /// A replica's whole state was replaced, so any namespace may have.
    pub all: bool,
}

impl Hints {
    pub fn subscribe(&self, interest: Interest) -> Arc<Inbox> {
        let inbox = Arc::new(Inbox { interest, changed: Mutex::default(), notify: Notify::new() });
        self.0.lock().push(Arc::downgrade(&inbox));
        inbox
    }

    pub(crate) fn post(&self, note: impl Fn(&mut Changed, Interest)) {
        self.0.lock().retain(|inbox| {
            let Some(inbox) = inbox.upgrade() else { return false };
            let mut changed = inbox.changed.lock();
            note(&mut changed, inbox.interest);
            if changed.all || !changed.namespaces.is_empty() {
                inbox.notify.notify_one();
            }
            true
        });
    }
}

impl Inbox {
    pub fn take(&self) -> Changed {
        std::mem::take(&mut self.changed.lock())
    }

    /// Resolves once there is something to take, or sooner.
    pub async fn filled(&self) {
        self.notify.notified().await;
    }
}
