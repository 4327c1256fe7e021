//! Read-only links, and folders as zips.

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use reqwest::header::CONTENT_TYPE;
use tidemark_protocol::wire::{Link, Links, NewLink};
use tidemark_protocol::{EntryId, LinkId, NamespaceId};

use crate::request::Request;
use crate::{Client, Progress, Result};

impl Client {
    /// Not repeated once its outcome is unknown, since that could make two.
    pub async fn create_link(&self, entry: EntryId, new: &NewLink) -> Result<Link> {
        self.call(Request::post(format!("/v1/files/{entry}/links")).json(new).unrepeatable()).await
    }

    pub async fn own_links(&self) -> Result<Vec<Link>> {
        self.all_links("/v1/links").await
    }

    /// Whoever made them. For the namespace's owner.
    pub async fn links_into(&self, namespace: NamespaceId) -> Result<Vec<Link>> {
        self.all_links(&format!("/v1/namespaces/{namespace}/links")).await
    }

    async fn all_links(&self, route: &str) -> Result<Vec<Link>> {
        self.all_pages(route, |page: Links| (page.links, page.next_page)).await
    }

    /// Not repeated once its outcome is unknown, since success would then read as `not_found`.
    pub async fn revoke_link(&self, link: LinkId) -> Result<()> {
        self.call_for_effect(Request::delete(format!("/v1/links/{link}")).unrepeatable()).await
    }

    /// A zip is made as it is sent, so one that breaks off is not resumed: it ends in an error.
    pub async fn zip(
        &self,
        folder: EntryId,
        progress: &Progress,
    ) -> Result<BoxStream<'static, Result<Bytes>>> {
        let request = Request::get(format!("/v1/files/{folder}/zip"));
        let reply = self.call_with(request, |reply| async move {
            match reply.header(CONTENT_TYPE) {
                Some("application/zip") => Ok(reply),
                _ => Err(reply.foreign("it sent no zip")),
            }
        });
        let state = (reply.await?, progress.clone());
        let pieces = stream::try_unfold(state, |(mut reply, progress)| async move {
            let Some(piece) = reply.piece().await? else { return Ok(None) };
            progress.add(piece.len() as u64, piece.len() as u64);
            Ok(Some((piece, (reply, progress))))
        });
        Ok(pieces.boxed())
    }
}
