//! A planned change of home. All that is done here is to fence each subject in its own log; its
//! shard's leader then ships the rest and has the other region take it, whatever becomes of this node.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tidemark_protocol::{Code, NamespaceId, Problem, wire};
use tidemark_storage::Paging;
use tidemark_storage::control::Amendment;
use tidemark_storage::region::{Role, Step, Subject};

use super::calls::Call;
use super::ward::Ward;
use crate::service::{Result, Service, bad_page, unless_absent};

/// In one request.
const PAGE_NAMESPACES: usize = 500;
const PARALLEL_NAMESPACES: usize = 16;

impl Service {
    pub(crate) async fn hand_over(
        self: &Arc<Self>,
        request: wire::Handover,
    ) -> Result<wire::HandedOver> {
        let [own, other] = self.pairing().await?.1.terms.names;
        match request.to.as_ref().map(|to| to.trim().to_lowercase()) {
            Some(to) if to == own => self.call(&Call::Handover(request)).await,
            Some(to) if to != other => Err(Problem::new(
                Code::NotFound,
                format!("there is no region {to:?}; the two are {own:?} and {other:?}"),
            )),
            _ => self.hand_over_here(request).await,
        }
    }

    pub(super) async fn hand_over_here(
        self: &Arc<Self>,
        request: wire::Handover,
    ) -> Result<wire::HandedOver> {
        let (reign, pairing) = self.pairing().await?;
        self.confirm_lease(reign).await?;
        // Fails early if the other region is away.
        self.call::<(bool, tidemark_storage::region::Reign)>(&Call::Lease).await?;
        if !pairing.has_given {
            self.amend_accord(Amendment::Give).await?;
        }
        if request.namespace_id.is_none() && request.account.is_none() {
            // First, since new namespaces begin where the accounts are.
            self.give(Subject::Accounts).await?;
        }
        let (ids, next_page) = self.chosen(request).await?;
        let give =
            |id| async move { unless_absent(self.give(Subject::Namespace(id)).await) }.boxed();
        let given = stream::iter(ids).map(give).buffer_unordered(PARALLEL_NAMESPACES);
        let given: Vec<_> = given.boxed().try_collect().await?;
        let [_, to] = pairing.terms.names;
        let namespaces = given.into_iter().filter(|given| *given == Some(true)).count() as u64;
        Ok(wire::HandedOver { to, namespaces, next_page })
    }

    async fn chosen(&self, request: wire::Handover) -> Result<(Vec<NamespaceId>, Option<String>)> {
        let owner = match (request.namespace_id, &request.account) {
            (Some(_), Some(_)) => {
                return Err(Problem::new(
                    Code::InvalidRequest,
                    "name a namespace or an account, not both",
                ));
            }
            (Some(id), None) => return Ok((vec![self.directory.space(id).await?.record.id], None)),
            (None, Some(name)) => Some(self.account_named(name).await?.id),
            (None, None) => None,
        };
        let from = hex::decode(request.page.unwrap_or_default()).map_err(|_| bad_page())?;
        let paging = Paging { from, limit: PAGE_NAMESPACES };
        let page = self.groups.read_control(move |control| match owner {
            Some(owner) => control.namespaces_of(owner, &paging),
            None => control.namespaces(&paging),
        });
        let page = page.await?;
        Ok((page.records.iter().map(|namespace| namespace.id).collect(), page.token()))
    }

    /// False if it was there already.
    async fn give(self: &Arc<Self>, subject: Subject) -> Result<bool> {
        let ward = Ward::find(self, subject).await?;
        let role =
            async || Ok::<_, Problem>(ward.standing().await?.post.under(self.groups.reign())?.role);
        let unfinished = |why: &str| {
            let detail = format!("the handover of {subject} is unfinished, so run it again: {why}");
            Problem::new(Code::Unavailable, detail)
        };
        match role().await? {
            Role::Standby => return Ok(false),
            // Most of the way first, so that its writers wait only for the last moments.
            Role::Home => {
                self.tend(subject).await.map_err(|problem| unfinished(&problem.detail))?;
                ward.step(Step::Leave).await?;
            }
            Role::Leaving => {}
        }
        self.tend(subject).await.map_err(|problem| unfinished(&problem.detail))?;
        match role().await? {
            Role::Standby => Ok(true),
            _ => Err(unfinished("this region has been promoted meanwhile")),
        }
    }
}
