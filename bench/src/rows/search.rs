//! Search: how fresh it is, how fast, and what it costs the rest.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tidemark_protocol::wire::Hits;
use tokio::time::{sleep, sleep_until};
use walkdir::WalkDir;

use crate::content::copy_tree;
use crate::http::Rest;
use crate::load::{self, timed};
use crate::process::settle;
use crate::report::{Figure, Goal, Unit, number, quantile};
use crate::rig::{Rig, Trial};
use crate::systems::opensearch::{self, OpenSearch};
use crate::systems::tidemark::{Commits, SEARCH_OFF, Service, Settings};
use crate::systems::{Cluster, Writer};

const QUERIES: usize = 400;

/// Together they add 200 documents a second. Each then waits to find its own.
const AUTHORS: u32 = 400;
const TURN: Duration = Duration::from_secs(2);
const LOOK_AGAIN: Duration = Duration::from_millis(50);

async fn search(rest: &mut Rest, query: &str) -> Result<usize> {
    let query = query.replace(' ', "+").replace('"', "%22");
    Ok(rest.get::<Hits>(&format!("/v1/search?q={query}")).await?.hits.len())
}

pub(super) async fn searchable(rig: &Rig) -> Result<Vec<Figure>> {
    let [p99] = rig.runs(searchable_once).await?;
    let what = "From a commit until it is found, p99, at 200 documents a second";
    Ok(vec![Figure::new(what, Unit::Seconds, p99).goal(Goal::Under(1.0))])
}

async fn searchable_once(trial: &Trial<'_>) -> Result<[f64; 1]> {
    let service = Service::single(trial).await?;
    let (home, files) =
        (service.home().await?.namespace_id, files(&trial.rig.peers.join("tree/net"))?);
    service.indexed().await?;
    let (start, turns) = (Instant::now(), 2 * trial.rig.scale.load.div_duration_f64(TURN) as u32);
    let author = async |index: u32| {
        let (mut rest, mut delays) = (service.connect(0).await?, Vec::new());
        for turn in 0..turns {
            let (word, file) =
                (format!("w{}", turn * AUTHORS + index), files.choose(&mut rand::rng()));
            let text =
                [format!("unique{word} ").into_bytes(), fs::read(file.expect("there are some"))?]
                    .concat();
            sleep_until((start + TURN * turn + TURN * index / AUTHORS).into()).await;
            rest.put(&format!("/v1/namespaces/{home}/content/{word}.txt"), text.into()).await?;
            let committed = Instant::now();
            while search(&mut rest, &format!("unique{word}")).await? == 0 {
                ensure!(committed.elapsed() < 30 * TURN, "{word} was never found");
                sleep(LOOK_AGAIN).await;
            }
            delays.push(committed.elapsed().as_secs_f64());
        }
        Ok(delays)
    };
    Ok([quantile(&try_join_all((0..AUTHORS).map(author)).await?.concat(), 0.99)])
}

fn files(root: &Path) -> Result<Vec<PathBuf>> {
    let entries =
        WalkDir::new(root).sort_by_file_name().into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(entries.into_iter().filter(|it| it.file_type().is_file()).map(|it| it.into_path()).collect())
}

/// A word, two words, a phrase and a prefix in turn, each from a random place in a random file.
fn queries(files: &[PathBuf], seed: u64) -> Result<Vec<String>> {
    let (mut rng, mut queries) = (StdRng::seed_from_u64(seed), Vec::new());
    let is_word = |word: &str| word.len() >= 4 && word.bytes().all(|it| it.is_ascii_lowercase());
    while queries.len() < QUERIES {
        let text = fs::read(files.choose(&mut rng).expect("there are some"))?;
        let text = String::from_utf8_lossy(&text[..text.len().min(1 << 20)]);
        let words = Vec::from_iter(text.split(' '));
        let mut pairs = words.array_windows().skip(rng.random_range(0..words.len()));
        let Some([one, two]) = pairs.find(|pair| pair.iter().all(|word| is_word(word))) else {
            continue;
        };
        queries.push(match queries.len() % 4 {
            0 => one.to_string(),
            1 => format!("{one} {two}"),
            2 => format!("\"{one} {two}\""),
            _ => format!("{}*", &one[..4]),
        });
    }
    Ok(queries)
}

/// The median and the p99, of other queries than those that warmed it up.
async fn latencies(
    files: &[PathBuf],
    mut ask: impl AsyncFnMut(&str) -> Result<usize>,
) -> Result<[f64; 2]> {
    let mut seconds = Vec::new();
    for query in [queries(files, 1)?, queries(files, 2)?].concat() {
        let (took, hits) = timed(ask(&query)).await?;
        ensure!(hits > 0, "{query} found nothing");
        seconds.push(took);
    }
    Ok([0.5, 0.99].map(|share| quantile(&seconds[QUERIES..], share)))
}

pub(super) async fn source(rig: &Rig) -> Result<Vec<Figure>> {
    let root = rig.peers.join(rig.scale.searched);
    let files = files(&root)?;
    let ours = async |trial: &Trial| {
        let (mut loaded, folder) =
            (Service::with(trial, SEARCH_OFF).await?, trial.dir.join("source"));
        copy_tree(&root, &folder)?;
        loaded.sync_once(trial, &folder).await?;
        loaded.processes[0].kill();
        rustix::fs::sync();
        let mut service = Service::single(trial).await?;
        let (indexing, ()) = timed(service.indexed()).await?;
        settle(&mut service.processes).await?;
        let mut rest = service.connect(0).await?;
        Ok((indexing, latencies(&files, async |query| search(&mut rest, query).await).await?))
    };
    let peer = async |_: &Trial| {
        let server = OpenSearch::start().await?;
        let (indexing, ()) = timed(server.load(&files)).await?;
        sleep(rig.scale.idle).await;
        let mut rest = server.connect().await?;
        Ok((
            indexing,
            latencies(&files, async |query| OpenSearch::search(&mut rest, query).await).await?,
        ))
    };
    let (sides, name) = (rig.alternate(ours, peer).await?, opensearch::NAME);
    let what = format!("Indexing {} files of source", number(files.len() as f64));
    Ok(vec![
        sides.figure(what, name, Unit::Seconds, |it| it.0).goal(Goal::Times(2.0)),
        sides.figure("A query of them", name, Unit::Seconds, |it| it.1[0]).goal(Goal::Times(2.0)),
        sides.figure("Its p99", name, Unit::Seconds, |it| it.1[1]).goal(Goal::Under(0.02)),
    ])
}

pub(super) async fn cost(rig: &Rig) -> Result<Vec<Figure>> {
    let sides = rig
        .alternate(
            async |trial| busy(trial, &[]).await,
            async |trial| busy(trial, SEARCH_OFF).await,
        )
        .await?;
    let (name, goal) = ("search off", Goal::Times(0.9));
    Ok(vec![
        sides.figure("Syncing the source tree up", name, Unit::Seconds, |it| it[0]).goal(goal),
        sides.figure("And then down", name, Unit::Seconds, |it| it[1]).goal(goal),
        sides.figure("Commits just afterwards", name, Unit::PerSecond, |it| it[2]).goal(goal),
    ])
}

async fn busy(trial: &Trial<'_>, settings: Settings) -> Result<[f64; 3]> {
    let (service, folder) = (Service::with(trial, settings).await?, trial.dir.join("source"));
    copy_tree(&trial.rig.peers.join(trial.rig.scale.tree), &folder)?;
    rustix::fs::sync();
    let (up, ()) = timed(service.sync_once(trial, &folder)).await?;
    let (down, ()) = timed(service.sync_once(trial, &trial.folder("copy")?)).await?;
    let commits = Commits::over(service, 16).await?;
    let writers = try_join_all((0..256).map(|index| commits.writer(0, index))).await?;
    let (_, measured) = load::measure(&trial.rig.scale, writers, Writer::commit).await?;
    if settings.is_empty() {
        commits.service.indexed().await?;
    }
    Ok([up, down, measured.per_second])
}
