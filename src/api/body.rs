//! Request bodies, and the pace that their senders must keep.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::BodyDataStream;
use axum::extract::{FromRequest, Request};
use axum::http::Version;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use hyper::body::Body as _;
use tidemark_protocol::{Code, Problem, limits};
use tokio::time::{Instant, timeout_at};

use super::{App, Refused, Result};
use crate::service::Body;

/// Whether a request's body has been read to its end. If it has not, an HTTP/1 connection closes after
/// the reply, which must say so, or the client will send its next request into it.
#[derive(Clone, Default)]
pub(super) struct BodyRead(Arc<AtomicBool>);

impl BodyRead {
    /// None if the connection does not depend on it.
    pub(super) fn track(request: &mut Request) -> Option<Self> {
        let matters = request.version() <= Version::HTTP_11 && !request.body().is_end_stream();
        matters.then(|| request.extensions_mut().get_or_insert_default::<Self>().clone())
    }

    pub(super) fn get(&self) -> bool {
        self.0.load(Relaxed)
    }
}

impl FromRequest<App> for Body {
    type Rejection = Refused;

    async fn from_request(mut request: Request, app: &App) -> Result<Self> {
        let read = request.extensions_mut().remove::<BodyRead>();
        let (body, patience) = (request.into_body(), app.service.policy.allowance.timeouts.sending);
        let declared_bytes = body.size_hint().exact();
        let paced = Paced { pieces: body.into_data_stream(), read, patience, credit: patience };
        let pieces = futures::stream::try_unfold(paced, async |mut paced| {
            Ok(paced.next().await?.map(|piece| (piece, paced)))
        });
        Ok(Self::new(pieces.boxed(), declared_bytes))
    }
}

/// Waiting for the sender spends its credit, and bytes earn it back, up to `patience`.
struct Paced {
    pieces: BodyDataStream,
    read: Option<BodyRead>,
    patience: Duration,
    credit: Duration,
}

impl Paced {
    async fn next(&mut self) -> Result<Option<Bytes>, Problem> {
        let deadline = Instant::now() + self.credit;
        let piece = timeout_at(deadline, self.pieces.try_next()).await.map_err(|_| {
            let detail = format!(
                "the body fell {:?} behind {} bytes a second",
                self.patience,
                limits::BODY_BYTES_PER_SECOND
            );
            Problem::new(Code::RequestTimeout, detail)
        })?;
        let piece = piece.map_err(|_| {
            Problem::new(Code::IncompleteBody, "the body was cut off, so nothing was published")
        })?;
        let bytes = piece.as_ref().map_or(0, Bytes::len);
        let earned = Duration::from_secs(bytes as u64) / limits::BODY_BYTES_PER_SECOND;
        self.credit = (deadline - Instant::now() + earned).min(self.patience);
        if let Some(BodyRead(read)) = &self.read {
            read.store(piece.is_none() || self.pieces.is_end_stream(), Relaxed);
        }
        Ok(piece)
    }
}
