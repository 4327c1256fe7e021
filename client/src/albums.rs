//! The routes of albums.

use tidemark_protocol::wire::{Album, AlbumMembers, AlbumName, Albums, Photos};
use tidemark_protocol::{AlbumId, NamespaceId};

use crate::request::Request;
use crate::{Client, PhotoRange, Result, idempotency_key};

fn named(name: &str) -> AlbumName {
    AlbumName { name: name.to_owned(), idempotency_key: Some(idempotency_key()) }
}

impl Client {
    /// All of them, by name.
    pub async fn albums(&self, namespace: NamespaceId) -> Result<Vec<Album>> {
        let (mut all, mut next) = (Vec::new(), Some(String::new()));
        while let Some(page) = next {
            let request = Request::get(format!("/v1/namespaces/{namespace}/albums"))
                .query("page", Some(page));
            let Albums { albums, next_page } = self.call(request).await?;
            all.extend(albums);
            next = next_page;
        }
        Ok(all)
    }

    pub async fn create_album(&self, namespace: NamespaceId, name: &str) -> Result<Album> {
        self.call(Request::post(format!("/v1/namespaces/{namespace}/albums")).json(&named(name)))
            .await
    }

    pub async fn rename_album(&self, album: AlbumId, name: &str) -> Result<Album> {
        self.call(Request::put(format!("/v1/albums/{album}")).json(&named(name))).await
    }

    pub async fn delete_album(&self, album: AlbumId) -> Result<()> {
        self.call_for_effect(Request::delete(format!("/v1/albums/{album}"))).await
    }

    pub async fn change_album(&self, album: AlbumId, change: &AlbumMembers) -> Result<Album> {
        self.call(Request::post(format!("/v1/albums/{album}/photos")).json(change)).await
    }

    pub async fn album_photos(&self, album: AlbumId, range: &PhotoRange) -> Result<Photos> {
        self.call(range.request(format!("/v1/albums/{album}/photos"))).await
    }
}
