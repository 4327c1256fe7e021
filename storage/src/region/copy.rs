//! A whole copy, for a standby that cannot follow. The home reads one view in pages. The standby
//! stages how each differs from what it has, and changes nothing until it has them all: the home may
//! be lost meanwhile, and the old state is then the best there is.

use std::collections::VecDeque;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tidemark_raft::{Fault, codec, kv};

use super::shipment::WEIGHT;
use super::{Mark, Subject, Write};
use crate::control;
use crate::error::Result;
use crate::namespace::{Manifest, mirror};

const STRIDE: usize = 256;

/// A patch ends once it has this many writes, or a page's worth more.
const PATCH_WRITES: usize = 10_000;

/// All that a subject has between two keys.
#[derive(Clone, Serialize, Deserialize)]
pub struct Page {
    from: Bytes,
    /// None on the last page.
    pub until: Option<Bytes>,
    pub pairs: VecDeque<(Bytes, Bytes)>,
}

impl Subject {
    /// The evolved and noted pairs, in order.
    fn pairs<'a>(
        self,
        state: &'a dyn kv::Scan,
        from: &[u8],
    ) -> impl Iterator<Item = Result<kv::Pair, Fault>> + use<'a> {
        let (prefix, is_copied): (_, fn(&[u8]) -> bool) = match self {
            Self::Accounts => (Vec::new(), control::mirror::is_copied),
            Self::Namespace(id) => (mirror::prefix(id), mirror::is_copied),
        };
        let mut unread = Some(from.to_vec());
        let strides = std::iter::from_fn(move || {
            let mut pairs = match state.scan(&prefix, &unread.take()?, STRIDE) {
                Ok(pairs) => pairs,
                Err(fault) => return Some(vec![Err(fault)]),
            };
            unread = match pairs.last().filter(|_| pairs.len() == STRIDE) {
                Some((last, _)) if is_copied(last) => Some([last, &[0][..]].concat()),
                // The byte after the prefix names a table, and the rest of this one is local too.
                Some((last, _)) => Some([&prefix, &[last[prefix.len()] + 1][..]].concat()),
                None => None,
            };
            pairs.retain(|(key, _)| is_copied(key));
            Some(pairs.into_iter().map(Ok).collect())
        });
        strides.flatten()
    }

    /// The first is from the empty key.
    pub fn page(self, state: &dyn kv::Scan, from: Bytes) -> Result<Page> {
        let (mut pairs, mut weight) = (VecDeque::new(), 0);
        for pair in self.pairs(state, &from) {
            let (key, value) = pair?;
            if weight >= WEIGHT {
                return Ok(Page { from, until: Some(key.into()), pairs });
            }
            let content = self.manifest_in(&key, &value)?.as_ref().map_or(0, Manifest::weight);
            weight += key.len() + value.len() + content;
            pairs.push_back((key.into(), value.into()));
        }
        Ok(Page { from, until: None, pairs })
    }

    /// What goes with the pages: the rest of the subject's head.
    pub fn image(self, state: &dyn kv::Read) -> Result<(Bytes, Mark)> {
        let head = match self {
            Self::Accounts => Vec::new(),
            Self::Namespace(id) => codec::encode(&mirror::head(state, id)?)?,
        };
        Ok((head.into(), self.standing(state)?.position.notes))
    }

    /// Writes that make this state agree with the start of a page, and the rest of that page.
    pub fn patch(self, state: &dyn kv::Scan, mut page: Page) -> Result<(Vec<Write>, Option<Page>)> {
        let (mut writes, put) = (Vec::new(), |(key, value)| Write::Put(key, value));
        for own in self.pairs(state, &page.from) {
            let (key, value) = own?;
            if page.until.as_ref().is_some_and(|until| key[..] >= until[..]) {
                break;
            }
            while let Some(new) = page.pairs.pop_front_if(|(theirs, _)| theirs[..] < key[..]) {
                writes.push(put(new));
            }
            if writes.len() >= PATCH_WRITES {
                return Ok((writes, Some(Page { from: key.into(), ..page })));
            }
            match page.pairs.pop_front_if(|(theirs, _)| *theirs == key) {
                Some((_, theirs)) if theirs == value => {}
                Some(changed) => writes.push(put(changed)),
                None => writes.push(Write::Delete(key.into())),
            }
        }
        writes.extend(page.pairs.into_iter().map(put));
        Ok((writes, None))
    }

    /// The content that the standby must hold before it stages a patch.
    pub fn manifests(self, patch: &[Write]) -> Result<Vec<Manifest>> {
        let named = patch.iter().map(|write| match write {
            Write::Put(key, value) => self.manifest_in(key, value),
            _ => Ok(None),
        });
        named.filter_map(Result::transpose).collect()
    }

    fn manifest_in(self, key: &[u8], value: &[u8]) -> Result<Option<Manifest>> {
        match self {
            Self::Accounts => Ok(None),
            Self::Namespace(_) => mirror::manifest_in(key, value),
        }
    }
}
