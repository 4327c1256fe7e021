//! The timeline of a large library, and the rate of thumbnails.

use std::fs;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tidemark_protocol::wire::{Deltas, PhotoIndex, Photos, ThumbnailSize, Timelines};
use tidemark_protocol::{Chunk, DAY_MS, LocalTime, frame, limits};
use tidemark_testbed::photos::{Picture, jpeg};
use tokio::time::sleep;

use crate::http::Rest;
use crate::load::timed;
use crate::process::{Process, TICK, settle};
use crate::report::{Figure, Goal, Unit, number, quantile};
use crate::rig::{Rig, Trial};
use crate::systems::tidemark::Service;

/// Twenty years from 2005.
const FIRST_DAY: i64 = 12_784;
const DAYS: i64 = 7305;

const REQUESTS: usize = 200;
const SCREENFUL: usize = 200;
const BLANK_DATE: &str = "0000:00:00 00:00:00";

pub(super) struct Library {
    rest: Rest,
    route: String,
    /// A tiny JPEG, and where its date is.
    blank: (Vec<u8>, usize),
    count: usize,
}

fn spelt(ms: i64, format: &str) -> String {
    LocalTime { ms, offset_minutes: None }.civil().strftime(format).to_string()
}

/// Outings of up to 200 photos in some hours, on any day and in no order.
pub(super) fn dates(count: usize) -> Vec<i64> {
    let (mut rng, mut dates) = (StdRng::seed_from_u64(1), Vec::new());
    while dates.len() < count {
        let start = FIRST_DAY * DAY_MS + rng.random_range(0..DAYS * DAY_MS);
        dates
            .extend((0..rng.random_range(1..200)).map(|_| start + rng.random_range(0..DAY_MS / 4)));
    }
    dates.truncate(count);
    dates
}

impl Library {
    pub(super) async fn of(service: &Service) -> Result<Self> {
        let blank = jpeg(8, 8, Some(BLANK_DATE), None, 1);
        let at = blank
            .windows(BLANK_DATE.len())
            .position(|it| it == BLANK_DATE.as_bytes())
            .context("no date")?;
        let route = format!("/v1/namespaces/{}", service.home().await?.namespace_id);
        Ok(Self { rest: service.connect(0).await?, route, blank: (blank, at), count: 0 })
    }

    /// Each has content of its own, and its date in Exif.
    async fn add(&mut self, dates: &[i64]) -> Result<()> {
        for dates in dates.chunks(limits::COMMIT_OPS) {
            let (mut frames, mut ops) = (Vec::new(), Vec::new());
            for &ms in dates {
                let mut content = [&self.blank.0[..], &self.count.to_le_bytes()].concat();
                content[self.blank.1..][..BLANK_DATE.len()]
                    .copy_from_slice(spelt(ms, "%Y:%m:%d %H:%M:%S").as_bytes());
                let chunk = Chunk::of(&content);
                frames.extend(frame::encode_header(chunk).iter().chain(&content));
                let path = format!("{}/IMG_{:04}.jpg", self.count / 10_000, self.count % 10_000);
                ops.push(json!({"op": "put", "path": path, "chunks": [chunk]}));
                self.count += 1;
            }
            self.rest.post_bytes(&format!("{}/chunks", self.route), frames.into()).await?;
            self.rest.call::<Value>(&format!("{}/commit", self.route), json!({"ops": ops})).await?;
        }
        Ok(())
    }

    /// Adds them, and waits until the timeline has them all.
    pub(super) async fn grow(&mut self, dates: &[i64]) -> Result<PhotoIndex> {
        self.add(dates).await?;
        let mut route = "/v1/photos/timelines".to_owned();
        loop {
            let Timelines { version, timelines } = self.rest.get(&route).await?;
            if timelines[0].photos_count == self.count as u64 {
                let index: PhotoIndex =
                    self.rest.get(&format!("{}/photos/clusters", self.route)).await?;
                let mut counts = index.clusters.iter().map(|it| it.photos_count);
                ensure!(
                    counts.clone().sum::<u32>() as usize == self.count,
                    "the clusters miss photos"
                );
                ensure!(
                    counts.all(|count| count <= limits::CLUSTER_PHOTOS),
                    "a cluster is too large"
                );
                return Ok(index);
            }
            route = format!("/v1/photos/timelines?since={version}&wait=60");
        }
    }
}

/// The median time of the routes, the p99, and the size of the last reply, as a browser would ask.
async fn timings(service: &Service, mut route: impl FnMut() -> String) -> Result<[f64; 3]> {
    let mut rest = service.connect(0).await?.with_header("accept-encoding", "gzip");
    let (mut seconds, mut bytes) = (Vec::new(), 0);
    for _ in 0..REQUESTS {
        let (took, reply) = timed(rest.bytes(&route())).await?;
        bytes = reply.len();
        seconds.push(took);
    }
    Ok([quantile(&seconds, 0.5), quantile(&seconds, 0.99), bytes as f64])
}

pub(super) async fn timeline(rig: &Rig) -> Result<Vec<Figure>> {
    let [built, index, index_bytes, all_index, jump, jump_p99, cluster, fresh, loaded, burst] =
        rig.runs(timeline_once).await?;
    let (photos, quick) = (rig.scale.most_files as f64, Goal::Under(0.01));
    Ok(vec![
        Figure::new(
            format!("{} tiny photos uploaded and in the timeline", number(photos)),
            Unit::Seconds,
            built,
        ),
        Figure::new("Their index", Unit::Seconds, index).goal(quick),
        Figure::new("Its size, compressed", Unit::Bytes, index_bytes).goal(Goal::Under(100_000.0)),
        Figure::new("The index over all namespaces", Unit::Seconds, all_index).goal(quick),
        Figure::new(format!("A jump to any date, for {SCREENFUL} photos"), Unit::Seconds, jump)
            .goal(quick),
        Figure::new("Its p99", Unit::Seconds, jump_p99).goal(quick),
        Figure::new("Any whole cluster", Unit::Seconds, cluster).goal(quick),
        Figure::new("A new photo on a waiting client, the slowest of 20", Unit::Seconds, fresh)
            .goal(Goal::Under(1.0)),
        Figure::new("A client's first load", Unit::Seconds, loaded),
        Figure::new(
            format!("{} more, all of one instant", number(photos / 5.0)),
            Unit::Seconds,
            burst,
        ),
    ])
}

async fn timeline_once(trial: &Trial<'_>) -> Result<[f64; 10]> {
    let mut service = Service::single(trial).await?;
    let (mut library, dates) = (Library::of(&service).await?, dates(trial.rig.scale.most_files));
    let (built, PhotoIndex { mut version, clusters, .. }) = timed(library.grow(&dates)).await?;
    service.indexed().await?;
    settle(&mut service.processes).await?;

    let (photos, mut rng) = (format!("{}/photos", library.route), StdRng::seed_from_u64(2));
    let [index, _, index_bytes] = timings(&service, || format!("{photos}/clusters")).await?;
    let [all_index, ..] = timings(&service, || "/v1/photos/clusters".into()).await?;
    let mut any_day = || spelt((FIRST_DAY + rng.random_range(0..DAYS - 365)) * DAY_MS, "%Y-%m-%d");
    let mut jump = || format!("{photos}?from={}&limit={SCREENFUL}", any_day());
    ensure!(
        library.rest.get::<Photos>(&jump()).await?.photos.len() == SCREENFUL,
        "a jump finds too few"
    );
    let [jump, jump_p99, _] = timings(&service, jump).await?;
    let mut any_cluster = || &clusters.choose(&mut rng).expect("there are some").id;
    let [cluster, ..] =
        timings(&service, || format!("{photos}/clusters/{}", any_cluster())).await?;

    let (mut waiting, mut fresh) = (service.connect(0).await?, 0.0);
    for date in dates.iter().step_by(dates.len() / 20) {
        let (route, new) = (format!("{photos}/deltas?since={version}&wait=30"), [*date]);
        let both = async { tokio::try_join!(waiting.get::<Deltas>(&route), library.add(&new)) };
        let (took, (deltas, ())) = timed(both).await?;
        ensure!(deltas.deltas.iter().any(|it| !it.photos.is_empty()), "the client got no photo");
        (version, fresh) = (deltas.version, took.max(fresh));
    }

    let mut watch = service.client(trial, service.addresses[0]);
    let mut watch = Process::start(trial, "watch", watch.args(["photos", "watch"]))?;
    let (loaded, ()) = timed(async {
        while !watch.has_said("Up to date") {
            watch.check_alive()?;
            sleep(25 * TICK).await;
        }
        Ok(())
    })
    .await?;
    drop(watch);
    let (burst, _) = timed(library.grow(&vec![dates[0]; dates.len() / 5])).await?;
    Ok([built, index, index_bytes, all_index, jump, jump_p99, cluster, fresh, loaded, burst])
}

/// Shading with grain, which compresses about as a camera's picture does.
fn picture() -> Vec<u8> {
    let (width, height, mut rng) = (4000, 3000, StdRng::seed_from_u64(3));
    let mut pixel = |at: u32| {
        let (x, y, grain) = (at % width, at / width, rng.random_range(0..16));
        [x / 20, y / 15, (x ^ y) / 7 % 200].map(|shade| (shade + grain) as u8)
    };
    Picture { width, height, rgb: (0..width * height).flat_map(&mut pixel).collect() }.jpeg()
}

pub(super) async fn thumbnails(rig: &Rig) -> Result<Vec<Figure>> {
    let (picture, count) = (picture(), 10 * rig.scale.edits);
    let content = |number: usize| [&picture[..], &number.to_le_bytes()].concat();
    let cores = std::thread::available_parallelism()?.get();
    let sizes = [(ThumbnailSize::Small, "small"), (ThumbnailSize::Large, "large")];
    let ours = async |trial: &Trial| {
        let mut service = Service::single(trial).await?;
        let Library { mut rest, route, .. } = Library::of(&service).await?;
        for number in 0..count {
            rest.put(&format!("{route}/content/{number}.jpg"), content(number).into()).await?;
        }
        service.indexed().await?;
        settle(&mut service.processes).await?;
        let (photos, mut rates) =
            (rest.get::<Photos>(&format!("{route}/photos")).await?.photos, Vec::new());
        for (size, name) in sizes {
            let fetch = async |first: usize| {
                let (mut rest, mut last) = (service.connect(0).await?, None);
                for photo in photos.iter().skip(first).step_by(3 * cores) {
                    last = Some(rest.bytes(&format!("{}&size={name}", photo.thumbnail_url)).await?);
                }
                anyhow::Ok(last)
            };
            let (seconds, lasts) = timed(try_join_all((0..3 * cores).map(fetch))).await?;
            lasts.iter().flatten().try_for_each(|jpeg| check(jpeg, size))?;
            rates.push(photos.len() as f64 / seconds);
        }
        Ok(rates)
    };
    let peer = async |trial: &Trial| {
        (0..count).try_for_each(|number| {
            fs::write(trial.dir.join(format!("{number}.jpg")), content(number))
        })?;
        let mut rates = Vec::new();
        for (size, name) in sizes {
            let share = async |first| {
                let mut command = trial.peer("vipsthumbnail");
                command.args(["--vips-concurrency=1", "-s", &size.edge().to_string(), "-o"]);
                command.arg(format!("{name}-%s.jpg[Q=80,strip]"));
                command.args((first..count).step_by(cores).map(|number| format!("{number}.jpg")));
                Process::start(trial, "vipsthumbnail", &mut command)?.finish().await
            };
            rates.push(count as f64 / timed(try_join_all((0..cores).map(share))).await?.0);
            check(&fs::read(trial.dir.join(format!("{name}-{}.jpg", count - 1)))?, size)?;
        }
        Ok(rates)
    };
    let (sides, megabytes) = (rig.alternate(ours, peer).await?, number(picture.len() as f64 / 1e6));
    let figure = |what: String, at: usize| {
        sides
            .figure(what, "vipsthumbnail", Unit::PerSecond, |rates| rates[at])
            .goal(Goal::Times(1.0))
    };
    Ok(vec![
        figure(format!("Small thumbnails of 12-megapixel JPEGs of {megabytes} MB"), 0),
        figure("Large ones".into(), 1),
    ])
}

fn check(jpeg: &[u8], size: ThumbnailSize) -> Result<()> {
    ensure!(
        Picture::decode(jpeg).is_some_and(|it| it.width == size.edge()),
        "that is no thumbnail"
    );
    Ok(())
}
