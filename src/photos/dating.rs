//! From files to photos: what their contents say, and where else a date comes from.

use std::collections::{HashMap, HashSet};

use tidemark_media::{DateTag, Excerpt, HEAD_BYTES, Kind, Step, Taken, date_in_name, takeout};
use tidemark_protocol::wire::DateSource;
use tidemark_protocol::{Code, EntryId, Hash, LocalTime, Problem};
use tidemark_storage::content::ContentId;
use tidemark_storage::namespace::timeline::{Facts, Look, Photo};

use super::EDITION;
use super::reading::Reading;
use super::survey::{Candidate, File};
use crate::gentle::gently;
use crate::service::{Result, Scope};

/// Of files' heads, read at once.
const GROUP_BYTES: u64 = 16 << 20;

/// Also gives the facts that were not known. A file that is damaged or stops its parser has none, so
/// a rebuild reads it again. It is still a photo.
pub(super) async fn photos(
    scope: &Scope,
    candidates: Vec<Candidate>,
) -> Result<(HashMap<EntryId, Photo>, Vec<(ContentId, Facts)>)> {
    let mut seen = HashSet::new();
    let unknown = candidates.iter().filter(|it| it.facts.is_none()).map(|it| &it.file);
    let unknown = Vec::from_iter(unknown.filter(|file| seen.insert(file.version.manifest_hash)));
    let mut learned = HashMap::new();
    for (manifests, readings) in groups(scope, unknown, HEAD_BYTES).await? {
        let probed = manifests.into_iter().zip(probe(scope, readings).await?);
        learned.extend(
            probed.filter_map(|(manifest, found)| Some((manifest, facts(manifest, found?)))),
        );
    }
    let known =
        |it: &Candidate| it.facts.or_else(|| learned.get(&it.file.version.manifest_hash).copied());

    let undated =
        candidates.iter().filter(|it| known(it).is_none_or(|facts| facts.taken.is_none()));
    let sidecars =
        sidecar_dates(scope, undated.filter_map(|it| it.sidecar.as_ref()).collect()).await?;
    let photos = candidates.into_iter().map(|candidate| {
        let described =
            candidate.sidecar.as_ref().and_then(|it| sidecars.get(&it.version.manifest_hash));
        (candidate.file.id, photo(known(&candidate), described.copied(), candidate))
    });
    let (photos, salt) = (photos.collect(), scope.content_salt());
    Ok((photos, learned.into_iter().map(|(manifest, facts)| (salt.id(manifest), facts)).collect()))
}

fn photo(
    facts: Option<Facts>,
    sidecar: Option<Taken>,
    Candidate { file, name, .. }: Candidate,
) -> Photo {
    let File { id, size, version } = file;
    let elsewhere = || {
        let others = [
            (sidecar, DateSource::Sidecar),
            (date_in_name(name.as_str()), DateSource::Name),
            (Taken::of_instant(version.mtime.unix_ms()), DateSource::Mtime),
        ];
        let uploaded = LocalTime { ms: version.committed_at.unix_ms(), offset_minutes: Some(0) };
        let first = others.into_iter().find_map(|(taken, source)| Some((local(taken?), source)));
        first.unwrap_or((uploaded, DateSource::Upload))
    };
    let (taken, source) = facts.and_then(|facts| facts.taken).unwrap_or_else(elsewhere);
    Photo {
        id,
        version: version.file_version_id,
        manifest: version.manifest_hash,
        size,
        taken,
        source,
        is_video: Kind::of_name(name.as_str()) == Some(Kind::Video),
        look: facts.map(|facts| facts.look).unwrap_or_default(),
        name,
    }
}

fn local(Taken { local_ms, offset_minutes }: Taken) -> LocalTime {
    LocalTime { ms: local_ms, offset_minutes }
}

fn facts(manifest: Hash, found: tidemark_media::Facts) -> Facts {
    let tidemark_media::Facts { width, height, orientation, taken, duration_ms, has_preview } =
        found;
    let source = |tag| match tag {
        DateTag::Original | DateTag::AppleCreation | DateTag::XmpOriginal | DateTag::Maker => {
            DateSource::Original
        }
        DateTag::Digitized => DateSource::Digitized,
        DateTag::Created => DateSource::Created,
        DateTag::VideoHeader => DateSource::VideoHeader,
        DateTag::Modified => DateSource::Modified,
    };
    let look = Look { width, height, orientation, duration_ms, has_preview };
    Facts {
        edition: EDITION,
        manifest,
        look,
        taken: taken.map(|(taken, tag)| (local(taken), source(tag))),
    }
}

/// Files whose first `bytes` can be held at once, with their manifests' hashes.
async fn groups(
    scope: &Scope,
    files: Vec<&File>,
    bytes: u64,
) -> Result<Vec<(Vec<Hash>, Vec<Reading>)>> {
    let (mut groups, mut room) = (Vec::<(Vec<_>, Vec<_>)>::new(), 0);
    for File { id, version, .. } in files {
        let reading = Reading::open(scope, *id, version).await?;
        let cost = reading.cost(&(0..bytes));
        if groups.is_empty() || cost > room {
            groups.push(Default::default());
            room = GROUP_BYTES;
        }
        room = room.saturating_sub(cost);
        groups.last_mut().expect("there is one").extend([(version.manifest_hash, reading)]);
    }
    Ok(groups)
}

async fn sidecar_dates(scope: &Scope, files: Vec<&File>) -> Result<HashMap<Hash, Taken>> {
    let mut dates = HashMap::new();
    for (manifests, mut readings) in groups(scope, files, u64::MAX).await? {
        Reading::fetch_all(scope, &mut readings, 0..u64::MAX).await?;
        let parse = |(manifest, it): (Hash, Reading)| {
            Some((manifest, takeout::taken(it.excerpt.whole()?)?))
        };
        dates.extend(
            gently(move || Vec::from_iter(manifests.into_iter().zip(readings).filter_map(parse)))
                .await,
        );
    }
    Ok(dates)
}

/// The heads go to a parser together. The few that it needs more of then go one at a time.
async fn probe(
    scope: &Scope,
    mut readings: Vec<Reading>,
) -> Result<Vec<Option<tidemark_media::Facts>>> {
    let fetched = Reading::fetch_all(scope, &mut readings, 0..HEAD_BYTES).await?;
    let steps = ask(scope, readings.iter().map(|it| it.excerpt.clone()).collect()).await?;
    let mut all = Vec::new();
    for ((mut reading, mut fetched), mut step) in readings.into_iter().zip(fetched).zip(steps) {
        all.push(loop {
            match (fetched, step) {
                (Err(problem), _)
                    if matches!(problem.code, Code::ChunkDamaged | Code::NotFound) =>
                {
                    break None;
                }
                (Err(problem), _) => return Err(problem),
                (Ok(()), None) => break None,
                (Ok(()), Some(Step::Done(facts))) => break Some(facts),
                (Ok(()), Some(Step::Need(range))) => {
                    fetched = reading.fetch(scope, range).await;
                    step = ask(scope, vec![reading.excerpt.clone()]).await?.remove(0);
                }
            }
        });
    }
    Ok(all)
}

async fn ask(
    scope: &Scope,
    excerpts: Vec<Excerpt>,
) -> Result<Vec<Option<Step<tidemark_media::Facts>>>> {
    let service = scope.service.clone();
    let steps = gently(move || service.photos.probers.probe(&excerpts)).await;
    steps.map_err(|failure| Problem::new(Code::Unavailable, failure.to_string()))
}
