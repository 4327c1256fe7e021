//! Handing out signed URLs, and honouring them.

use std::sync::Arc;
use std::time::Duration;

use tidemark_protocol::{Chunk, Code, Problem, Time};

use super::{Access, Result, Service, now};
use crate::auth::{Grant, Verb};

impl Service {
    /// What a signed URL allows, as long as its token would still be allowed it.
    pub(crate) async fn redeem(
        self: &Arc<Self>,
        signed: &str,
        verb: Verb,
    ) -> Result<(Access, Grant)> {
        let grant = Grant::verify(signed, &self.foundation.signing, verb, now())?;
        let caller =
            self.directory.caller(grant.token).await.map_err(|problem| match problem.code {
                Code::Unauthorized => {
                    Problem::new(Code::UrlInvalid, "the token behind this URL no longer works")
                }
                _ => problem,
            })?;
        self.limits.request(&caller)?;
        Ok((self.access(caller, grant.namespace).await?, grant))
    }

    /// How long a shared cache may keep a download, if the operator allows that at all.
    pub(crate) fn cacheable_for(&self, grant: &Grant) -> Option<Duration> {
        self.policy.cdn_cache.then(|| grant.expires.since(now()))
    }
}

impl Access {
    /// `base` is what each URL begins with.
    pub(super) fn sign(&self, chunks: &[Chunk], verb: Verb, base: &str) -> Vec<String> {
        let service = &self.scope.service;
        let lifetime = service.policy.signed_url_ttl.as_nanos() as i128;
        let mut end = now().unix_nanos() + lifetime;
        if service.policy.cdn_cache && verb == Verb::Download {
            // A cache goes by the URL, so asking again must give the same one for a while.
            end -= end % (lifetime / 2).max(1);
        }
        let end = Time::from_unix_nanos(end);
        let expires = self.caller.bounds.expires_at.map_or(end, |token_end| token_end.min(end));
        let (token, namespace) = (self.caller.token, self.scope.id());
        let url = |&chunk| {
            let grant = Grant { token, namespace, chunk, verb, expires };
            [base, &grant.sign(&service.foundation.signing)].concat()
        };
        chunks.iter().map(url).collect()
    }
}
