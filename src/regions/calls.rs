//! What one region asks of the other. Any node answers any call.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidemark_protocol::{Chunk, Code, Era, Hash, NamespaceId, Problem, Seq, wire};
use tidemark_raft::codec;
use tidemark_storage::Refusal;
use tidemark_storage::content::ClusterId;
use tidemark_storage::control::{self, Command, Outpost};
use tidemark_storage::namespace::{Action, Done, Segment, Trail};
use tidemark_storage::region::{Page, Reign, Step, Subject};
use tokio::time::timeout;

use super::internal;
use super::link::Lane;
use super::status::Depth;
use super::ward::Ward;
use crate::service::{Care, Parcel, Result, Service, query};

/// How long a change to the accounts waits for the standby to have it.
const SPREAD_LIMIT: Duration = Duration::from_secs(1);

/// That a client is told of.
const LISTED_OUTPOSTS: usize = 3;

#[derive(Serialize, Deserialize)]
pub(super) enum Call {
    Lease,
    /// With where the caller's nodes are.
    Survey(Vec<Outpost>, Depth),
    Step(Subject, Step),
    /// Of the copy with this id.
    Page(Subject, u64, Page),
    Tend(Subject),
    Parcels(NamespaceId, Vec<Hash>, Care),
    ManifestPage(NamespaceId, Segment),
    Tail(NamespaceId, Vec<(Era, Seq)>, Trail),
    Noted(u64),
    Amend(Box<Command>),
    Act(NamespaceId, Box<Action>),
    Handover(wire::Handover),
}

/// A call, from whom, and the reign as they know it.
type Letter<C> = (ClusterId, Reign, C);

pub(super) fn encode_answer<T: Serialize>(answer: Result<T>) -> Vec<u8> {
    let answer = answer.map_err(|problem| Refusal::new(problem.code, problem.detail));
    let unfit = |error: codec::Error| Err::<(), _>(Refusal::new(Code::TooLarge, error.to_string()));
    codec::encode(&answer).or_else(|error| codec::encode(&unfit(error))).unwrap_or_default()
}

pub(super) fn decode_answer<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(codec::decode::<Result<T, Refusal>>(bytes).map_err(other_version)??)
}

pub(super) fn other_version(error: codec::Error) -> Problem {
    let detail = format!("the regions may run different versions of Tidemark: {error}");
    Problem::new(Code::Internal, detail)
}

/// The calling side.
impl Service {
    pub(super) async fn call<T: DeserializeOwned>(&self, call: &Call) -> Result<T> {
        let accord = self.groups.accord();
        let pairing = accord.paired()?;
        let lane =
            if matches!(call, Call::Lease | Call::Survey(..)) { Lane::Urgent } else { Lane::Bulk };
        let letter: Letter<_> = (pairing.own, accord.reign, call);
        let (ties, letter) =
            (self.ties(&pairing.terms)?, codec::encode(&letter).map_err(internal)?);
        let answer = decode_answer(&ties.link.call(lane, &pairing.peer_outposts, letter).await?);
        // Each takes the other for the home, as for a moment during a change of home.
        answer.map_err(|problem| match problem.code {
            Code::WrongRegion => Problem::new(Code::Unavailable, "the home is moving; try again"),
            _ => problem,
        })
    }

    /// Some of its nodes, the one that is known to answer first.
    pub(crate) fn outposts_there(&self) -> Vec<Outpost> {
        let accord = self.groups.accord();
        let listed = accord.pairing.as_ref().and_then(|pairing| {
            Some(self.ties(&pairing.terms).ok()?.link.in_turn(&pairing.peer_outposts))
        });
        listed.into_iter().flatten().take(LISTED_OUTPOSTS).collect()
    }

    pub(crate) async fn amend_there(&self, command: Command) -> Result<control::Done> {
        let done = self.call(&Call::Amend(command.into())).await?;
        // So that a token works, or is dead, at once on the node that was asked.
        timeout(SPREAD_LIMIT, self.catch_up(Subject::Accounts)).await.ok();
        self.groups.read_control(|_| Ok(())).await.ok();
        Ok(done)
    }

    pub(crate) async fn act_there(&self, id: NamespaceId, action: Action) -> Result<Done> {
        self.call(&Call::Act(id, action.into())).await
    }

    /// Returns once this region has all that the home had at the call.
    pub(crate) async fn catch_up(&self, subject: Subject) -> Result<()> {
        self.call(&Call::Tend(subject)).await.map_err(|problem| match problem.code {
            Code::OutcomeUnknown => Problem::new(Code::Unavailable, problem.detail),
            _ => problem,
        })
    }

    /// So that, while the link is up, a new token works in both regions at once and a revoked one
    /// in neither.
    pub(crate) async fn spread_accounts(&self) {
        if self.reaches_there() {
            timeout(SPREAD_LIMIT, self.tend(Subject::Accounts)).await.ok();
        }
    }

    pub(crate) async fn page_from_there(
        &self,
        id: NamespaceId,
        page: Segment,
    ) -> Result<Vec<Chunk>> {
        self.call(&Call::ManifestPage(id, page)).await
    }

    pub(crate) async fn parcels_from_there(
        &self,
        id: NamespaceId,
        hashes: Vec<Hash>,
        care: Care,
    ) -> Result<Vec<Parcel>> {
        self.call(&Call::Parcels(id, hashes, care)).await
    }
}

/// The answering side.
impl Service {
    pub(super) async fn answer_there(self: &Arc<Self>, pair: u64, request: &[u8]) -> Vec<u8> {
        match self.open_letter(pair, request).await {
            Ok((reign, call)) => self.answer(reign, call).await,
            Err(problem) => encode_answer::<()>(Err(problem)),
        }
    }

    async fn open_letter(&self, pair: u64, request: &[u8]) -> Result<(Reign, Call)> {
        let (from, reign, call): Letter<Call> = codec::decode(request).map_err(other_version)?;
        let accord = self.groups.accord();
        // This region's own nodes have such certificates too, and must never grant it a lease.
        if accord.pairing.as_ref().is_none_or(|it| (it.terms.id, it.peer) != (pair, from)) {
            return Err(Problem::new(Code::Unavailable, "this region is not paired with that one"));
        }
        self.heed(reign).await?;
        Ok((reign, call))
    }

    /// Each arm is boxed, so that no call carries the largest one's future.
    fn answer(self: &Arc<Self>, reign: Reign, call: Call) -> BoxFuture<'_, Vec<u8>> {
        fn by<'a, T: Serialize + 'a>(
            work: impl Future<Output = Result<T>> + Send + 'a,
        ) -> BoxFuture<'a, Vec<u8>> {
            work.map(encode_answer).boxed()
        }
        match call {
            Call::Lease => by(self.grant_lease(reign)),
            Call::Survey(outposts, depth) => by(self.answer_survey(outposts, depth)),
            Call::Step(subject, step) => {
                by(async move { Ward::find(self, subject).await?.receive(step).await })
            }
            Call::Page(subject, copy, page) => {
                by(async move { Ward::find(self, subject).await?.receive_page(copy, page).await })
            }
            Call::Tend(subject) => by(self.tend(subject)),
            Call::Parcels(id, hashes, care) => {
                by(async move { self.scope(id).await?.parcels(hashes, care).await })
            }
            Call::ManifestPage(id, segment) => {
                by(async move { self.scope(id).await?.ask(query::Chunks { segment }).await })
            }
            Call::Tail(id, eras, from) => {
                by(async move { self.scope(id).await?.ask(query::Tail { eras, from }).await })
            }
            Call::Noted(after) => by(self.groups.read_control(move |control| control.noted(after))),
            Call::Amend(command) => by(self.amend_here(*command)),
            Call::Act(id, action) => by(async move {
                let done = self.scope(id).await?.propose(*action).await?;
                let shipped = self.tend(Subject::Namespace(id)).await;
                shipped.map(|()| done).map_err(|it| Problem::new(Code::OutcomeUnknown, it.detail))
            }),
            Call::Handover(handover) => by(self.hand_over_here(handover)),
        }
    }
}
