//! The routes that move one file: by its path, by an upload session, or by its manifest.

use std::ops::Range;

use bytes::Bytes;
use reqwest::Method;
use reqwest::header::{ETAG, HeaderName, RANGE};
use tidemark_protocol::wire::{
    CommitUploadSession, DownloadManifest, NewUploadSession, OnConflict, Outcome, StoredChunks,
    UploadSession, Version,
};
use tidemark_protocol::{
    Chunk, EntryId, NamespaceId, Path, SessionId, Time, VersionId, manifest_hash,
};

use crate::request::{Request, Target, escape_path};
use crate::{Client, Error, Result, Trouble, idempotency_key};

const OCTETS: &str = "application/octet-stream";

/// The conditions of [`Client::put_content`].
#[derive(Clone, Debug, Default)]
pub struct PutContent {
    /// None means "I expect no file here".
    pub base_version_id: Option<VersionId>,
    pub on_conflict: OnConflict,
    pub mtime: Option<Time>,
    pub idempotency_key: Option<String>,
}

impl Client {
    /// Stores bytes that are in memory, in one request.
    pub async fn put_content(
        &self,
        namespace: NamespaceId,
        path: &Path,
        content: Bytes,
        options: PutContent,
    ) -> Result<Outcome> {
        let on_conflict = match options.on_conflict {
            OnConflict::Copy => "copy",
            OnConflict::Fail => "fail",
            OnConflict::Replace => "replace",
        };
        let key = options.idempotency_key.unwrap_or_else(idempotency_key);
        let request = Request::new(Method::PUT, Target::Route(content_route(namespace, path)))
            .query("baseVersionId", options.base_version_id)
            .query("onConflict", Some(on_conflict))
            .query("mtime", options.mtime)
            .header(HeaderName::from_static("idempotency-key"), key);
        self.call(request.body(OCTETS, vec![content])).await
    }

    /// Reads a file, or a range of it, into memory in one request, and names its version.
    pub async fn get_content(
        &self,
        namespace: NamespaceId,
        path: &Path,
        version: Option<VersionId>,
        range: Option<Range<u64>>,
    ) -> Result<(VersionId, Bytes)> {
        let mut request = Request::get(content_route(namespace, path)).query("versionId", version);
        if let Some(range) = range {
            if range.is_empty() {
                return Err(Error::Invalid("the range is empty".to_owned()));
            }
            request = request.header(RANGE, format!("bytes={}-{}", range.start, range.end - 1));
        }
        self.call_with(request, |mut reply| async move {
            let version = reply.header(ETAG).and_then(|tag| tag.trim_matches('"').parse().ok());
            let version = version.ok_or_else(|| reply.foreign("it named no version"))?;
            Ok((version, reply.bytes(usize::MAX).await?.into()))
        })
        .await
    }

    /// Begins an upload to `new.path`.
    pub async fn create_upload_session(
        &self,
        namespace: NamespaceId,
        new: NewUploadSession,
    ) -> Result<UploadSession> {
        self.open_session(format!("/v1/namespaces/{namespace}/upload-sessions"), new).await
    }

    pub async fn create_upload_session_by_id(
        &self,
        file: EntryId,
        new: NewUploadSession,
    ) -> Result<UploadSession> {
        self.open_session(format!("/v1/files/{file}/upload-sessions"), new).await
    }

    async fn open_session(
        &self,
        route: String,
        mut new: NewUploadSession,
    ) -> Result<UploadSession> {
        new.idempotency_key.get_or_insert_with(idempotency_key);
        self.call(Request::post(route).json(&new)).await
    }

    /// A page of what is still missing, with fresh URLs.
    pub async fn upload_session(&self, id: SessionId, page: Option<&str>) -> Result<UploadSession> {
        self.call(Request::get(format!("/v1/upload-sessions/{id}")).query("page", page)).await
    }

    pub async fn abort_upload_session(&self, id: SessionId) -> Result<()> {
        self.call_for_effect(Request::delete(format!("/v1/upload-sessions/{id}"))).await
    }

    pub async fn commit_upload_session(
        &self,
        id: SessionId,
        mut commit: CommitUploadSession,
    ) -> Result<Outcome> {
        commit.idempotency_key.get_or_insert_with(idempotency_key);
        self.call(Request::post(format!("/v1/upload-sessions/{id}/commit")).json(&commit)).await
    }

    pub async fn put_signed_chunk(&self, signed_url: &str, content: Bytes) -> Result<()> {
        let request = Request::new(Method::PUT, Target::Signed(signed_url.to_owned()));
        self.call::<StoredChunks>(request.body(OCTETS, vec![content])).await.map(drop)
    }

    pub async fn get_signed_chunk(&self, signed_url: &str, chunk: Chunk) -> Result<Bytes> {
        let request = Request::new(Method::GET, Target::Signed(signed_url.to_owned()));
        self.call_with(request, |mut reply| async move {
            let content = reply.bytes(chunk.size as usize).await?;
            if Chunk::of(&content) != chunk {
                return Err(reply.foreign("a chunk does not match its hash"));
            }
            Ok(content.into())
        })
        .await
    }

    /// A page of a version's manifest; the current version's by default.
    pub async fn download_manifest(
        &self,
        file: EntryId,
        version: Option<VersionId>,
        page: Option<&str>,
    ) -> Result<DownloadManifest> {
        let request = Request::get(format!("/v1/files/{file}/download-manifest"));
        self.call(request.query("versionId", version).query("page", page)).await
    }

    /// A version's whole manifest, checked against its hash. A short one costs no request.
    pub async fn manifest(&self, file: EntryId, version: &Version) -> Result<Vec<Chunk>> {
        let chunks = match &version.chunks {
            Some(chunks) => chunks.clone(),
            None => self.long_manifest(file, version.file_version_id).await?,
        };
        if manifest_hash(&chunks) != version.manifest_hash {
            return Err(Error::Transport {
                url: self.url().to_string(),
                trouble: Trouble::Foreign,
                detail: "a manifest does not match its hash".to_owned(),
                retry_after: None,
            });
        }
        Ok(chunks)
    }

    pub(crate) async fn long_manifest(
        &self,
        file: EntryId,
        version: VersionId,
    ) -> Result<Vec<Chunk>> {
        let (mut chunks, mut page) = (Vec::new(), None);
        loop {
            let part = self.download_manifest(file, Some(version), page.as_deref()).await?;
            chunks.extend(part.chunks);
            page = part.next_page;
            if page.is_none() {
                return Ok(chunks);
            }
        }
    }
}

fn content_route(namespace: NamespaceId, path: &Path) -> String {
    format!("/v1/namespaces/{namespace}/content/{}", escape_path(path))
}
