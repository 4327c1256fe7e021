//! Several hosts in one process, on loopback sockets.

mod members;
mod replication;
mod transport;

use std::collections::{BTreeMap, BTreeSet};

use futures::FutureExt;
use futures::future::{BoxFuture, join_all, pending};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use super::*;
use crate::{Authority, Cause, Error, Members, Service};

const SECRET: [u8; 32] = [7; 32];

/// Answers with the caller's id and its request. An empty request waits until it is cancelled.
#[derive(Default)]
struct Echo {
    waiting: watch::Sender<()>,
}

impl Service for Echo {
    fn call(self: Arc<Self>, from: NodeId, request: Vec<u8>) -> BoxFuture<'static, Vec<u8>> {
        let answer = async move {
            if request.is_empty() {
                let _waiting = self.waiting.subscribe();
                pending::<()>().await;
            }
            [from.0.to_be_bytes().into(), request].concat()
        };
        answer.boxed()
    }

    fn knock(self: Arc<Self>, request: Vec<u8>) -> BoxFuture<'static, Vec<u8>> {
        async move { [b"stranger: ".into(), request].concat() }.boxed()
    }
}

struct Peer {
    host: Host,
    group: Group<Probe>,
    probe: Probe,
    echo: Arc<Echo>,
    address: String,
    dir: TempDir,
}

impl Peer {
    /// It takes a new port each time, and keeps little of its log.
    async fn start(dir: TempDir, secret: &[u8; 32]) -> Self {
        let mut disk = eventually(async || Disk::claim(dir.path()).ok()).await;
        disk.budget.segment_entries = 50;
        let host = Host::on_disk(dir.path(), disk, &Registry::new()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (probe, echo) = (Probe::default(), Arc::new(Echo::default()));
        let authority = Authority::from_secret(secret);
        host.listen(listener, address.clone(), &authority, echo.clone()).await.unwrap();
        let group = host.attach(GROUP, probe.clone()).await.unwrap();
        Self { host, group, probe, echo, address, dir }
    }

    async fn fresh() -> Self {
        Self::start(TempDir::new().unwrap(), &SECRET).await
    }

    fn id(&self) -> NodeId {
        self.host.node_id()
    }

    /// To its peers this is a crash: it hands nothing over.
    async fn stop(self) -> TempDir {
        self.host.shutdown().await;
        self.dir
    }

    /// Tries again only after a refusal, so the command runs once.
    async fn run(&self, command: Command) -> Reply {
        eventually(async || match self.group.propose(&command).await {
            Err(Error::Unavailable(_)) => None,
            outcome => Some(outcome.unwrap()),
        })
        .await
    }

    async fn count(&self) -> u64 {
        count(&eventually(async || self.group.read().await.ok()).await)
    }
}

struct Cluster(Vec<Peer>);

impl Cluster {
    /// The first `voters` nodes hold the group.
    async fn of(nodes: usize, voters: usize) -> Self {
        let cluster = Self(join_all((0..nodes).map(|_| Peer::fresh())).await);
        cluster.introduce();
        cluster.0[0].group.found().await.unwrap();
        cluster.reshape(0..voters).await;
        cluster
    }

    fn introduce(&self) {
        let addresses = BTreeMap::from_iter(self.0.iter().map(|p| (p.id(), p.address.clone())));
        self.0.iter().for_each(|peer| peer.host.set_peers(addresses.clone(), BTreeSet::new()));
    }

    async fn revive(&mut self, dir: TempDir) -> &Peer {
        self.0.push(Peer::start(dir, &SECRET).await);
        self.introduce();
        self.0.last().unwrap()
    }

    async fn reshape(&self, voters: impl IntoIterator<Item = usize>) {
        let mut members = Members::default();
        for voter in voters {
            self.0[voter].group.hold().await.unwrap();
            members.voters.insert(self.0[voter].id());
        }
        eventually(async || {
            let leader = &self.0[self.leader().await];
            leader.group.reshape(&members).await.ok().filter(|done| *done)
        })
        .await;
    }

    async fn leader(&self) -> usize {
        eventually(async || {
            let leads = |at: &usize| self.0[*at].group.status().is_leader;
            (0..self.0.len()).filter(leads).max_by_key(|at| self.0[*at].group.status().term)
        })
        .await
    }

    async fn assert_replicas_agree(&self, replicas: usize) {
        let compared = eventually(async || self.0[0].group.compare().await.ok()).await;
        let digests = Vec::from_iter(compared.digests.values().flatten());
        assert_eq!(digests, vec![digests[0]; replicas], "{compared:?}");
    }
}

async fn eventually<T>(mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match check().await {
                Some(found) => return found,
                None => sleep(Duration::from_millis(10)).await,
            }
        }
    };
    timeout(PATIENCE, poll).await.expect("the condition never held")
}

async fn until(mut holds: impl FnMut() -> bool) {
    eventually(async || holds().then_some(())).await;
}
