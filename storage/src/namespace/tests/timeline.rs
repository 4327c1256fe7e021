//! The clusters' rules, and snapshots with deltas, under seeded random changes.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use tidemark_protocol::wire::{self, DateSource, DeltaKind, PhotoCluster};
use tidemark_protocol::{
    AccountId, Code, DAY_MS, EntryId, Era, Hash, LocalTime, Period, Seq, Time, VersionId,
};
use tidemark_raft::{Fault, kv};

use super::{Action, Fixture, NAMESPACE, Reader, TIME_MS, code};
use crate::namespace::Terms;
use crate::namespace::timeline::{Look, Photo, Span, merged_clusters};

type Wanted = Vec<(EntryId, Option<Photo>)>;

fn id(number: u64) -> EntryId {
    EntryId { namespace: NAMESPACE, seq: Seq(number), era: Era(1) }
}

pub(super) fn photo(number: u64, ms: i64) -> (EntryId, Option<Photo>) {
    let photo = Photo {
        id: id(number),
        version: VersionId { namespace: NAMESPACE, seq: Seq(number), era: Era(1) },
        name: format!("{}.jpg", number * 7919 % 1000).parse().unwrap(),
        manifest: Hash([0; 32]),
        size: 1,
        taken: LocalTime { ms, offset_minutes: None },
        source: DateSource::Original,
        is_video: false,
        look: Look::default(),
    };
    (photo.id, Some(photo))
}

/// What a client holds.
#[derive(Clone, Debug, Default, PartialEq)]
struct Replica {
    version: u64,
    clusters: BTreeMap<String, PhotoCluster>,
    photos: BTreeMap<EntryId, (String, wire::Photo)>,
}

impl Replica {
    fn take(&mut self, deltas: Vec<wire::Delta>) {
        for wire::Delta { kind, cluster_id, cluster, photos, removed } in deltas {
            let (is_known, goes_on) =
                (self.clusters.remove(&cluster_id).is_some(), cluster.is_some());
            match kind {
                DeltaKind::Created => assert!(!is_known && goes_on),
                DeltaKind::Changed => assert!(is_known && goes_on),
                DeltaKind::Deleted => assert!(!goes_on && photos.is_empty()),
            }
            self.photos.extend(photos.into_iter().map(|it| (it.file_id, (cluster_id.clone(), it))));
            removed.iter().for_each(|id| drop(self.photos.remove(id)));
            self.clusters.extend(cluster.map(|cluster| (cluster_id, cluster)));
        }
    }

    fn of(reader: &Reader) -> Self {
        let (version, mut from) = (reader.timeline().unwrap().version, Vec::new());
        let mut replica = Self { version, ..Self::default() };
        let pages = std::iter::repeat_with(|| reader.timeline_page(&mut from).unwrap().deltas);
        pages.take_while(|deltas| !deltas.is_empty()).for_each(|deltas| replica.take(deltas));
        replica
    }

    fn catch_up(&mut self, reader: &Reader) {
        while self.version != reader.timeline().unwrap().version {
            let reply = reader.deltas(self.version).unwrap();
            self.version = reply.version;
            self.take(reply.deltas);
        }
    }
}

/// As the manual states them.
fn assert_rules(clusters: &[PhotoCluster]) {
    let fits = |from: &PhotoCluster, to: &PhotoCluster, count| {
        to.to.ms - from.from.ms <= 5 * DAY_MS && count <= 10_000
    };
    assert!(
        clusters.iter().all(|it| it.photos_count > 0 && fits(it, it, it.photos_count)),
        "{clusters:?}"
    );
    for [one, next] in clusters.array_windows() {
        let has_few = one.photos_count.min(next.photos_count) < 10;
        assert!(
            !(has_few && fits(one, next, one.photos_count + next.photos_count)),
            "{one:?} {next:?}"
        );
    }
}

#[derive(Default)]
struct Model(HashMap<EntryId, Photo>);

impl Fixture {
    pub(super) fn want(&mut self, mut wanted: &[(EntryId, Option<Photo>)]) {
        while !wanted.is_empty() {
            let (edit, count) = self.reader().plan_timeline(Seq(0), wanted).unwrap();
            self.apply(Action::EditTimeline(edit)).unwrap();
            wanted = &wanted[count..];
        }
    }

    fn change(&mut self, model: &mut Model, wanted: Wanted) {
        wanted.chunks(1000).for_each(|batch| self.want(batch));
        for (id, photo) in wanted {
            model.0.remove(&id);
            model.0.extend(photo.map(|photo| (id, photo)));
        }
    }

    /// The clusters, end to end, must be exactly the model's photos in order.
    fn assert_is(&self, model: &Model) {
        let (reader, mut all) = (self.reader(), Vec::from_iter(model.0.values()));
        all.sort_by_key(|photo| (photo.taken.ms, photo.name.as_str(), photo.id));
        let (outline, mut listed) = (reader.outline().unwrap(), Vec::new());
        assert_rules(&outline.clusters);
        for cluster in &outline.clusters {
            let photos =
                reader.photos(&reader.cluster_span(&cluster.id).unwrap(), usize::MAX).unwrap().0;
            let ends = [photos.first(), photos.last()].map(|photo| photo.unwrap().taken);
            assert_eq!(
                (ends, photos.len()),
                ([cluster.from, cluster.to], cluster.photos_count as usize)
            );
            listed.extend(photos);
        }
        assert!(listed.iter().eq(all.iter().copied()));

        let (merged, days) = merged_clusters(outline.days);
        assert_rules(&merged);
        let by_day = all.chunk_by(|one, next| one.taken.day() == next.taken.day());
        assert!(
            by_day
                .map(|it| (it[0].taken, it.len() as u32))
                .eq(days.iter().map(|it| (it.first, it.count)))
        );
        let listed = merged.iter().flat_map(|cluster| {
            let (days, skip, take) = Span::of_merged(&cluster.id).unwrap();
            reader
                .photos(&days, usize::MAX)
                .unwrap()
                .0
                .into_iter()
                .skip(skip)
                .take(take.unwrap_or(usize::MAX))
        });
        assert!(listed.map(|photo| photo.id).eq(all.iter().map(|photo| photo.id)));
        assert_eq!(reader.check().unwrap().inconsistencies, [""; 0]);
    }
}

#[test]
fn random_changes_keep_the_rules_and_any_snapshot_catches_up_to_the_last() {
    let mut kinds = Vec::new();
    for seed in 0..40 {
        let (mut rng, mut fixture, mut model) =
            (StdRng::seed_from_u64(seed), Fixture::new(), Model::default());
        let (days, files) = ([3, 12, 40, 400][seed as usize % 4], rng.random_range(20..300));
        // Whole days put many photos at one instant, and clusters at exactly their limit.
        let unit_ms = [DAY_MS, DAY_MS / 3 + 1, 1][seed as usize % 3];
        let mut snapshots = vec![Replica::default()];
        for step in 0..30 {
            let (mut numbers, deleting) = (Vec::from_iter(1..files), [0.1, 0.4, 0.9][step / 10]);
            numbers.shuffle(&mut rng);
            numbers.truncate([1, 3, 60][rng.random_range(0..3)]);
            let wanted = numbers.into_iter().map(|number| match rng.random_bool(deleting) {
                true => (id(number), None),
                false => photo(
                    number,
                    rng.random_range(0..days * DAY_MS / unit_ms) * unit_ms - 2 * DAY_MS,
                ),
            });
            let before = fixture.reader().timeline().unwrap().version;
            fixture.change(&mut model, wanted.collect());
            fixture.assert_is(&model);
            kinds.extend(
                fixture.reader().deltas(before).unwrap().deltas.iter().map(|delta| delta.kind),
            );
            snapshots.extend((step % 3 == 0).then(|| Replica::of(&fixture.reader())));
        }
        let last = Replica::of(&fixture.reader());
        for mut snapshot in snapshots {
            snapshot.catch_up(&fixture.reader());
            assert_eq!(snapshot, last, "seed {seed}");
        }
    }
    assert!(
        [DeltaKind::Created, DeltaKind::Changed, DeltaKind::Deleted]
            .iter()
            .all(|it| kinds.contains(it))
    );
}

#[test]
fn photos_of_one_instant_are_split_and_merge_again_as_they_go() {
    let (mut fixture, mut model, mut replica) =
        (Fixture::new(), Model::default(), Replica::default());
    let mut numbers = Vec::from_iter(1..=22_000);
    numbers.shuffle(&mut StdRng::seed_from_u64(1));
    fixture
        .change(&mut model, vec![photo(30_000, TIME_MS - DAY_MS), photo(30_001, TIME_MS + DAY_MS)]);
    fixture.change(&mut model, numbers.iter().map(|number| photo(*number, TIME_MS)).collect());
    fixture.assert_is(&model);
    assert!(fixture.reader().outline().unwrap().clusters.len() >= 3);
    replica.catch_up(&fixture.reader());
    assert!(replica == Replica::of(&fixture.reader()));

    for going in numbers[5..].chunks(4000) {
        fixture.change(&mut model, going.iter().map(|number| (id(*number), None)).collect());
        replica.catch_up(&fixture.reader());
    }
    fixture.assert_is(&model);
    assert_eq!((replica.clusters.len(), replica.photos.len()), (1, 7));
    assert_eq!(replica, Replica::of(&fixture.reader()));
    assert_eq!(code(fixture.reader().deltas(0)), Code::CursorExpired, "far behind");
}

#[test]
fn a_burst_in_one_cluster_is_folded_into_one_delta() {
    let mut fixture = Fixture::new();
    let burst =
        Vec::from_iter((0..2000).map(|number| photo(number, TIME_MS + number as i64 * 1000)));
    burst.chunks(20).for_each(|batch| fixture.want(batch));
    let deltas = fixture.reader().deltas(0).unwrap().deltas;
    assert_eq!(
        Vec::from_iter(deltas.iter().map(|it| (it.kind, it.photos.len()))),
        [(DeltaKind::Created, 2000)]
    );
}

struct Counting<'a>(&'a kv::Memory, Cell<usize>);

impl kv::Read for Counting<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        self.1.update(|count| count + 1);
        self.0.get(key)
    }
}

impl kv::Scan for Counting<'_> {
    fn scan(&self, prefix: &[u8], from: &[u8], limit: usize) -> Result<Vec<kv::Pair>, Fault> {
        self.0.scan(prefix, from, limit).inspect(|pairs| self.1.update(|count| count + pairs.len()))
    }
}

#[test]
fn a_change_reads_no_more_in_a_library_ten_times_as_large() {
    let reads = |photos: u64| {
        let mut fixture = Fixture::new();
        fixture.want(&Vec::from_iter(
            (0..photos).map(|number| photo(number, number as i64 * DAY_MS / 3)),
        ));
        let state = Counting(&fixture.state, Cell::new(0));
        let moved = [photo(48, 30 * DAY_MS), (id(200), None)];
        Reader::open(&state, NAMESPACE).unwrap().plan_timeline(Seq(0), &moved).unwrap();
        state.1.get()
    };
    assert_eq!(reads(1000), reads(10_000));
}

#[test]
fn an_edit_from_an_older_timeline_or_an_older_tree_is_refused() {
    let mut fixture = Fixture::new();
    let plan = |fixture: &Fixture, seen, wanted| {
        Action::EditTimeline(fixture.reader().plan_timeline(Seq(seen), &[wanted]).unwrap().0)
    };
    let [late, deleted] =
        [(5, photo(1, 0)), (6, (id(1), None))].map(|(seen, it)| plan(&fixture, seen, it));
    fixture.apply(deleted).unwrap();
    assert_eq!(code(fixture.apply(late)), Code::Conflict);
    let [one, other] = [2, 3].map(|number| plan(&fixture, 6, photo(number, 0)));
    fixture.apply(one).unwrap();
    assert_eq!(code(fixture.apply(other)), Code::Conflict);
    assert_eq!(
        fixture.reader().photos(&Period::ALWAYS.into(), 9).unwrap().0,
        [photo(2, 0).1.unwrap()]
    );
}

#[test]
fn deltas_go_once_every_client_has_them_or_by_age() {
    let (mut fixture, mut versions) = (Fixture::new(), vec![0]);
    for number in 1..=3 {
        fixture.stamp.time_ms += 1000;
        fixture.want(&[photo(number, 0)]);
        versions.push(fixture.reader().timeline().unwrap().version);
    }
    let kept_after = |fixture: &mut Fixture, cutoff_ms| {
        let chores = fixture.reader().outlived_deltas(Time::from_unix_ms(cutoff_ms)).unwrap();
        fixture
            .apply(Action::Tidy(
                Terms { since: Time::default(), grace: Default::default() },
                chores,
            ))
            .unwrap();
        versions.iter().position(|version| fixture.reader().deltas(*version).is_ok()).unwrap()
    };
    assert_eq!(kept_after(&mut fixture, TIME_MS), 0, "no client is known");
    for (client, version) in [("phone", versions[1]), ("laptop", versions[3])] {
        fixture
            .apply(Action::ReportTimeline { account: AccountId(1), client: client.into(), version })
            .unwrap();
    }
    assert_eq!(kept_after(&mut fixture, TIME_MS), 1);
    assert_eq!(kept_after(&mut fixture, TIME_MS + 2500), 2);
    assert_eq!(code(fixture.reader().deltas(versions[1])), Code::CursorExpired);
    assert_eq!(code(fixture.reader().deltas(versions[3] + 1)), Code::CursorDiverged);
}

#[test]
fn deltas_go_by_count() {
    let mut fixture = Fixture::new();
    let all = |ms| Vec::from_iter((0..1000).map(|number| photo(number, ms + number as i64)));
    fixture.want(&all(0));
    let first = fixture.reader().timeline().unwrap().version;
    (1..99).for_each(|round| fixture.want(&all(round)));
    assert!(fixture.reader().weight_after(0).unwrap().is_some());
    fixture.want(&all(0));
    assert_eq!(
        [0, first].map(|it| fixture.reader().weight_after(it).unwrap().is_some()),
        [false, true]
    );
}
