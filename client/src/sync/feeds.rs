//! The feeds of a drive and of its mounts: which to read next, and which to listen to.

use std::collections::BTreeMap;

use tidemark_protocol::{Code, Cursor, NamespaceId, Seq, limits};

use super::feed::{Answer, Feed, Position, prune_mounts};
use super::job::Job;
use super::trees::{Bar, Trees};

pub(super) type Positions = BTreeMap<NamespaceId, Position>;

pub(super) struct Feeds {
    home: NamespaceId,
    all: BTreeMap<NamespaceId, Followed>,
}

struct Followed {
    feed: Feed,
    is_listening: bool,
    /// A change that a listener has heard of.
    heard: Option<Seq>,
}

impl Followed {
    fn new(namespace: NamespaceId, position: Position) -> Self {
        Self { feed: Feed::new(namespace, position), is_listening: false, heard: None }
    }
}

impl Feeds {
    pub(super) fn new(home: NamespaceId, mut positions: Positions) -> Self {
        positions.entry(home).or_default();
        Self {
            home,
            all: positions.into_iter().map(|(id, at)| (id, Followed::new(id, at))).collect(),
        }
    }

    pub(super) fn get(&self, namespace: NamespaceId) -> Option<&Feed> {
        self.all.get(&namespace).map(|it| &it.feed)
    }

    pub(super) fn get_mut(&mut self, namespace: NamespaceId) -> Option<&mut Feed> {
        self.all.get_mut(&namespace).map(|it| &mut it.feed)
    }

    pub(super) fn positions(&self) -> Positions {
        self.all.iter().map(|(id, it)| (*id, it.feed.position)).collect()
    }

    pub(super) fn set_behind(&mut self, behind: bool) {
        self.all.values_mut().for_each(|it| it.feed.behind = behind);
    }

    pub(super) fn are_current(&self, trees: &Trees) -> bool {
        self.all.values().all(|it| it.feed.is_current(trees))
    }

    pub(super) fn have_news(&self) -> bool {
        self.all.values().any(|it| it.heard.is_some())
    }

    pub(super) fn hear(&mut self, namespace: NamespaceId, seq: Option<Seq>) {
        self.all.entry(namespace).and_modify(|it| it.heard = it.heard.max(seq));
    }

    pub(super) fn stop_listening(&mut self, namespace: NamespaceId) {
        self.all.entry(namespace).and_modify(|it| it.is_listening = false);
    }

    /// The drive goes first, since it says what is mounted.
    pub(super) fn next_read(&mut self, trees: &Trees) -> Option<Job> {
        let order = [self.home].into_iter().chain(trees.realm.mounts.keys().copied());
        order.into_iter().find_map(|namespace| {
            let Followed { feed, heard, .. } = self.all.get_mut(&namespace)?;
            let has_news = heard.take() > feed.position.cursor.map(|cursor| cursor.seq);
            (has_news || !feed.is_current(trees)).then(|| Job::Follow(namespace, feed.query(trees)))
        })
    }

    /// One poll for the drive, which also hears of damage, and one for many mounts.
    pub(super) fn listeners(&mut self, trees: &Trees) -> Vec<Job> {
        let (mut jobs, mut mounts) = (Vec::new(), Vec::<Cursor>::new());
        for (&namespace, Followed { feed, is_listening, .. }) in &mut self.all {
            let is_open = !*is_listening && trees.realm.bar(namespace) != Some(Bar::Everything);
            let Some(cursor) = feed.position.cursor.filter(|_| is_open) else { continue };
            *is_listening = true;
            match namespace == self.home {
                true => jobs.push(Job::Listen(cursor, feed.damage_seen_at)),
                false => mounts.push(cursor),
            }
        }
        jobs.extend(mounts.chunks(limits::WAIT_CURSORS).map(|it| Job::ListenToMounts(it.to_vec())));
        jobs
    }

    pub(super) fn absorb(
        &mut self,
        trees: &mut Trees,
        namespace: NamespaceId,
        answer: crate::Result<Answer>,
    ) -> crate::Result<()> {
        let is_mount = namespace != self.home;
        let Some(feed) = self.get_mut(namespace) else { return Ok(()) };
        let absorbed = match answer {
            Err(error) if is_mount && error.code() == Some(Code::NotFound) => {
                feed.lose(trees);
                Ok(())
            }
            answer => feed.absorb(trees, answer?),
        };
        let announced = std::mem::take(&mut feed.announced);
        self.drop_unmounted(trees);
        for namespace in announced.into_iter().filter(|it| trees.realm.mounts.contains_key(it)) {
            let new = || Followed::new(namespace, Position::default());
            self.all.entry(namespace).or_insert_with(new).feed.behind = true;
        }
        absorbed.map_err(|misfit| crate::Error::Invalid(misfit.to_string()))
    }

    /// For after this device's own deletes.
    pub(super) fn prune(&mut self, trees: &mut Trees) {
        prune_mounts(trees);
        self.drop_unmounted(trees);
    }

    fn drop_unmounted(&mut self, trees: &mut Trees) {
        trees.realm.unmounted.drain(..).for_each(|namespace| _ = self.all.remove(&namespace));
    }
}
