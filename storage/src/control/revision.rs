//! How caches of the control state learn that it has changed, and for whom.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use tidemark_protocol::AccountId;
use tokio::sync::watch;

/// Accounts share this many marks. One that changes costs its neighbours a read, and no more.
const STRIPES: usize = 1024;

/// Whose access a command may alter. What does not exist is never cached, so making it alters none.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    Nobody,
    Account(AccountId),
    /// What is known of namespaces. It wakes no long poll.
    Namespaces,
    Everybody,
}

/// A number that grows whenever this replica's control state may have changed.
#[derive(Clone)]
pub struct Revision(Arc<Marks>);

struct Marks {
    latest: AtomicU64,
    changes: watch::Sender<()>,
    namespaces: AtomicU64,
    accounts: Vec<watch::Sender<u64>>,
}

impl Default for Revision {
    fn default() -> Self {
        Self(Arc::new(Marks {
            latest: AtomicU64::new(0),
            changes: watch::Sender::new(()),
            namespaces: AtomicU64::new(0),
            accounts: (0..STRIPES).map(|_| watch::Sender::new(0)).collect(),
        }))
    }
}

impl Revision {
    /// Read it before taking the view that is to be cached.
    pub fn get(&self) -> u64 {
        self.0.latest.load(SeqCst)
    }

    /// Resolves once the number has grown since this call.
    pub fn changed(&self) -> impl Future<Output = ()> + use<> {
        let mut changes = self.0.changes.subscribe();
        async move { changes.changed().await.unwrap_or_default() }
    }

    /// When a namespace's record last may have changed.
    pub fn of_namespaces(&self) -> u64 {
        self.0.namespaces.load(SeqCst)
    }

    /// When the account, its tokens or its access to anything last may have changed.
    pub fn of_account(&self, id: AccountId) -> u64 {
        *self.stripe(id).borrow()
    }

    /// Resolves once [`Self::of_account`] is past `seen`.
    pub async fn account_passes(&self, id: AccountId, seen: u64) {
        self.stripe(id).subscribe().wait_for(|mark| *mark > seen).await.ok();
    }

    pub(super) fn advance(&self, reaches: impl IntoIterator<Item = Reach>) {
        let number = self.0.latest.fetch_add(1, SeqCst) + 1;
        let mark = |stripe: &watch::Sender<u64>| _ = stripe.send_replace(number);
        for reach in reaches {
            match reach {
                Reach::Nobody => {}
                Reach::Account(id) => mark(self.stripe(id)),
                Reach::Namespaces => self.0.namespaces.store(number, SeqCst),
                Reach::Everybody => {
                    self.0.namespaces.store(number, SeqCst);
                    self.0.accounts.iter().for_each(mark);
                    break;
                }
            }
        }
        self.0.changes.send_replace(());
    }

    fn stripe(&self, id: AccountId) -> &watch::Sender<u64> {
        &self.0.accounts[id.0 as usize % STRIPES]
    }
}
