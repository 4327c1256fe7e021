//! What a cluster covers, and the rules on that.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tidemark_protocol::limits::{CLUSTER_DAYS, CLUSTER_FEW, CLUSTER_PHOTOS};
use tidemark_protocol::wire::PhotoCluster;
use tidemark_protocol::{DAY_MS, LocalTime, Period};

use super::{Photo, Rank, Span};

pub(super) const LONGEST_MS: i64 = CLUSTER_DAYS * DAY_MS;

/// The photos of one day, or those of them that are in one cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Day {
    pub first: LocalTime,
    pub last: LocalTime,
    pub count: u32,
}

/// Of at least one photo.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Extent {
    pub(super) first: Rank,
    pub(super) last: Rank,
    /// In order. Counts by month come from these, and so do clusters over several namespaces.
    pub(super) days: Vec<Day>,
}

impl Day {
    fn of(photo: &Photo) -> Self {
        Self { first: photo.taken, last: photo.taken, count: 1 }
    }

    fn absorb(&mut self, other: Self) {
        self.first = if other.first.ms < self.first.ms { other.first } else { self.first };
        self.last = if other.last.ms < self.last.ms { self.last } else { other.last };
        self.count += other.count;
    }
}

fn fit_together(from: LocalTime, to: LocalTime, count: u32) -> bool {
    to.ms - from.ms <= LONGEST_MS && count <= CLUSTER_PHOTOS
}

impl Extent {
    /// `photos` is in order, and not empty.
    pub(super) fn of(photos: &[Photo]) -> Self {
        let [first, last] = [0, photos.len() - 1].map(|at| Rank(photos[at].rank()));
        let mut extent = Self { first, last, days: Vec::new() };
        photos.iter().for_each(|photo| extent.add(photo));
        extent
    }

    pub(super) fn from(&self) -> LocalTime {
        self.days[0].first
    }

    pub(super) fn to(&self) -> LocalTime {
        self.days[self.days.len() - 1].last
    }

    pub(super) fn count(&self) -> u32 {
        self.days.iter().map(|day| day.count).sum()
    }

    pub(super) fn is_few(&self) -> bool {
        self.count() < CLUSTER_FEW
    }

    pub(super) fn is_within_limits(&self) -> bool {
        fit_together(self.from(), self.to(), self.count())
    }

    pub(super) fn fits_with(&self, next: &Self) -> bool {
        fit_together(self.from(), next.to(), self.count() + next.count())
    }

    pub(super) fn span(&self) -> Span {
        Span { from: self.first.0.clone(), until: [&self.last.0[..], &[0]].concat() }
    }

    pub(super) fn join(&mut self, next: Self) {
        self.last = next.last;
        next.days.into_iter().for_each(|day| self.add_day(day));
    }

    /// One whose rank lies within.
    pub(super) fn add(&mut self, photo: &Photo) {
        self.add_day(Day::of(photo));
    }

    fn add_day(&mut self, day: Day) {
        match self.days.binary_search_by_key(&day.first.day(), |it| it.first.day()) {
            Ok(at) => self.days[at].absorb(day),
            Err(at) => self.days.insert(at, day),
        }
    }

    /// False if it may have been the first or the last of its day. Only the photos can tell then.
    pub(super) fn remove(&mut self, photo: &Photo) -> bool {
        let ms = photo.taken.ms;
        let around = self.days.iter_mut().find(|day| day.first.ms < ms && ms < day.last.ms);
        around.map(|day| day.count -= 1).is_some()
    }

    pub(super) fn shown(&self, id: u64) -> PhotoCluster {
        let (from, to, photos_count) = (self.from(), self.to(), self.count());
        PhotoCluster { id: format!("c{id}"), from, to, photos_count }
    }
}

/// Clusters over several timelines, by the same rules, from the days of each. They are not stored, so
/// an id spells out its cluster; see [`Span::of_merged`]. Also gives the days of them all.
pub fn merged_clusters(days: impl IntoIterator<Item = Day>) -> (Vec<PhotoCluster>, Vec<Day>) {
    let mut all = BTreeMap::<i64, Day>::new();
    for day in days {
        all.entry(day.first.day()).and_modify(|it| it.absorb(day)).or_insert(day);
    }
    // Each with how many of its first day come before it, and whether it ends within its last.
    let mut runs: Vec<(Day, u32, bool)> = Vec::new();
    for &day in all.values() {
        let share = day.count.div_ceil(day.count.div_ceil(CLUSTER_PHOTOS));
        for skip in (0..day.count).step_by(share as usize) {
            let piece = Day { count: share.min(day.count - skip), ..day };
            let is_cut = skip + share < day.count;
            match runs.last_mut() {
                Some((run, _, was_cut))
                    if fit_together(run.first, day.last, run.count + piece.count) =>
                {
                    run.absorb(piece);
                    *was_cut = is_cut;
                }
                _ => runs.push((piece, skip, is_cut)),
            }
        }
    }
    let shown = runs.into_iter().map(|(Day { first: from, last: to, count }, skip, is_cut)| {
        let take = if is_cut { format!("_{count}") } else { String::new() };
        let id = format!("d{}_{}_{skip}{take}", from.day(), to.day());
        PhotoCluster { id, from, to, photos_count: count }
    });
    (shown.collect(), all.into_values().collect())
}

impl Span {
    /// The days of a merged cluster, how many of their photos to skip, and how many to take if not all.
    pub fn of_merged(id: &str) -> Option<(Self, usize, Option<usize>)> {
        let numbers = id.strip_prefix('d')?.split('_').map(|number| number.parse::<i32>().ok());
        let (first, last, skip, take) = match numbers.collect::<Option<Vec<_>>>()?[..] {
            [first, last, skip] => (first, last, skip, None),
            [first, last, skip, take] => (first, last, skip, Some(take.try_into().ok()?)),
            _ => return None,
        };
        let [first_ms, end_ms] = [i64::from(first), i64::from(last) + 1].map(|day| day * DAY_MS);
        Some((Period { first_ms, last_ms: end_ms - 1 }.into(), skip.try_into().ok()?, take))
    }
}
