//! Transfers by signed URL, a chunk to a request: upload sessions and download manifests.

use tidemark_protocol::{Code, EntryId, Problem, SessionId, VersionId, wire};
use tidemark_storage::namespace::{Action, Done, Target};

use super::transfer::Recipient;
use super::{Access, Result, query, unexpected};
use crate::auth::Verb;

/// In what follows, `base` is what a signed URL begins with.
impl Access {
    pub(crate) async fn open_session(
        &self,
        file: Option<EntryId>,
        request: wire::NewUploadSession,
        base: &str,
    ) -> Result<wire::UploadSession> {
        match self
            .submit(request.chunks.len(), move |asker| asker.open_session(file, request))
            .await?
        {
            Done::Opened(id) => {
                let (session, held) = self.session_page(id, 0, base).await?;
                self.scope.service.metrics.deduplication_hits.inc_by(held);
                Ok(session)
            }
            other => Err(unexpected(&other)),
        }
    }

    pub(crate) async fn session(
        &self,
        id: SessionId,
        page: Option<&str>,
        base: &str,
    ) -> Result<wire::UploadSession> {
        let from = page.map_or(Ok(0), str::parse).map_err(|_| bad_page())?;
        Ok(self.session_page(id, from, base).await?.0)
    }

    /// Also gives how many chunks it passed over as held.
    async fn session_page(
        &self,
        id: SessionId,
        mut from: usize,
        base: &str,
    ) -> Result<(wire::UploadSession, u64)> {
        let mut held = 0;
        // An empty list must mean that nothing at all is missing.
        let state = loop {
            let mut state =
                self.ask(query::Upload { id, account: self.caller.account.id, from }).await?;
            state.missing.extend(self.scope.unsound(&state.doubtful, 1).await?);
            held += state.held;
            match state.next {
                Some(next) if state.missing.is_empty() => from = next,
                _ => break state,
            }
        };
        let session = wire::UploadSession {
            upload_session_id: id,
            missing_chunks: state.missing.iter().map(|chunk| chunk.hash).collect(),
            signed_urls: self.sign(&state.missing, Verb::Upload, base),
            next_page: state.next.map(|segment| segment.to_string()),
            result: state
                .committed
                .and_then(|committed| wire::Committed::from(committed).results.pop()),
        };
        Ok((session, held))
    }

    pub(crate) async fn commit_session(
        &self,
        id: SessionId,
        request: wire::CommitUploadSession,
    ) -> Result<wire::Outcome> {
        self.outcome(self.submit(1, move |asker| asker.commit_session(id, request)).await?)
    }

    /// The chunks that were uploaded stay, for another session to find.
    pub(crate) async fn abort_session(&self, id: SessionId) -> Result<()> {
        // Only to see that it is the caller's.
        self.ask(query::Upload { id, account: self.caller.account.id, from: usize::MAX }).await?;
        self.propose(Action::EndSession(id)).await.map(drop)
    }

    pub(crate) async fn download_manifest(
        &self,
        file: EntryId,
        version: Option<VersionId>,
        page: Option<&str>,
        base: &str,
    ) -> Result<wire::DownloadManifest> {
        // A page names its version, so that an edit between two pages cannot splice two files.
        let (version, index) = match page {
            None => (version, 0),
            Some(page) => parse_manifest_page(page)
                .filter(|(named, _)| version.is_none() || version == *named)
                .ok_or_else(bad_page)?,
        };
        let leaf = self.ask(query::Open { target: Target::Id(file), version }).await?;
        Recipient::Caller(self.clone()).check_clean(&leaf)?;
        let version = leaf.version;
        let manifest = version.content.manifest();
        let mut segments = manifest.segments().into_iter().skip(index);
        let chunks =
            self.ask(query::Chunks { segment: segments.next().ok_or_else(bad_page)? }).await?;
        Ok(wire::DownloadManifest {
            file_id: file,
            file_version_id: version.id,
            size: manifest.size(),
            manifest_hash: manifest.hash(),
            signed_urls: self.sign(&chunks, Verb::Download, base),
            chunks,
            next_page: segments.next().map(|_| format!("{}.{}", version.id, index + 1)),
        })
    }
}

fn parse_manifest_page(page: &str) -> Option<(Option<VersionId>, usize)> {
    let (version, index) = page.split_once('.')?;
    Some((Some(version.parse().ok()?), index.parse().ok()?))
}

pub(crate) fn bad_page() -> Problem {
    Problem::new(Code::InvalidRequest, "page must be the nextPage of an earlier reply")
}
