//! The replica, in SQLite. Each transaction moves one timeline from one [`Standing`] to the next, and
//! does nothing if another process has moved it first.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Params, TransactionBehavior, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::{Delta, Photo, PhotoIndex, Photos, Timeline, Timelines};
use tidemark_protocol::{DAY_MS, EntryId, LocalTime, NamespaceId, Period, SnapshotId};

use super::Update;

pub(super) type Error = Box<dyn std::error::Error + Send + Sync>;
pub(super) type Result<T> = std::result::Result<T, Error>;

/// A file of any other format is emptied.
const FORMAT: i32 = 1;

const RECORD_BYTES: usize = 1 << 20;

const SCHEMA: &str = "
    DROP TABLE IF EXISTS client; DROP TABLE IF EXISTS timelines; DROP TABLE IF EXISTS clusters;
    DROP TABLE IF EXISTS photos; DROP TABLE IF EXISTS days;
    CREATE TABLE client (id TEXT NOT NULL, has_listed INTEGER NOT NULL);
    INSERT INTO client VALUES (lower(hex(randomblob(16))), 0);
    CREATE TABLE timelines (namespace INTEGER PRIMARY KEY, record BLOB NOT NULL);
    CREATE TABLE clusters (namespace INTEGER, id TEXT, record BLOB NOT NULL, PRIMARY KEY (namespace, id));
    CREATE TABLE photos (rank BLOB NOT NULL UNIQUE, file BLOB NOT NULL UNIQUE, namespace INTEGER NOT NULL,
        cluster TEXT NOT NULL, day INTEGER NOT NULL, record BLOB NOT NULL);
    CREATE INDEX by_cluster ON photos (namespace, cluster, rank);
    CREATE TABLE days (day INTEGER, namespace INTEGER, count INTEGER NOT NULL, PRIMARY KEY (day, namespace));
    CREATE TRIGGER came AFTER INSERT ON photos BEGIN
        INSERT INTO days VALUES (new.day, new.namespace, 1) ON CONFLICT DO UPDATE SET count = count + 1;
    END;
    CREATE TRIGGER went AFTER DELETE ON photos BEGIN
        UPDATE days SET count = count - 1 WHERE day = old.day AND namespace = old.namespace;
    END;
";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Standing {
    Empty,
    Loading { id: SnapshotId, version: u64, pages: usize, next: usize },
    At(u64),
}

pub(super) struct Store(Connection);

fn key(namespace: NamespaceId) -> i64 {
    namespace.0.cast_signed()
}

fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    Ok(bincode::serde::encode_to_vec(record, bincode::config::standard())?)
}

impl Store {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(60))?;
        // A power cut may take the last transactions, which are then fetched again.
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -32768;",
        )?;
        let store = Self(connection);
        store.atomically(TransactionBehavior::Immediate, || {
            if store.0.pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0))?
                != FORMAT
            {
                store.0.execute_batch(SCHEMA)?;
                store.0.pragma_update(None, "user_version", FORMAT)?;
            }
            Ok(())
        })?;
        Ok(store)
    }

    fn atomically<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let transaction = rusqlite::Transaction::new_unchecked(&self.0, behavior)?;
        let result = work()?;
        transaction.commit()?;
        Ok(result)
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<()> {
        self.0.prepare_cached(sql)?.execute(params)?;
        Ok(())
    }

    /// The first column of each row, decoded.
    fn records<T: DeserializeOwned>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        let config = bincode::config::standard().with_limit::<RECORD_BYTES>();
        let mut statement = self.0.prepare_cached(sql)?;
        let decode = |row: &rusqlite::Row| {
            Ok(bincode::serde::decode_from_slice(row.get_ref(0)?.as_blob()?, config)?.0)
        };
        statement.query_and_then(params, decode)?.collect()
    }

    pub(super) fn client_id(&self) -> Result<String> {
        Ok(self.0.query_row("SELECT id FROM client", [], |row| row.get(0))?)
    }

    pub(super) fn standing(&self, namespace: NamespaceId) -> Result<Option<Standing>> {
        Ok(self
            .records("SELECT record FROM timelines WHERE namespace = ?", [key(namespace)])?
            .pop())
    }

    fn stand(&self, namespace: NamespaceId, standing: Standing) -> Result<()> {
        self.run(
            "REPLACE INTO timelines VALUES (?, ?)",
            params![key(namespace), encode(&standing)?],
        )
    }

    /// Of all the timelines together, if each is loaded.
    pub(super) fn version(&self) -> Result<Option<u64>> {
        let listed =
            self.0.query_row("SELECT 1 FROM client WHERE has_listed", [], |_| Ok(())).optional()?;
        let standings = self.records("SELECT record FROM timelines", [])?.into_iter();
        let versions =
            standings.map(|it| if let Standing::At(version) = it { Some(version) } else { None });
        Ok(listed.and(versions.collect::<Option<Vec<_>>>()).map(Timelines::version_of))
    }

    /// Forgets the namespaces that are not listed, which it gives, and makes room for those that are new.
    pub(super) fn keep_only(&self, listed: &[Timeline]) -> Result<Vec<NamespaceId>> {
        self.atomically(TransactionBehavior::Immediate, || {
            let mut statement = self.0.prepare_cached("SELECT namespace FROM timelines")?;
            let known = statement.query_map([], |row| row.get(0))?;
            let mut gone = known.collect::<rusqlite::Result<HashSet<i64>>>()?;
            for timeline in listed.iter().filter(|it| !gone.remove(&key(it.namespace_id))) {
                self.stand(
                    timeline.namespace_id,
                    if timeline.version == 0 { Standing::At(0) } else { Standing::Empty },
                )?;
            }
            gone.iter().try_for_each(|namespace| self.forget(*namespace))?;
            self.run("UPDATE client SET has_listed = 1 WHERE NOT has_listed", [])?;
            Ok(gone.into_iter().map(|key| NamespaceId(key.cast_unsigned())).collect())
        })
    }

    fn forget(&self, namespace: i64) -> Result<()> {
        let delete =
            |table| self.run(&format!("DELETE FROM {table} WHERE namespace = ?"), [namespace]);
        ["photos", "clusters", "days", "timelines"].into_iter().try_for_each(delete)
    }

    pub(super) fn clear(&self, namespace: NamespaceId) -> Result<()> {
        self.atomically(TransactionBehavior::Immediate, || {
            self.forget(key(namespace))?;
            self.stand(namespace, Standing::Empty)
        })
    }

    pub(super) fn advance(
        &self,
        namespace: NamespaceId,
        from: Standing,
        to: Standing,
        deltas: Vec<Delta>,
    ) -> Result<Vec<Update>> {
        self.atomically(TransactionBehavior::Immediate, || {
            let mut updates = Vec::new();
            if self.standing(namespace)? == Some(from) {
                deltas
                    .into_iter()
                    .try_for_each(|delta| self.apply(key(namespace), delta, &mut updates))?;
                self.stand(namespace, to)?;
            }
            Ok(updates)
        })
    }

    fn apply(&self, namespace: i64, delta: Delta, updates: &mut Vec<Update>) -> Result<()> {
        let (id, take) = (&delta.cluster_id, |file: EntryId| -> Result<Option<Photo>> {
            let file = file.to_bytes();
            let old = self.records("SELECT record FROM photos WHERE file = ?", [file])?.pop();
            old.as_ref()
                .map(|_| self.run("DELETE FROM photos WHERE file = ?", [file]))
                .transpose()?;
            Ok(old)
        });
        match &delta.cluster {
            Some(cluster) => self.run(
                "REPLACE INTO clusters VALUES (?, ?, ?)",
                params![namespace, id, encode(cluster)?],
            )?,
            None => self.run(
                "DELETE FROM clusters WHERE namespace = ? AND id = ?",
                params![namespace, id],
            )?,
        }
        for file in delta.removed {
            updates.extend(take(file)?.map(Update::Removed));
        }
        for photo in delta.photos {
            let (old, file, taken) = (take(photo.file_id)?, photo.file_id, photo.taken_at);
            let rank = Photo::rank(taken.ms, &photo.name, file);
            let row = params![rank, file.to_bytes(), namespace, id, taken.day(), encode(&photo)?];
            self.run("INSERT INTO photos VALUES (?, ?, ?, ?, ?, ?)", row)?;
            match old {
                None => updates.push(Update::Added(photo)),
                Some(old) if old != photo => updates.push(Update::Changed(photo)),
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// Reads one state, unless the namespace, or with None any namespace, is yet to be loaded.
    pub(super) fn if_loaded<T>(
        &self,
        namespace: Option<NamespaceId>,
        read: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.atomically(TransactionBehavior::Deferred, || {
            let is_loaded = match namespace {
                Some(namespace) => matches!(self.standing(namespace)?, Some(Standing::At(_))),
                None => self.version()?.is_some(),
            };
            is_loaded.then(|| read(self)).transpose()
        })
    }

    pub(super) fn days(&self, namespace: Option<NamespaceId>) -> Result<Vec<(LocalTime, u32)>> {
        let sql = "SELECT day, count FROM days WHERE count > 0 AND (?1 IS NULL OR namespace = ?1) ORDER BY day";
        let mut statement = self.0.prepare_cached(sql)?;
        let days = statement.query_map([namespace.map(key)], |row| {
            Ok((
                LocalTime { ms: row.get::<_, i64>(0)? * DAY_MS, offset_minutes: None },
                row.get(1)?,
            ))
        })?;
        Ok(days.collect::<rusqlite::Result<_>>()?)
    }

    pub(super) fn index(&self, namespace: NamespaceId) -> Result<PhotoIndex> {
        let Some(Standing::At(version)) = self.standing(namespace)? else {
            return Err("it is not loaded".into());
        };
        let sql = "SELECT record FROM clusters WHERE namespace = ?1
            ORDER BY (SELECT min(rank) FROM photos WHERE namespace = ?1 AND cluster = id)";
        Ok(PhotoIndex::new(
            version,
            self.records(sql, [key(namespace)])?,
            self.days(Some(namespace))?,
        ))
    }

    pub(super) fn cluster(&self, namespace: NamespaceId, id: &str) -> Result<Vec<Photo>> {
        let sql = "SELECT record FROM photos WHERE namespace = ? AND cluster = ? ORDER BY rank";
        self.records(sql, params![key(namespace), id])
    }

    pub(super) fn photos(
        &self,
        namespace: Option<NamespaceId>,
        period: Period,
        page: Vec<u8>,
        limit: usize,
    ) -> Result<Photos> {
        let [from, until] =
            [period.first_ms, period.last_ms + 1].map(|ms| Photo::first_rank(ms).to_vec());
        let sql = "SELECT record FROM photos WHERE rank >= ?1 AND rank < ?2 AND (?3 IS NULL OR namespace = ?3)
            ORDER BY rank LIMIT ?4";
        let count = i64::try_from(limit).unwrap_or(i64::MAX).saturating_add(1);
        let mut photos: Vec<Photo> =
            self.records(sql, params![from.max(page), until, namespace.map(key), count])?;
        let next_page = photos
            .get(limit)
            .map(|it| hex::encode(Photo::rank(it.taken_at.ms, &it.name, it.file_id)));
        photos.truncate(limit);
        Ok(Photos { photos, next_page })
    }
}
