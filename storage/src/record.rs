//! Typed keys: each knows the record that is stored under it.
//!
//! A key is a table's byte and then big-endian parts, so that keys sort as their parts do. Tables
//! 0 and 1 are the clock and the receipts, in both machines.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidemark_raft::{Fault, codec, kv};

pub(crate) struct Key<T>(Vec<u8>, PhantomData<T>);

impl<T> Key<T> {
    pub(crate) fn new(table: u8) -> Self {
        let mut bytes = Vec::with_capacity(48);
        bytes.push(table);
        Self(bytes, PhantomData)
    }

    pub(crate) fn under(prefix: &[u8]) -> Self {
        Self(prefix.to_vec(), PhantomData)
    }

    pub(crate) fn and(mut self, part: impl AsRef<[u8]>) -> Self {
        self.0.extend_from_slice(part.as_ref());
        self
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    pub(crate) fn delete(self, state: &mut dyn kv::Write) {
        state.delete(self.0);
    }
}

impl<T: Serialize + DeserializeOwned> Key<T> {
    pub(crate) fn get(&self, state: &dyn kv::Read) -> Result<Option<T>, Fault> {
        Ok(state.get(&self.0)?.map(|bytes| codec::decode(&bytes)).transpose()?)
    }

    /// For a record that another one points to.
    pub(crate) fn require(&self, state: &dyn kv::Read) -> Result<T, Fault> {
        let missing = || Fault::Inconsistent(format!("no record at {}", hex::encode(&self.0)));
        self.get(state)?.ok_or_else(missing)
    }

    pub(crate) fn put(self, state: &mut dyn kv::Write, record: &T) -> Result<(), Fault> {
        state.put(self.0, codec::encode(record)?);
        Ok(())
    }

    /// Takes this key as a prefix, and gives up to `limit` records from the suffix `from` on.
    pub(crate) fn scan(
        &self,
        state: &dyn kv::Scan,
        from: &[u8],
        limit: usize,
    ) -> Result<Page<T>, Fault> {
        let mut pairs = state.scan(&self.0, &[&self.0, from].concat(), limit + 1)?;
        let next = (pairs.len() > limit).then(|| pairs.pop()).flatten();
        let records = pairs.iter().map(|(_, value)| codec::decode(value));
        Ok(Page {
            records: records.collect::<Result<_, _>>()?,
            next: next.map(|(mut key, _)| key.split_off(self.0.len())),
        })
    }
}

impl<T: DeserializeOwned> Key<T> {
    /// Takes this key as a prefix, and gives each suffix from `from` on, with its record.
    pub(crate) fn each<'a>(
        self,
        state: &'a dyn kv::Scan,
        from: &[u8],
    ) -> impl Iterator<Item = Result<(Vec<u8>, T), Fault>> + use<'a, T> {
        self.each_by(256, state, from)
    }

    /// The same, reading `step` records at a time.
    pub(crate) fn each_by<'a>(
        self,
        step: usize,
        state: &'a dyn kv::Scan,
        from: &[u8],
    ) -> impl Iterator<Item = Result<(Vec<u8>, T), Fault>> + use<'a, T> {
        let prefix = self.0;
        let (mut unread, mut pairs) = (Some([&prefix, from].concat()), Vec::new().into_iter());
        std::iter::from_fn(move || {
            if pairs.len() == 0 {
                let mut stride = match state.scan(&prefix, &unread.take()?, step + 1) {
                    Ok(stride) => stride,
                    Err(fault) => return Some(Err(fault)),
                };
                unread = stride.split_off(stride.len().min(step)).pop().map(|(key, _)| key);
                pairs = stride.into_iter();
            }
            let (mut key, value) = pairs.next()?;
            key.drain(..prefix.len());
            Some(codec::decode(&value).map(|record| (key, record)).map_err(Fault::from))
        })
    }

    /// The same from the start, without the suffixes.
    pub(crate) fn records<'a>(
        self,
        state: &'a dyn kv::Scan,
    ) -> impl Iterator<Item = Result<T, Fault>> + use<'a, T> {
        self.each(state, &[]).map(|pair| Ok(pair?.1))
    }
}

/// Some of a list.
pub struct Page<T> {
    pub records: Vec<T>,
    /// Where the rest starts.
    pub next: Option<Vec<u8>>,
}

impl<T> Page<T> {
    pub(crate) fn try_map<U>(self, f: impl FnMut(T) -> Result<U, Fault>) -> Result<Page<U>, Fault> {
        let records = self.records.into_iter().map(f).collect::<Result<_, _>>()?;
        Ok(Page { records, next: self.next })
    }

    /// `next`, as the API's `nextPage`.
    pub fn token(&self) -> Option<String> {
        self.next.as_ref().map(hex::encode)
    }
}

/// Which page of a list is wanted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Paging {
    pub from: Vec<u8>,
    pub limit: usize,
}

impl Paging {
    pub fn first(limit: usize) -> Self {
        Self { from: Vec::new(), limit }
    }
}
