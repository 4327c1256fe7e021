//! One view of a group for many reads, also on a node that has no replica. A node that has one then
//! lends it, and keeps it for as long as the borrower stays in touch.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidemark_raft::kv::{Pair, Read, Scan};
use tidemark_raft::{Fault, GroupId, Host, NodeId, View, codec};
use tidemark_storage::backup::State;
use tidemark_storage::control::Topology;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::errand::Errand;
use super::{Groups, Result, problem};
use crate::node::cluster::Call;
use crate::service::blocking;

const REMIND_EVERY: Duration = Duration::from_secs(5);

/// A view that has not been asked about for this long is dropped.
const IDLE: Duration = Duration::from_secs(30);

/// An answer ends with the pair that reaches this size.
const ANSWER_BYTES: usize = 4 << 20;

/// The views that this node has lent, each with a way to say that it is still wanted.
#[derive(Default)]
pub(super) struct Loans(Mutex<HashMap<u64, (View, Arc<Notify>)>>);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Loan {
    lender: NodeId,
    number: u64,
}

#[derive(Serialize, Deserialize)]
pub(in crate::node) struct Reading {
    loan: u64,
    prefix: Vec<u8>,
    from: Vec<u8>,
    limit: usize,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    pairs: Vec<(Bytes, Bytes)>,
    /// It was cut short for its size.
    more: bool,
}

struct Borrowed {
    host: Host,
    loan: Loan,
    runtime: Handle,
    _reminders: AbortOnDropHandle<()>,
}

impl Groups {
    /// Linearizable.
    pub(crate) async fn borrow_view(&self, group: GroupId) -> Result<State> {
        if group == Topology::CONTROL {
            return Ok(Arc::new(self.control.read().await.map_err(problem)?));
        }
        if let Some(view) = self.view(group).await? {
            return Ok(Arc::new(view));
        }
        let (loan, host): (Loan, _) = (self.send(group, Errand::Lend).await?, self.host.clone());
        let reminders = AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                sleep(REMIND_EVERY).await;
                loan.read(&host, &[], &[], 0).await;
            }
        }));
        let (host, runtime) = (self.host.clone(), Handle::current());
        Ok(Arc::new(Borrowed { host, loan, runtime, _reminders: reminders }))
    }

    pub(super) fn lend(&self, view: View) -> Loan {
        let (groups, number, wanted) = (self.clone(), rand::random(), Arc::new(Notify::new()));
        self.loans.0.lock().insert(number, (view, wanted.clone()));
        tokio::spawn(async move {
            while timeout(IDLE, wanted.notified()).await.is_ok() {}
            groups.loans.0.lock().remove(&number);
        });
        Loan { lender: self.host.node_id(), number }
    }

    /// None if the view is gone, or cannot be read.
    pub(in crate::node) async fn read_lent(&self, reading: Reading) -> Option<Vec<u8>> {
        let Reading { loan, prefix, from, limit } = reading;
        let (view, wanted) = self.loans.0.lock().get(&loan)?.clone();
        wanted.notify_one();
        let read = blocking(move || view.scan(&prefix, &from, limit)).await;
        let read = read.inspect_err(|fault| tracing::error!(%fault, "cannot read a lent view"));
        let (mut rest, mut pairs, mut bytes) = (read.ok()?.into_iter(), Vec::new(), 0);
        while bytes < ANSWER_BYTES
            && let Some((key, value)) = rest.next()
        {
            bytes += key.len() + value.len();
            pairs.push((key.into(), value.into()));
        }
        codec::encode(&Answer { pairs, more: rest.len() > 0 }).ok()
    }
}

impl Loan {
    async fn read(self, host: &Host, prefix: &[u8], from: &[u8], limit: usize) -> Option<Answer> {
        let reading =
            Reading { loan: self.number, prefix: prefix.into(), from: from.into(), limit };
        codec::decode(&Call::ReadLent(reading).send(host, self.lender).await?).ok()
    }
}

impl Read for Borrowed {
    fn get(&self, key: &[u8]) -> std::result::Result<Option<Vec<u8>>, Fault> {
        let first = self.scan(key, key, 1)?.pop();
        Ok(first.filter(|(found, _)| found == key).map(|(_, value)| value))
    }
}

impl Scan for Borrowed {
    fn scan(
        &self,
        prefix: &[u8],
        from: &[u8],
        limit: usize,
    ) -> std::result::Result<Vec<Pair>, Fault> {
        let (mut pairs, mut from) = (Vec::<Pair>::new(), from.to_vec());
        loop {
            let read = self.loan.read(&self.host, prefix, &from, limit - pairs.len());
            let answer = self.runtime.block_on(read).ok_or(Fault::LenderGone(self.loan.lender))?;
            pairs.extend(answer.pairs.into_iter().map(|(key, value)| (key.into(), value.into())));
            match pairs.last() {
                Some((last, _)) if answer.more => from = [last, &[0][..]].concat(),
                _ => return Ok(pairs),
            }
        }
    }
}
