//! `tidemark album`.

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tidemark_protocol::wire::{Album, AlbumMembers, Albums};
use tidemark_protocol::{AlbumId, Case, EntryId, limits};

use super::output::{Output, local_time, table};
use super::photos::{Listing, file_id};
use super::remote::{NamespaceArg, Remote};

const PARALLEL_LOOKUPS: usize = 16;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    namespace: NamespaceArg,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the albums
    List,
    /// Make an album, and add any photos that are named
    Create {
        name: String,
        #[arg(value_name = "PATH_OR_ID")]
        photos: Vec<String>,
    },
    /// List an album's photos, oldest first
    Show {
        album: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// Add photos to an album
    Add(Members),
    /// Take photos out of an album; they are not deleted
    Remove(Members),
    /// Give an album another name
    Rename { album: String, name: String },
    /// Delete an album for good, and none of its photos
    Delete { album: String },
}

#[derive(clap::Args)]
struct Members {
    album: String,
    #[arg(required = true, value_name = "PATH_OR_ID")]
    photos: Vec<String>,
}

impl Args {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let remote = &self.namespace.open().await?;
        let client = &remote.client;
        let album = match self.command {
            Command::List => {
                let albums = client.albums(remote.namespace).await?;
                let row = |it: &Album| {
                    [it.name.clone(), it.member_count.to_string(), local_time(it.changed_at)]
                };
                let lines = table(["ALBUM", "MEMBERS", "CHANGED"], albums.iter().map(row));
                return out.result(&Albums { albums, next_page: None }, lines);
            }
            Command::Show { album, listing } => {
                let id = find(remote, &album).await?;
                return listing.show(async |range| client.album_photos(id, range).await, out).await;
            }
            Command::Delete { album } => {
                let id = find(remote, &album).await?;
                client.delete_album(id).await?;
                return out.result(&json!({"albumId": id}), [format!("Deleted {album}")]);
            }
            Command::Create { name, photos } => {
                let ids = file_ids(remote, &photos).await?;
                let album = client.create_album(remote.namespace, &name).await?;
                let filled = change(remote, album.album_id, &ids, adding).await;
                if filled.is_err() {
                    // So that the corrected command finds the name free.
                    client.delete_album(album.album_id).await.ok();
                }
                filled?.unwrap_or(album)
            }
            Command::Add(members) => members.change(remote, adding).await?,
            Command::Remove(members) => {
                members.change(remote, |remove| AlbumMembers { remove, add: Vec::new() }).await?
            }
            Command::Rename { album, name } => {
                client.rename_album(find(remote, &album).await?, &name).await?
            }
        };
        let plural = if album.member_count == 1 { "" } else { "s" };
        out.result(&album, [format!("{}: {} photo{plural}", album.name, album.member_count)])
    }
}

impl Members {
    async fn change(self, remote: &Remote, how: fn(Vec<EntryId>) -> AlbumMembers) -> Result<Album> {
        let (album, ids) =
            (find(remote, &self.album).await?, file_ids(remote, &self.photos).await?);
        change(remote, album, &ids, how).await?.context("name a photo")
    }
}

fn adding(add: Vec<EntryId>) -> AlbumMembers {
    AlbumMembers { add, remove: Vec::new() }
}

/// None if there are no ids.
async fn change(
    remote: &Remote,
    album: AlbumId,
    ids: &[EntryId],
    how: fn(Vec<EntryId>) -> AlbumMembers,
) -> Result<Option<Album>> {
    let mut latest = None;
    for ids in ids.chunks(limits::PAGE_ITEMS) {
        latest = Some(remote.client.change_album(album, &how(ids.to_vec())).await?);
    }
    Ok(latest)
}

async fn file_ids(remote: &Remote, photos: &[String]) -> Result<Vec<EntryId>> {
    stream::iter(photos)
        .map(|photo| file_id(remote, photo))
        .buffered(PARALLEL_LOOKUPS)
        .try_collect()
        .await
}

/// By its name, in any case, or by its id.
async fn find(remote: &Remote, text: &str) -> Result<AlbumId> {
    if let Ok(id) = text.trim().parse() {
        return Ok(id);
    }
    let (albums, wanted) =
        (remote.client.albums(remote.namespace).await?, Case::Insensitive.fold(text.trim()));
    let found = albums.into_iter().find(|album| Case::Insensitive.fold(&album.name) == wanted);
    Ok(found
        .with_context(|| {
            format!("there is no album \"{text}\"; `tidemark album list` shows yours")
        })?
        .album_id)
}
