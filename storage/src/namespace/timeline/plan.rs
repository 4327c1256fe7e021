//! From what some photos should be to the splits and merges that keep the clusters' rules.
//!
//! A cluster that a change touches ends within five days of it, and one that it could merge with ends
//! within five more. So only those within ten days are read, however large the library.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Bound::{Excluded, Included};

use tidemark_protocol::limits::CLUSTER_PHOTOS;
use tidemark_protocol::{EntryId, Period, Seq, wire};
use tidemark_raft::Fault;

use super::extent::{Extent, LONGEST_MS};
use super::{Cluster, Delta, Edit, Photo, Span, Timeline, weight};
use crate::error::Result;
use crate::namespace::Reader;

const REACH_MS: i64 = 2 * LONGEST_MS;

/// Of one edit, unless a single change needs more. A split names up to 5,000 photos.
const EDIT_WEIGHT: u64 = 6000;

type Ranked = BTreeMap<Vec<u8>, Photo>;

struct Planner<'a> {
    reader: &'a Reader<'a>,
    /// A photo that changes is in both.
    going: Ranked,
    coming: Ranked,
    leaving: HashSet<EntryId>,
    clusters_made: u64,
    deltas: Vec<Delta>,
}

/// A cluster as it will be.
struct Draft {
    extent: Extent,
    /// The cluster that it goes on from, and the part of it that was in that one already.
    kept: Option<(u64, Span)>,
}

impl Reader<'_> {
    /// `wanted` names each file once, with None if it is no photo, as of the tree at `seen`. Gives an
    /// edit for the first so many.
    pub fn plan_timeline(
        &self,
        seen: Seq,
        wanted: &[(EntryId, Option<Photo>)],
    ) -> Result<(Edit, usize)> {
        let (timeline, mut count) = (Timeline::read(self.state, self.keys())?, wanted.len());
        loop {
            let deltas = Planner::new(self, timeline, &wanted[..count])?.plan()?;
            if count <= 1 || weight(&deltas) <= EDIT_WEIGHT {
                return Ok((
                    Edit { base: timeline.version, seen, deltas, learned: Vec::new() },
                    count,
                ));
            }
            count /= 2;
        }
    }
}

fn within<'a>(ranked: &'a Ranked, span: &Span) -> impl Iterator<Item = &'a Photo> + use<'a> {
    let until = span.until.as_slice().max(&span.from);
    ranked.range::<[u8], _>((Included(&span.from[..]), Excluded(until))).map(|(_, photo)| photo)
}

impl<'a> Planner<'a> {
    fn new(
        reader: &'a Reader<'a>,
        Timeline { clusters_made, .. }: Timeline,
        wanted: &[(EntryId, Option<Photo>)],
    ) -> Result<Self, Fault> {
        let (going, coming, leaving, deltas) = Default::default();
        let mut planner = Self { reader, going, coming, leaving, clusters_made, deltas };
        for (id, new) in wanted {
            let old = reader.photo(*id)?;
            if old != *new {
                planner.going.extend(old.map(|photo| (photo.rank(), photo)));
                planner.coming.extend(new.clone().map(|photo| (photo.rank(), photo)));
                planner.leaving.extend(new.is_none().then_some(*id));
            }
        }
        Ok(planner)
    }

    fn plan(mut self) -> Result<Vec<Delta>, Fault> {
        let changed = self.going.values().chain(self.coming.values());
        let mut times = Vec::from_iter(changed.map(|photo| photo.taken.ms));
        times.sort_unstable();
        for run in times.chunk_by(|one, next| next - one <= 2 * REACH_MS) {
            self.plan_run(run[0], run[run.len() - 1])?;
        }
        Ok(self.deltas)
    }

    fn plan_run(&mut self, first_ms: i64, last_ms: i64) -> Result<(), Fault> {
        let mut old = Vec::new();
        let from = wire::Photo::first_rank(first_ms - REACH_MS);
        for pair in self.reader.keys().clusters().each_by(16, self.reader.state, &from) {
            match pair? {
                (_, cluster) if cluster.extent.to().ms > last_ms + REACH_MS => break,
                (_, cluster) => old.push(cluster),
            }
        }
        let whole = Span::from(Period { first_ms, last_ms });
        let (mut drafts, mut gap_from) = (Vec::new(), whole.from.clone());
        for cluster in &old {
            let span = cluster.extent.span();
            drafts
                .extend(self.loose(&Span { from: gap_from, until: span.from.clone() }.and(&whole)));
            drafts.extend(self.revise(cluster)?);
            gap_from = span.until;
        }
        drafts.extend(self.loose(&Span { from: gap_from, ..whole.clone() }.and(&whole)));
        self.tell(old, merge(drafts))
    }

    /// New photos between clusters begin as one each.
    fn loose(&self, gap: &Span) -> impl Iterator<Item = Draft> + use<'_> {
        let alone = |photo| Draft { extent: Extent::of(std::slice::from_ref(photo)), kept: None };
        within(&self.coming, gap).map(alone)
    }

    /// What is left of a cluster: nothing, itself, or its even parts.
    fn revise(&self, Cluster { id, extent }: &Cluster) -> Result<Vec<Draft>, Fault> {
        let (span, mut extent) = (extent.span(), extent.clone());
        let keeps_its_ends = within(&self.going, &span).all(|photo| extent.remove(photo));
        within(&self.coming, &span).for_each(|photo| extent.add(photo));
        if keeps_its_ends && extent.is_within_limits() {
            return Ok(vec![Draft { extent, kept: Some((*id, span)) }]);
        }
        let photos = self.members(&span)?;
        let parts = photos.len().div_ceil(CLUSTER_PHOTOS as usize).max(1);
        let parts = photos.chunks(photos.len().div_ceil(parts).max(1)).map(Extent::of).enumerate();
        let draft = |(index, extent): (_, Extent)| Draft {
            kept: (index == 0).then(|| (*id, extent.span())),
            extent,
        };
        Ok(parts.map(draft).collect())
    }

    /// As they will be.
    fn members(&self, span: &Span) -> Result<Vec<Photo>, Fault> {
        let mut photos = self.reader.photos(span, usize::MAX)?.0;
        photos.retain(|photo| !self.going.contains_key(&photo.rank()));
        photos.extend(within(&self.coming, span).cloned());
        photos.sort_by(Photo::order);
        Ok(photos)
    }

    fn tell(&mut self, old: Vec<Cluster>, drafts: Vec<Draft>) -> Result<(), Fault> {
        let mut survivors = HashMap::new();
        for Draft { extent, kept } in drafts {
            let span = extent.span();
            let Some((id, kept)) = kept else {
                self.clusters_made += 1;
                let (id, extent, photos) = (self.clusters_made, Some(extent), self.members(&span)?);
                self.deltas.push(Delta { id, is_new: true, extent, photos, removed: Vec::new() });
                continue;
            };
            let mut photos = self.members(&Span { from: span.from, until: kept.from.clone() })?;
            photos.extend(within(&self.coming, &kept).cloned());
            photos.extend(self.members(&Span { from: kept.until, until: span.until })?);
            survivors.insert(id, (Some(extent), photos));
        }
        for Cluster { id, extent: before } in old {
            let (extent, photos) = survivors.remove(&id).unwrap_or_default();
            let going = within(&self.going, &before.span()).map(|photo| photo.id);
            let removed = Vec::from_iter(going.filter(|id| self.leaving.contains(id)));
            if extent != Some(before) || !photos.is_empty() || !removed.is_empty() {
                self.deltas.push(Delta { id, is_new: false, extent, photos, removed });
            }
        }
        Ok(())
    }
}

/// Joins neighbours that fit if either has few photos, which the rules demand, or is new, which costs
/// nothing. Growing only makes a cluster harder to join, so one pass leaves no pair that must be.
fn merge(drafts: Vec<Draft>) -> Vec<Draft> {
    let is_loose = |draft: &Draft| draft.kept.is_none() || draft.extent.is_few();
    let mut merged: Vec<Draft> = Vec::new();
    for next in drafts {
        match merged.last_mut() {
            Some(last)
                if (is_loose(last) || is_loose(&next)) && last.extent.fits_with(&next.extent) =>
            {
                let is_larger = next.extent.count() > last.extent.count();
                if last.kept.is_none() || (next.kept.is_some() && is_larger) {
                    last.kept = next.kept;
                }
                last.extent.join(next.extent);
            }
            _ => merged.push(next),
        }
    }
    merged
}
