//! The feed of changes, and waiting for it to grow.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt, stream};
use prometheus::IntGauge;
use tidemark_protocol::{Code, Cursor, NamespaceId, Problem, limits, wire};
use tokio::time::{Instant, sleep_until};

use super::{Access, Result, Service, query, unless_absent};
use crate::auth::Caller;
use crate::node::groups::Awaited;

const PARALLEL_CHECKS: usize = 64;

/// What there is to tell a caller about one cursor.
enum News {
    Some,
    None(Access),
    /// The other region is the home. Whether this one's copy has got past the cursor is a hint.
    Elsewhere(Access, bool),
}

impl News {
    fn quiet(&self) -> Option<&Access> {
        match self {
            Self::None(access) | Self::Elsewhere(access, false) => Some(access),
            Self::Some | Self::Elsewhere(_, true) => None,
        }
    }
}

impl Access {
    /// If there are no changes, waits up to `wait` for some, or for new damage.
    pub(crate) async fn changes(
        &self,
        cursor: Option<Cursor>,
        limit: usize,
        wait: Duration,
    ) -> Result<wire::Changes> {
        let (service, deadline) = (&self.scope.service, Instant::now() + wait);
        let mut page = self.ask(query::Changes { cursor, limit }).await?;
        let mut access = self.clone();
        let damage_seen_at = page.damage_seen_at;
        while page.changes.is_empty()
            && page.damage_seen_at <= damage_seen_at
            && Instant::now() < deadline
        {
            let woken =
                service.park(&access.caller, deadline, self.wait_past(page.next_cursor)).await?;
            access = access.confirm().await?;
            if !woken {
                break;
            }
            page = access.ask(query::Changes { cursor, limit }).await?;
        }
        Ok(wire::Changes { read_only: access.writing().is_err(), ..page })
    }

    pub(super) async fn wait_past(&self, cursor: Cursor) -> Result<()> {
        self.scope.service.groups.wait_past(self.shard(), Awaited::Events(cursor)).await
    }
}

impl Service {
    /// The namespaces that are not where their cursors are. If none, waits up to `wait` for one.
    pub(crate) async fn wait_for_any(
        self: &Arc<Self>,
        mut caller: Arc<Caller>,
        cursors: Vec<Cursor>,
        wait: Duration,
    ) -> Result<Vec<NamespaceId>> {
        if cursors.len() > limits::WAIT_CURSORS {
            return Err(Problem::new(
                Code::TooLarge,
                format!("one poll takes at most {} cursors", limits::WAIT_CURSORS),
            ));
        }
        let deadline = Instant::now() + wait;
        loop {
            let checks =
                stream::iter(cursors.clone()).map(|cursor| self.news(caller.clone(), cursor));
            let news: Vec<_> = checks.buffered(PARALLEL_CHECKS).try_collect().await?;
            if let Some(News::Elsewhere(access, _)) = news.first()
                && news.iter().all(|news| matches!(news, News::Elsewhere(..)))
            {
                access.scope.at_home().check_source().await?;
            }
            let those = |is_wanted: &dyn Fn(&News) -> bool| {
                let wanted = cursors.iter().zip(&news).filter(|(_, news)| is_wanted(news));
                Vec::from_iter(wanted.map(|(cursor, _)| cursor.namespace))
            };
            let ready = those(&|news| news.quiet().is_none());
            // While the link is down, this region's copies hear of nothing.
            let unheard = those(&|it| matches!(it, News::Elsewhere(..)) && !self.reaches_there());
            if !ready.is_empty() {
                return Ok(ready);
            }
            let waits = news.iter().zip(&cursors);
            let waits = waits.filter_map(|(news, cursor)| Some(news.quiet()?.wait_past(*cursor)));
            let woken = Instant::now() < deadline
                && self.park(&caller, deadline, first_of(waits.collect())).await?;
            caller = self.directory.caller(caller.token).await?;
            if !woken {
                return Ok(unheard);
            }
        }
    }

    async fn news(self: &Arc<Self>, caller: Arc<Caller>, cursor: Cursor) -> Result<News> {
        let Some(access) = unless_absent(self.access(caller, cursor.namespace).await)? else {
            return Ok(News::Some);
        };
        match access.ask(query::Latest {}).await {
            Err(problem) if problem.code == Code::WrongRegion => {
                let copied = access.any_copy().ask(query::Latest {}).await?;
                Ok(News::Elsewhere(access, copied.seq >= cursor.seq && copied != cursor))
            }
            latest => Ok(if latest? == cursor { News::None(access) } else { News::Some }),
        }
    }

    /// False at the deadline, or as soon as the node is stopping. It also wakes when the caller's
    /// access may have ended, so they must be checked again whatever it gives.
    pub(super) async fn park(
        &self,
        caller: &Caller,
        deadline: Instant,
        until: impl Future<Output = Result<()>>,
    ) -> Result<bool> {
        let (_held, _parked) =
            (self.limits.long_poll(caller)?, Parked::new(&self.metrics.long_polls));
        let wait = deadline - Instant::now();
        let end = caller.time_left().filter(|left| *left < wait).map(|left| Instant::now() + left);
        tokio::select! {
            moved = until => moved.map(|()| true),
            () = self.directory.disturbed(caller) => Ok(true),
            () = sleep_until(end.unwrap_or(deadline)) => Ok(end.is_some()),
            () = self.stopping.cancelled() => Ok(false),
        }
    }
}

/// With none, it never resolves.
pub(super) fn first_of<F: Future<Output = Result<()>>>(
    waits: FuturesUnordered<F>,
) -> impl Future<Output = Result<()>> {
    let mut waits = waits.chain(stream::pending());
    async move { waits.next().await.unwrap_or(Ok(())) }
}

/// Counts a long poll for as long as it waits, however it ends.
struct Parked<'a>(&'a IntGauge);

impl<'a> Parked<'a> {
    fn new(gauge: &'a IntGauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Parked<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}
