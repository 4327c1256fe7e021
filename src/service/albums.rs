//! Albums. A member may be in any namespace, and shows only to a caller who can read that one.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use tidemark_media::Kind;
use tidemark_protocol::{AlbumId, Code, Cursor, EntryId, Problem, limits, wire};
use tidemark_storage::Paging;
use tidemark_storage::namespace::timeline::{Member, Photo, Span};
use tidemark_storage::namespace::{Action, AlbumOp, Author, Done};

use super::mounts::FORWARD_HOPS;
use super::photos::shown;
use super::{Access, Result, Scope, query, unexpected, unless_absent};
use crate::grouping::by_namespace;

/// A member by the id that it was added under, and by the one that shares and moves have given it.
struct Traced {
    added: EntryId,
    now: EntryId,
    /// Never `Forwarded`.
    found: Member,
}

impl Access {
    async fn change_album(&self, op: AlbumOp, key: Option<String>) -> Result<Cursor> {
        match self.submit(0, move |asker| asker.album(op, key)).await? {
            Done::Committed(committed) => Ok(committed.cursor),
            other => Err(unexpected(&other)),
        }
    }

    pub(crate) async fn create_album(&self, new: wire::AlbumName) -> Result<wire::Album> {
        let Cursor { namespace, seq, era, .. } =
            self.change_album(AlbumOp::Create(new.name), new.idempotency_key).await?;
        self.ask(query::Album { id: AlbumId { namespace, seq, era } }).await
    }

    pub(crate) async fn rename_album(
        &self,
        id: AlbumId,
        new: wire::AlbumName,
    ) -> Result<wire::Album> {
        self.change_album(AlbumOp::Rename(id, new.name), new.idempotency_key).await?;
        self.ask(query::Album { id }).await
    }

    pub(crate) async fn delete_album(&self, id: AlbumId) -> Result<()> {
        self.change_album(AlbumOp::Delete(id), None).await.map(drop)
    }

    pub(crate) async fn change_members(
        &self,
        id: AlbumId,
        change: wire::AlbumMembers,
    ) -> Result<wire::Album> {
        self.writing()?;
        if change.add.len() + change.remove.len() > limits::PAGE_ITEMS {
            let detail = format!("add or remove at most {} photos at a time", limits::PAGE_ITEMS);
            return Err(Problem::new(Code::TooLarge, detail));
        }
        self.check_photos(&change.add).await?;
        let [mut add, mut remove] = [change.add, change.remove].map(BTreeSet::from_iter);
        for Traced { added, now, .. } in
            self.scope.trace(id).await?.into_iter().filter(|it| it.added != it.now)
        {
            // To add it again only gives it its new id.
            if add.contains(&now) || remove.contains(&now) {
                add.remove(&added);
                remove.insert(added);
            }
        }
        self.change_album(AlbumOp::Members { id, add, remove }, None).await?;
        self.ask(query::Album { id }).await
    }

    /// By the tree, since a photo that has just been put may not be in the timeline yet.
    async fn check_photos(&self, ids: &[EntryId]) -> Result<()> {
        for (namespace, ids) in by_namespace(ids.iter().map(|id| (id.namespace, *id))) {
            let access = self.scope.service.access(self.caller.clone(), namespace).await?;
            let access = access.caught_up().await?;
            let rows =
                BTreeMap::from_iter(access.ask(query::RowsOf { ids: ids.clone() }).await?.rows);
            for id in ids {
                let absent = || Problem::new(Code::NotFound, format!("there is no file {id}"));
                let row = rows.get(&id).ok_or_else(absent)?;
                if row.kind != wire::Kind::File || Kind::of_name(row.name.as_str()).is_none() {
                    let detail = format!("{:?} is not a photo or a video", row.path);
                    return Err(Problem::new(Code::InvalidRequest, detail));
                }
            }
        }
        Ok(())
    }

    /// By date.
    pub(crate) async fn album_photos(
        &self,
        id: AlbumId,
        span: Span,
        limit: usize,
    ) -> Result<wire::Photos> {
        let (service, mut photos) = (&self.scope.service, Vec::new());
        let traced = self.scope.trace(id).await?.into_iter();
        for (namespace, members) in by_namespace(traced.map(|it| (it.now.namespace, it))) {
            if unless_absent(service.access(self.caller.clone(), namespace).await)?.is_some() {
                photos.extend(members.into_iter().filter_map(|member| match member.found {
                    Member::Photo(photo) => Some(photo),
                    _ => None,
                }));
            }
        }
        let (wanted, mut seen) = (span.from..span.until, HashSet::new());
        photos.retain(|photo| wanted.contains(&photo.rank()) && seen.insert(photo.id));
        photos.sort_by(Photo::order);
        let next = photos.get(limit).map(Photo::rank);
        photos.truncate(limit);
        Ok(shown((photos, next)))
    }
}

impl Scope {
    /// It checks nobody's access.
    async fn trace(&self, album: AlbumId) -> Result<Vec<Traced>> {
        let members = self.ask(query::AlbumMembers { id: album }).await?.into_iter();
        let mut open =
            Vec::from_iter(members.map(|id| Traced { added: id, now: id, found: Member::Gone }));
        let mut traced = Vec::new();
        for _ in 0..FORWARD_HOPS {
            for (namespace, members) in
                by_namespace(open.drain(..).map(|it| (it.now.namespace, it)))
            {
                let Some(scope) = unless_absent(self.service.scope(namespace).await)? else {
                    traced.extend(members);
                    continue;
                };
                let found = scope
                    .ask(query::Members { ids: members.iter().map(|it| it.now).collect() })
                    .await?;
                for (member, found) in members.into_iter().zip(found) {
                    match found {
                        Member::Forwarded(now) => open.push(Traced { now, ..member }),
                        found => traced.push(Traced { found, ..member }),
                    }
                }
            }
        }
        Ok(traced)
    }

    /// Gives each member the id that it has now, since the way from the old one goes with its namespace,
    /// and drops those that have expired.
    pub(crate) async fn tidy_albums(&self) -> Result<()> {
        if !self.is_at_home().await? {
            return Ok(());
        }
        let paging = Paging::first(limits::ALBUMS as usize);
        for wire::Album { album_id: id, .. } in self.ask(query::Albums { paging }).await?.albums {
            let (mut add, mut remove) = (BTreeSet::new(), BTreeSet::new());
            for Traced { added, now, found } in
                unless_absent(self.trace(id).await)?.unwrap_or_default()
            {
                let is_gone = matches!(found, Member::Gone);
                remove.extend((is_gone || added != now).then_some(added));
                add.extend((!is_gone && added != now).then_some(now));
            }
            if !remove.is_empty() {
                let author = Author { account: self.space.record.owner, device: "server".into() };
                let op = AlbumOp::Members { id, add, remove };
                unless_absent(self.propose(Action::Album { author, claim: None, op }).await)?;
            }
        }
        Ok(())
    }
}
