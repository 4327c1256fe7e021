//! `tidemark photos`. It keeps a replica of the timeline in the user's cache, one for each token.

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::json;
use tidemark_client::{Client, Gallery, PhotoRange, Update};
use tidemark_protocol::wire::{Photo, PhotoMonth, Photos, ThumbnailSize};
use tidemark_protocol::{Code, EntryId, LocalTime, NamespaceId, Period, limits};
use tokio::time::sleep;

use super::connection;
use super::output::{Output, note, table, to_stdout};
use super::remote::{NamespaceArg, Remote, RemotePath};

/// A command gives this long to a snapshot, and then asks the server. The next one goes on with it.
const LOADING: Duration = Duration::from_secs(2);

const PARALLEL_PATHS: usize = 16;

#[derive(clap::Args)]
#[command(mut_arg("namespace", |it| it.help("Only this namespace; all of yours by default")))]
pub(super) struct Args {
    /// With none, counts the photos by month
    #[command(subcommand)]
    command: Option<Command>,
    /// Answer from the local copy as it is, with no server
    #[arg(long, global = true)]
    offline: bool,
    #[command(flatten)]
    namespace: NamespaceArg,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List photos and videos, oldest first
    List(Listing),
    /// List the clusters of one namespace, your own drive by default
    Clusters,
    /// Keep the local copy up to date, and print each change
    Watch,
    /// Download a thumbnail, as a JPEG
    Thumbnail {
        #[arg(value_name = "PATH_OR_ID")]
        photo: String,
        /// Where to put it; stdout by default
        file: Option<PathBuf>,
        /// 1,600 pixels on its longer side, instead of 384
        #[arg(long)]
        large: bool,
    },
}

#[derive(clap::Args)]
pub(super) struct Listing {
    /// A year, a month or a day: 2021, 2021-03, 2021-03-04
    #[arg(conflicts_with_all = ["from", "to"])]
    date: Option<Period>,
    /// From the start of this date
    #[arg(long, value_name = "DATE")]
    from: Option<Period>,
    /// To the end of this date
    #[arg(long, value_name = "DATE")]
    to: Option<Period>,
    /// Show at most this many
    #[arg(long)]
    limit: Option<NonZeroUsize>,
    /// Ask the server where each one is, and show that for its name
    #[arg(long)]
    paths: bool,
}

impl Args {
    fn needs_server(&self) -> bool {
        let namespace = self.namespace.namespace.as_deref();
        namespace.is_some_and(|text| text.trim().parse::<NamespaceId>().is_err())
            || match &self.command {
                None => false,
                Some(Command::List(listing)) => listing.paths,
                Some(Command::Clusters) => namespace.is_none(),
                Some(Command::Watch | Command::Thumbnail { .. }) => true,
            }
    }

    pub(super) async fn run(self, out: Output) -> Result<()> {
        ensure!(
            !(self.offline && self.needs_server()),
            "that needs the server; --offline can count, and list without --paths, and \
            needs the id of a namespace for --namespace or `clusters`"
        );
        if let Some(Command::Thumbnail { photo, file, large }) = &self.command {
            let size = if *large { ThumbnailSize::Large } else { ThumbnailSize::Small };
            return thumbnail(&self.namespace.open().await?, photo, size, file.as_ref(), out).await;
        }
        let client = connection::client()?;
        let gallery = Gallery::open(client.clone(), replica(&client)?).await?;
        let namespace = match self.namespace.namespace.as_deref().map(|text| text.trim().parse()) {
            None => None,
            Some(Ok(id)) => Some(id),
            Some(Err(_)) => Some(self.namespace.resolve(&client).await?.namespace_id),
        };
        if self.offline {
            ensure!(
                gallery.is_loaded().await?,
                "there is no whole local copy yet; `tidemark photos watch` makes it"
            );
        } else if !matches!(self.command, Some(Command::Watch)) {
            refresh(&gallery).await?;
        }
        match self.command {
            Some(Command::List(listing)) => {
                listing.show(async |range| gallery.photos(namespace, range).await, out).await
            }
            Some(Command::Clusters) => match namespace {
                Some(namespace) => clusters(&gallery, namespace, out).await,
                None => clusters(&gallery, client.me().await?.home_namespace_id, out).await,
            },
            Some(Command::Watch) => watch(&gallery, namespace, out).await,
            _ => months(gallery.months(namespace).await?, out),
        }
    }
}

fn replica(client: &Client) -> Result<PathBuf> {
    let folders = etcetera::choose_base_strategy().context("no home folder; set HOME")?;
    let (folder, mut builder) =
        (folders.cache_dir().join("tidemark/photos"), std::fs::DirBuilder::new());
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
        .recursive(true)
        .create(&folder)
        .with_context(|| format!("cannot make {}", folder.display()))?;
    let name = blake3::derive_key(
        "tidemark 2027 name of a photo replica",
        client.config().token.as_bytes(),
    );
    Ok(folder.join(format!("{}.db", hex::encode(&name[..8]))))
}

async fn refresh(gallery: &Gallery) -> Result<()> {
    let is_loading = async {
        sleep(LOADING).await;
        while gallery.is_loaded().await? {
            sleep(LOADING).await;
        }
        Ok(())
    };
    Ok(tokio::select! {
        synced = gallery.sync(Duration::ZERO, drop) => synced,
        waited = is_loading => waited,
    }?)
}

fn shown(time: LocalTime) -> String {
    time.civil().strftime("%Y-%m-%d %H:%M:%S").to_string()
}

fn months(months: Vec<PhotoMonth>, out: Output) -> Result<()> {
    let total: u64 = months.iter().map(|it| it.photos_count).sum();
    let rows = months.iter().map(|it| [it.month.clone(), it.photos_count.to_string()]);
    let lines = table(["MONTH", "PHOTOS"], rows.chain([["all".into(), total.to_string()]]));
    out.result(&json!({"photosCount": total, "months": months}), lines)
}

async fn clusters(gallery: &Gallery, namespace: NamespaceId, out: Output) -> Result<()> {
    let index = gallery.index(namespace).await?;
    let rows = index
        .clusters
        .iter()
        .map(|it| [it.id.clone(), shown(it.from), shown(it.to), it.photos_count.to_string()]);
    out.result(&index, table(["CLUSTER", "FROM", "TO", "PHOTOS"], rows))
}

async fn watch(gallery: &Gallery, namespace: Option<NamespaceId>, out: Output) -> Result<()> {
    gallery.sync(Duration::ZERO, drop).await?;
    note("Up to date, and watching for changes.");
    loop {
        let mut updates = Vec::new();
        match gallery.sync(Duration::from_secs(60), |update| updates.push(update)).await {
            Err(error) if error.is_retryable() => note(format!("{error}; trying again")),
            synced => synced?,
        }
        for (id, json, line) in updates.into_iter().map(told) {
            if namespace.is_none_or(|only| only == id) {
                out.result(&json, [line])?;
            }
        }
    }
}

/// Its namespace, and itself as JSON and as a line.
fn told(update: Update) -> (NamespaceId, serde_json::Value, String) {
    let of_photo = |change: &str, photo: Photo| {
        let line = format!("{change:8}{}  {}", shown(photo.taken_at), photo.name.as_str());
        (photo.file_id.namespace, json!({"change": change, "photo": photo}), line)
    };
    let of_all = |change: &str, id| {
        (
            id,
            json!({"change": change, "namespaceId": id}),
            format!("{change:8}all the photos of {id}"),
        )
    };
    match update {
        Update::Added(photo) => of_photo("added", photo),
        Update::Changed(photo) => of_photo("changed", photo),
        Update::Removed(photo) => of_photo("removed", photo),
        Update::Loaded(id) => of_all("loaded", id),
        Update::Lost(id) => of_all("lost", id),
    }
}

/// A path, or an id as `photos list` shows it.
pub(super) async fn file_id(remote: &Remote, text: &str) -> Result<EntryId> {
    match text.trim().parse() {
        Ok(id) => Ok(id),
        Err(_) => Ok(remote.entry(&text.parse::<RemotePath>()?.path).await?.file_id),
    }
}

async fn thumbnail(
    remote: &Remote,
    photo: &str,
    size: ThumbnailSize,
    file: Option<&PathBuf>,
    out: Output,
) -> Result<()> {
    let is_shown = std::io::stdout().is_terminal() || out.is_json();
    ensure!(file.is_some() || !is_shown, "name a file to put the JPEG in");
    let jpeg = remote.client.thumbnail(file_id(remote, photo).await?, None, size).await?;
    let jpeg = jpeg.with_context(|| format!("{photo} has no picture that the server can read"))?;
    let Some(file) = file else { return to_stdout(|stdout| stdout.write_all(&jpeg)) };
    // It could be the photo itself.
    let written = std::fs::File::create_new(file)
        .and_then(|mut it| std::io::Write::write_all(&mut it, &jpeg));
    written.with_context(|| format!("cannot write {}", file.display()))?;
    out.result(&json!({"file": file, "bytes": jpeg.len()}), [""; 0])
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    photo: Photo,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
}

impl Listing {
    pub(super) async fn show(
        self,
        page: impl AsyncFn(&PhotoRange) -> tidemark_client::Result<Photos>,
        out: Output,
    ) -> Result<()> {
        let period = self.date.unwrap_or(Period::between(self.from, self.to));
        ensure!(period.first_ms <= period.last_ms, "--from is after --to");
        let (mut range, mut photos) = (PhotoRange { period, ..PhotoRange::default() }, Vec::new());
        let limit = self.limit.map_or(usize::MAX, NonZeroUsize::get);
        while photos.is_empty() || (range.page.is_some() && photos.len() < limit) {
            range.limit = limits::PAGE_ITEMS.min(limit - photos.len());
            let Photos { photos: more, next_page } = page(&range).await?;
            if more.is_empty() {
                break;
            }
            photos.extend(more.into_iter().map(|photo| Listed { photo, path: None }));
            range.page = next_page;
        }
        if self.paths {
            find_paths(&mut photos).await?;
        }
        let row = |Listed { photo, path }: &Listed| {
            let size = if photo.width == 0 {
                "-".into()
            } else {
                format!("{}x{}", photo.width, photo.height)
            };
            let name = path.clone().unwrap_or_else(|| photo.name.as_str().to_owned());
            [shown(photo.taken_at), size, photo.file_id.to_string(), name]
        };
        let lines = table(
            ["TAKEN", "SIZE", "ID", "NAME"],
            photos.iter().filter(|_| !out.is_json()).map(row),
        );
        out.result(&std::collections::BTreeMap::from([("photos", &photos)]), lines)
    }
}

/// As they are in the user's drive, or after the namespace's id where it has no mount.
async fn find_paths(photos: &mut [Listed]) -> Result<()> {
    let remote = &NamespaceArg { namespace: None }.open().await?;
    let find = async |listed: &mut Listed| {
        let id = listed.photo.file_id;
        listed.path = match remote.client.list_by_id(id, None).await {
            Err(error) if matches!(error.code(), Some(Code::NotFound | Code::Moved)) => None,
            found if remote.shows(id.namespace) => {
                Some(remote.shown(id.namespace, &found?.entry.path))
            }
            found => Some(format!("{}:/{}", id.namespace, found?.entry.path)),
        };
        anyhow::Ok(())
    };
    stream::iter(photos).map(find).buffer_unordered(PARALLEL_PATHS).try_collect().await
}
