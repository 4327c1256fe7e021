//! Dead properties: XML that clients keep on an entry, and the server does not read. They stay with
//! its id through moves, versions and the trash, and go when it is purged.

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, EntryId, limits};
use tidemark_raft::{Fault, kv};

use crate::error::{Result, refuse};
use crate::namespace::keys::Keys;
use crate::namespace::transaction::Transaction;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PropertyName {
    /// Of XML.
    pub space: String,
    pub local: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Property {
    pub name: PropertyName,
    /// The whole element, which declares each XML namespace that it uses.
    pub xml: String,
}

pub(in crate::namespace) fn bytes(properties: &[Property]) -> usize {
    properties.iter().map(|property| property.xml.len()).sum()
}

pub(in crate::namespace) fn of(state: &dyn kv::Read, id: EntryId) -> Result<Vec<Property>, Fault> {
    Ok(Keys(id.namespace).properties(id).get(state)?.unwrap_or_default())
}

/// Replaces all of an entry's.
pub(in crate::namespace) fn set(
    state: &mut dyn kv::Write,
    id: EntryId,
    new: Vec<Property>,
) -> Result<()> {
    let keys = Keys(id.namespace);
    let (before, after) = (bytes(&of(state, id)?), bytes(&new));
    if before == 0 && after == 0 {
        return Ok(());
    }
    let total = keys.property_bytes().get(state)?.unwrap_or(0) + after as u64 - before as u64;
    if after > limits::ENTRY_PROPERTY_BYTES || total > limits::PROPERTY_BYTES {
        let detail = format!(
            "an entry has at most {} bytes of properties, and a namespace {}",
            limits::ENTRY_PROPERTY_BYTES,
            limits::PROPERTY_BYTES
        );
        return refuse(Code::TooLarge, detail);
    }
    match after {
        0 => keys.properties(id).delete(state),
        _ => keys.properties(id).put(state, &new)?,
    }
    match total {
        0 => keys.property_bytes().delete(state),
        _ => keys.property_bytes().put(state, &total)?,
    }
    Ok(())
}

pub(in crate::namespace) fn copy(
    transaction: &mut Transaction,
    from: EntryId,
    to: EntryId,
) -> Result<()> {
    let properties = of(transaction.state(), from)?;
    set(transaction.state(), to, properties)
}

pub(super) fn change(
    state: &mut dyn kv::Write,
    id: EntryId,
    changes: Vec<(PropertyName, Option<String>)>,
) -> Result<()> {
    let mut properties = of(state, id)?;
    for (name, xml) in changes {
        properties.retain(|property| property.name != name);
        properties.extend(xml.map(|xml| Property { name, xml }));
    }
    set(state, id, properties)
}
