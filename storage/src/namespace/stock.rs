//! Which packs a namespace lists, and what lies in them, for whoever copies them. These calls block.

use tidemark_protocol::{Hash, NamespaceId};
use tidemark_raft::{Fault, kv};

use super::Location;
use super::keys::{Keys, hash_in};
use crate::content::PackId;

const STRIDE: usize = 4096;

/// The next few in order; none once there are no more.
pub(crate) fn packs(
    state: &dyn kv::Scan,
    namespace: NamespaceId,
    after: Option<PackId>,
) -> Result<Vec<PackId>, Fault> {
    let prefix = Keys(namespace).packs().into_bytes();
    let from = after.map(|pack| Keys(namespace).pack(pack).and([0]).into_bytes());
    let pairs = state.scan(&prefix, &from.unwrap_or_default(), STRIDE)?;
    Ok(pairs.iter().filter_map(|(key, _)| Some(pack_at(key)?.1)).collect())
}

pub(crate) fn lists(
    state: &dyn kv::Read,
    namespace: NamespaceId,
    pack: PackId,
) -> Result<bool, Fault> {
    Ok(Keys(namespace).pack(pack).get(state)?.is_some())
}

/// The pack whose record a shard keeps under this key, if it is such a key.
pub(crate) fn pack_at(key: &[u8]) -> Option<(NamespaceId, PackId)> {
    let namespace = NamespaceId::from_bytes(*key.get(1..)?.first_chunk()?);
    let pack = PackId(u128::from_be_bytes(*key.last_chunk()?));
    (Keys(namespace).pack(pack).into_bytes() == key).then_some((namespace, pack))
}

/// Visits the whole chunk index.
pub(crate) fn chunks(
    state: &dyn kv::Scan,
    namespace: NamespaceId,
    mut visit: impl FnMut(Hash, Location),
) -> Result<(), Fault> {
    Keys(namespace).chunks().each(state, &[]).try_for_each(|pair| {
        let (suffix, indexed) = pair?;
        visit(hash_in(&suffix)?, indexed.location);
        Ok(())
    })
}
