//! Quotas: dealing an owner's room out among their namespaces, and refusing early what cannot fit.
//! The commit has the last word; see `tidemark_storage::namespace::Share`.

use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use futures::{StreamExt, TryStreamExt, stream};
use tidemark_protocol::{AccountId, Code, Problem, wire};
use tidemark_storage::control::{self, Namespace, Quota};
use tidemark_storage::namespace::{Action, Done, Share, Target, request};
use tidemark_storage::{Claim, Paging};

use super::{Access, Admin, Result, Scope, Service, query, unexpected};

const PARALLEL_NAMESPACES: usize = 32;

/// Each ends in a refusal or a new share, so only a crowd of dealers uses them all.
const ATTEMPTS: u32 = 16;

/// Under a quota, a namespace may hold twice that in uncommitted bytes, and this much more.
const UNCOMMITTED_SLACK_BYTES: u64 = 64 << 20;

/// What the namespace that ran short gets of the room that is left.
#[derive(Clone, Copy, PartialEq)]
enum Portion {
    /// So that two which are both growing do not take it from each other at every commit.
    Half,
    All,
}

impl Service {
    async fn owned_by(&self, owner: AccountId) -> Result<Vec<Namespace>> {
        let all = Paging::first(usize::MAX - 1);
        Ok(self.groups.read_control(move |it| it.namespaces_of(owner, &all)).await?.records)
    }

    pub(super) async fn quota_of(&self, owner: AccountId) -> Result<wire::Quota> {
        let quota = self.groups.read_control(move |control| control.quota(owner)).await?;
        let sizes = stream::iter(self.owned_by(owner).await?)
            .map(|namespace| self.groups.ask(namespace.shard, namespace.id, query::Summary {}))
            .buffer_unordered(PARALLEL_NAMESPACES);
        let used = sizes.try_fold(0, async |sum: u64, (_, size)| Ok(sum.saturating_add(size)));
        Ok(wire::Quota { quota: quota.map(|quota| quota.bytes), used: used.await? })
    }

    /// Gives each namespace's size.
    async fn allow(self: &Arc<Self>, shares: Vec<(Namespace, Share)>) -> Result<Vec<u64>> {
        let allowed = stream::iter(shares).map(async |(namespace, share)| {
            match self.scope(namespace.id).await?.propose_at_home(Action::Allow(share)).await? {
                Done::Size(size) => Ok(size),
                other => Err(unexpected(&other)),
            }
        });
        allowed.buffered(PARALLEL_NAMESPACES).try_collect().await
    }
}

impl Scope {
    /// Tries again while `attempt` lacks room that the owner has elsewhere.
    pub(super) async fn within_quota<T, F: Future<Output = Result<T>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let Some(Quota { round, .. }) = self.space.quota else { return attempt().await };
        let (mut share_before, mut portion, mut turn) = (None, Portion::Half, None);
        for count in 0..ATTEMPTS {
            let refusal = match attempt().await {
                Err(problem) if problem.code == Code::QuotaExceeded => problem,
                result => return result,
            };
            // Kept to the end, or the next in line would deal the room away before it is used.
            if turn.is_none() {
                turn = Some(self.service.quota_turns.take(self.space.record.owner.0).await);
            }
            let (share, room) = self.ask(query::Allowance { round }).await?;
            // A refusal proves something only if the share stood still around it.
            if share_before.replace(share) != Some(share) {
                continue;
            }
            if self.available().await?.is_some_and(|available| room.0 >= available) {
                return Err(refusal);
            }
            match self.deal(portion).await {
                Ok(()) => portion = Portion::All,
                Err(problem) if matches!(problem.code, Code::Conflict | Code::OutcomeUnknown) => {
                    let pause = Duration::from_millis(rand::random_range(0..10 << count.min(6)));
                    tokio::time::sleep(pause).await;
                }
                Err(problem) => return Err(problem),
            }
        }
        Err(Problem::new(Code::Overloaded, "many writers are contending for the quota; try again"))
    }

    /// Refuses unless the namespace can grow by this much now.
    pub(super) async fn reserve(&self, what: &str, growth: u64) -> Result<()> {
        let Some(Quota { round, .. }) = self.space.quota else { return Ok(()) };
        self.within_quota(|| async {
            Ok(self.ask(query::Allowance { round }).await?.1.check(what, growth)?)
        })
        .await
    }

    async fn available(&self) -> Result<Option<u64>> {
        let wire::Quota { quota, used } = self.service.quota_of(self.space.record.owner).await?;
        Ok(quota.map(|quota| quota.saturating_sub(used)))
    }

    async fn deal(&self, portion: Portion) -> Result<()> {
        let (service, owner) = (&self.service, self.space.record.owner);
        let renewed = service.amend(control::Command::RenewQuota(owner)).await?;
        let control::Done::Quota(Some(Quota { bytes, round })) = renewed else {
            return Err(Problem::new(
                Code::Unavailable,
                "the quota has just been lifted; try again",
            ));
        };
        let namespaces = service.owned_by(owner).await?;
        let held = namespaces.iter().map(|it| (it.clone(), Share { round, bytes: 0 }));
        let sizes = service.allow(held.collect()).await?;

        let free = sizes.iter().fold(bytes, |left, size| left.saturating_sub(*size));
        let others = (namespaces.len() as u64).saturating_sub(1);
        let for_each_other = if portion == Portion::All { 0 } else { free / 2 / others.max(1) };
        let shares = namespaces.into_iter().zip(sizes).map(|(namespace, size)| {
            let is_short = namespace.id == self.id();
            let room = if is_short { free - others * for_each_other } else { for_each_other };
            (namespace, Share { round, bytes: size + room })
        });
        service.allow(shares.collect()).await.map(drop)
    }

    /// How much may be uploaded and not committed, in a namespace of this size.
    pub(crate) fn uncommitted_limit(&self, size: u64) -> u64 {
        let by_quota = self.space.quota.map_or(u64::MAX, |quota| {
            quota.bytes.max(size).saturating_mul(2).saturating_add(UNCOMMITTED_SLACK_BYTES)
        });
        self.service.policy.uncommitted_bytes.min(by_quota)
    }

    /// Refuses to store `more` bytes if too many are already waiting for a commit.
    pub(super) async fn check_uncommitted(&self, held: u64, more: u64) -> Result<()> {
        if more == 0 || held + more <= self.uncommitted_limit(0) {
            return Ok(());
        }
        let limit = self.uncommitted_limit(Box::pin(self.ask(query::Summary {})).await?.1);
        if held + more > limit {
            let detail = format!(
                "this namespace may hold {} that was uploaded and not committed; the next pass of \
                collection makes room",
                ByteSize(limit)
            );
            return Err(Problem::new(Code::QuotaExceeded, detail));
        }
        Ok(())
    }
}

/// Watches a streamed file grow, so that one which cannot fit is refused before it is stored.
pub(super) struct Meter<'a> {
    scope: &'a Scope,
    /// None if there is no quota.
    file: Option<(Quota, Target, Option<Claim>)>,
    /// The size that is known to fit.
    admitted: u64,
}

impl Meter<'_> {
    pub(super) async fn admit(&mut self, size: u64) -> Result<()> {
        let (scope, Some((quota, target, key))) = (self.scope, &self.file) else { return Ok(()) };
        if size > self.admitted {
            let fit = scope.within_quota(|| async {
                let free =
                    scope.ask(query::Replaceable { target: target.clone(), key: *key }).await?;
                let (_, room) = scope.ask(query::Allowance { round: quota.round }).await?;
                room.check("the file", size.saturating_sub(free))?;
                Ok(free.saturating_add(room.0))
            });
            self.admitted = Box::pin(fit).await?;
        }
        Ok(())
    }
}

impl Access {
    pub(super) fn meter(&self, put: &wire::Put, key: &Option<String>) -> Result<Meter<'_>> {
        let file = self.scope.space.quota.map(|quota| {
            let target = request::target(put.file_id, put.parent_id, put.path.clone())?;
            Ok::<_, Problem>((quota, target, self.asker().put_key(key.clone())?))
        });
        Ok(Meter { scope: &self.scope, file: file.transpose()?, admitted: 0 })
    }

    pub(crate) async fn usage(&self) -> Result<wire::Usage> {
        let (size, entry_count, ledger) = self.ask(query::Usage {}).await?;
        let quota = self.scope.space.quota.map(|quota| quota.bytes);
        Ok(wire::Usage {
            size,
            entry_count,
            quota,
            available: if quota.is_some() { self.scope.available().await? } else { None },
            unique_bytes: ledger.bytes,
            stored_bytes: ledger.stored_bytes,
            uncommitted_bytes: ledger.loose_bytes,
        })
    }
}

impl Admin {
    pub(crate) async fn quota(&self, account: String) -> Result<wire::Quota> {
        self.0.quota_of(self.0.account_named(&account).await?.id).await
    }

    /// A quota below what is used deletes nothing; it only stops growth.
    pub(crate) async fn set_quota(
        &self,
        account: String,
        bytes: Option<u64>,
    ) -> Result<wire::Quota> {
        let account = self.0.account_named(&account).await?.id;
        let used = self.0.quota_of(account).await?.used;
        self.0.amend(control::Command::SetQuota(account, bytes)).await?;
        Ok(wire::Quota { quota: bytes, used })
    }
}
