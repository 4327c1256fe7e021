//! Queries on the timeline.

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{self, PhotoCluster};
use tidemark_protocol::{Code, EntryId, Name, Period};
use tidemark_raft::Fault;

use super::{Cluster, Day, Delta, Facts, Photo, Timeline};
use crate::Paging;
use crate::content::ContentId;
use crate::error::{Result, refuse, reply};
use crate::namespace::Reader;

/// A snapshot's page ends with the cluster that reaches this many.
const PAGE_PHOTOS: usize = 2000;

/// The ranks from one on, and below another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Span {
    pub from: Vec<u8>,
    pub until: Vec<u8>,
}

/// A timeline without its photos.
#[derive(Serialize, Deserialize)]
pub struct Outline {
    pub version: u64,
    pub clusters: Vec<PhotoCluster>,
    pub days: Vec<Day>,
}

/// What has become of an album's member.
#[derive(Serialize, Deserialize)]
pub enum Member {
    Photo(Photo),
    Forwarded(EntryId),
    /// Deleted, or no photo now.
    Hidden,
    /// Expired, so it can never show again.
    Gone,
}

impl From<Period> for Span {
    fn from(Period { first_ms, last_ms }: Period) -> Self {
        let [from, until] = [first_ms, last_ms + 1].map(|ms| wire::Photo::first_rank(ms).into());
        Self { from, until }
    }
}

impl Span {
    /// What is in both.
    pub fn and(self, other: &Self) -> Self {
        Self { from: self.from.max(other.from.clone()), until: self.until.min(other.until.clone()) }
    }
}

impl Reader<'_> {
    pub fn timeline(&self) -> Result<wire::Timeline> {
        let Timeline { version, photos, .. } = Timeline::read(self.state, self.keys())?;
        Ok(wire::Timeline { namespace_id: self.keys().0, version, photos_count: photos })
    }

    pub fn outline(&self) -> Result<Outline> {
        let (version, mut clusters, mut days) = (self.timeline()?.version, Vec::new(), Vec::new());
        for cluster in self.keys().clusters().records(self.state) {
            let Cluster { id, extent } = cluster?;
            clusters.push(extent.shown(id));
            days.extend(extent.days);
        }
        Ok(Outline { version, clusters, days })
    }

    pub fn cluster_span(&self, id: &str) -> Result<Span> {
        let number = id.strip_prefix('c').and_then(|number| number.parse().ok());
        match number.map(|it| self.keys().cluster_end(it).get(self.state)).transpose()?.flatten() {
            Some(end) => Ok(self.keys().clusters().and(end.0).require(self.state)?.extent.span()),
            None => refuse(
                Code::NotFound,
                format!("there is no cluster {id:?}; it may have been merged"),
            ),
        }
    }

    /// Up to `limit`, and the rank of the next.
    pub fn photos(
        &self,
        span: &Span,
        limit: usize,
    ) -> Result<(Vec<Photo>, Option<Vec<u8>>), Fault> {
        let mut photos = Vec::new();
        if span.from >= span.until {
            return Ok((photos, None));
        }
        for pair in self.keys().photos().each_by(64, self.state, &span.from) {
            match pair? {
                (rank, _) if rank >= span.until => break,
                (rank, _) if photos.len() == limit => return Ok((photos, Some(rank))),
                (_, photo) => photos.push(photo),
            }
        }
        Ok((photos, None))
    }

    pub(super) fn photo(&self, id: EntryId) -> Result<Option<Photo>, Fault> {
        let rank = self.keys().photo_rank(id).get(self.state)?;
        rank.map(|rank| self.keys().photos().and(rank.0).require(self.state)).transpose()
    }

    pub fn member(&self, id: EntryId) -> Result<Member> {
        // First, since the timeline may not know yet that the file has left.
        if let Some(to) = self.forwarded(id)? {
            return Ok(Member::Forwarded(to));
        }
        Ok(match self.photo(id)? {
            Some(photo) => Member::Photo(photo),
            None => reply(self.tree().entry(id))?.map_or(Member::Gone, |_| Member::Hidden),
        })
    }

    /// Some of the files that are in the timeline, and where the rest start.
    pub fn photo_ids(&self, paging: &Paging) -> Result<(Vec<EntryId>, Option<Vec<u8>>)> {
        let page = self.keys().photo_ranks().scan(self.state, &paging.from, paging.limit)?;
        let ids = page.records.iter().filter_map(|rank| rank.0.last_chunk().copied());
        Ok((ids.map(EntryId::from_bytes).collect(), page.next))
    }

    pub fn facts(&self, content: ContentId) -> Result<Option<Facts>, Fault> {
        self.keys().facts(content).get(self.state)
    }

    /// The next page of a snapshot, which moves `from` past it. It is empty at the end.
    pub fn timeline_page(&self, from: &mut Vec<u8>) -> Result<wire::PhotoSnapshotPage> {
        let (mut deltas, mut count) = (Vec::new(), 0);
        let mut clusters = self.keys().clusters().each(self.state, from);
        while count < PAGE_PHOTOS
            && let Some((_, Cluster { id, extent })) = clusters.next().transpose()?
        {
            let photos = self.photos(&extent.span(), usize::MAX)?.0;
            (count, *from) = (count + photos.len(), extent.span().until);
            deltas.push(
                Delta { id, is_new: true, extent: Some(extent), photos, removed: Vec::new() }
                    .into(),
            );
        }
        Ok(wire::PhotoSnapshotPage { deltas })
    }

    pub fn child_id(&self, folder: EntryId, name: &Name) -> Result<Option<EntryId>, Fault> {
        self.keys()
            .children(folder)
            .and(self.head.case.fold(name.as_str()).as_bytes())
            .get(self.state)
    }

    /// The children whose names begin so, each with its name as it is folded.
    pub fn children_beginning(
        &self,
        folder: EntryId,
        start: &str,
    ) -> impl Iterator<Item = Result<(String, EntryId), Fault>> {
        let start = self.head.case.fold(start).into_owned();
        let found = self.keys().children(folder).and(&start).each(self.state, &[]);
        found.map(move |pair| {
            pair.map(|(rest, id)| (format!("{start}{}", String::from_utf8_lossy(&rest)), id))
        })
    }
}
