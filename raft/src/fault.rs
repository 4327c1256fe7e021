use crate::codec;

/// State could not be read or written.
///
/// A fault in apply stops the node. Carrying on would let this replica drift from the others.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the database failed: {0}")]
    Database(#[from] rocksdb::Error),
    #[error(transparent)]
    Codec(#[from] codec::Error),
    #[error("stored state is inconsistent: {0}")]
    Inconsistent(String),
}
