//! Recording who did what. It never waits and never fails: events queue here, and one task writes
//! them to the control group, again if need be.
//!
//! Anyone can be refused, as often as they like. So refusals, and admins' reads, are counted up and
//! written every few seconds, with a cap on how many are told apart.

use std::time::Duration;

use parking_lot::Mutex;
use tidemark_protocol::wire::{AuditEvent, AuditKind, AuditLog};
use tidemark_storage::Paging;
use tidemark_storage::control::Command;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::{Admin, Result, Service, now};
use crate::auth::Caller;

const TALLY_EVERY: Duration = Duration::from_secs(10);

/// Distinct events of a tallied kind in one write.
const TALLIED_EVENTS: usize = 20;

/// Of each other kind, while the control group is away.
const QUEUED_EVENTS: usize = 2000;

const TEXT_LENGTH: usize = 300;

#[derive(Default)]
pub(super) struct Audit {
    queue: Mutex<Vec<AuditEvent>>,
    due: Notify,
    writing: tokio::sync::Mutex<()>,
}

fn is_tallied(kind: AuditKind) -> bool {
    matches!(kind, AuditKind::Refused | AuditKind::AdminRead)
}

impl Caller {
    pub(crate) fn event(&self, kind: AuditKind, action: &str, detail: &str) -> AuditEvent {
        let (account, token_id) = (Some(self.account.name.clone()), Some(self.token));
        AuditEvent { account, token_id, ..AuditEvent::new(now(), kind, action, detail) }
    }
}

impl Service {
    /// `action` is a stable name, such as `token.add`. Admins' routes are recorded without this.
    pub(crate) fn audit(&self, caller: &Caller, kind: AuditKind, action: &str, detail: &str) {
        self.record(caller.event(kind, action, detail));
    }

    pub(crate) fn record(&self, mut event: AuditEvent) {
        for text in [&mut event.action, &mut event.detail] {
            // Names are trimmed before use, so padding could push one past the cut.
            *text = Vec::from_iter(text.split_whitespace()).join(" ");
            text.truncate(text.floor_char_boundary(TEXT_LENGTH));
        }
        let is_due = !is_tallied(event.kind);
        if is_due {
            let AuditEvent { account, token_id, address, action, detail, status, .. } = &event;
            let token_id = token_id.map(tracing::field::display);
            tracing::info!(account, token_id, address, action, detail, status, "audit");
        }
        enqueue(&mut self.audit.queue.lock(), event);
        if is_due {
            self.audit.due.notify_one();
        }
    }

    pub(crate) async fn keep_audit_written(&self) {
        loop {
            timeout(TALLY_EVERY, self.audit.due.notified()).await.ok();
            if let Err(problem) = self.write_audit().await {
                tracing::warn!(%problem, "cannot write the audit log yet");
                sleep(TALLY_EVERY).await;
            }
        }
    }

    pub(crate) async fn write_audit(&self) -> Result<()> {
        let _turn = self.audit.writing.lock().await;
        let events = std::mem::take(&mut *self.audit.queue.lock());
        if events.is_empty() {
            return Ok(());
        }
        let written = self.groups.propose_control(Command::Audit(events.clone())).await;
        if written.is_err() {
            let mut queue = self.audit.queue.lock();
            let newer = std::mem::replace(&mut *queue, events);
            newer.into_iter().for_each(|event| enqueue(&mut queue, event));
        }
        written.map(drop)
    }
}

/// What does not fit is counted as one event.
fn enqueue(queue: &mut Vec<AuditEvent>, mut event: AuditEvent) {
    let kind = event.kind;
    let room = if is_tallied(kind) { TALLIED_EVENTS } else { QUEUED_EVENTS };
    let absorb = |queue: &mut Vec<AuditEvent>, event: &AuditEvent| {
        queue.iter_mut().any(|queued| queued.kind == kind && queued.absorb(event))
    };
    if is_tallied(kind) && absorb(queue, &event) {
        return;
    }
    if queue.iter().filter(|queued| queued.kind == kind).count() >= room {
        let others = AuditEvent::new(event.time, kind, "others", "too many to list");
        event = AuditEvent { count: event.count, ..others };
        if absorb(queue, &event) {
            return;
        }
    }
    queue.push(event);
}

impl Admin {
    /// It includes all that this node has recorded. Run it to the end, or those events may be lost.
    pub(crate) async fn audit(&self, kind: Option<AuditKind>, paging: Paging) -> Result<AuditLog> {
        // A full disk must not hide what has been written.
        self.0.write_audit().await.ok();
        let kinds = kind.map_or(AuditKind::ALL.to_vec(), |kind| vec![kind]);
        let page =
            self.0.groups.read_control(move |control| control.audit(&kinds, &paging)).await?;
        Ok(AuditLog { next_page: page.token(), events: page.records })
    }
}
