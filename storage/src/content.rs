//! Content in the object store. The bucket alone reveals no content and no names.
//!
//! ```text
//! CLUSTER/marker                        shows that this is the cluster's store
//! CLUSTER/NAMESPACE/packs/XX/PACK       a format byte, then sealed chunks end to end
//! CLUSTER/NAMESPACE/snapshots/ID-PAGE   one sealed page
//! CLUSTER/NAMESPACE/thumbnails/XX/CONTENT.EDGE   one sealed JPEG, or nothing if none can be made
//! ```
//!
//! Objects are immutable, and no name but a thumbnail's is used twice. A chunk is compressed where that pays and then
//! sealed alone, so it can be read, checked or copied to another pack without its neighbours.

mod fetch;
mod inventory;
mod packer;
mod place;
mod relocate;
mod seal;
mod store;
mod witness;

pub use fetch::{Damage, fetch, fetch_sealed};
pub use inventory::{Listed, Unfinished};
pub use packer::{Batch, PackId, Packer};
pub use place::{ClusterId, StoreOptions};
pub(crate) use place::{MARKER, Place};
pub use relocate::{Move, MoveProgress};
pub use seal::{ContentId, ContentSalt, Key, Purpose, SealError, WrappedKey};
pub use store::{Object, Store, StoreError};
pub use witness::{Claimant, Verdict, Witness};
