//! What the store really holds for a namespace, as opposed to what the index says.

use std::path::PathBuf;
use std::time::SystemTime;

use futures::{Stream, TryStreamExt, future};
use tidemark_protocol::NamespaceId;
use walkdir::WalkDir;

use super::{ContentId, Object, PackId, Store, StoreError};

#[derive(Clone, Copy, Debug)]
pub struct Listed {
    pub object: Object,
    pub size: u64,
    /// By the store's clock.
    pub written_at: SystemTime,
}

/// What is left of a write to a folder store that a crash cut short. No listing shows it.
pub struct Unfinished {
    pub pack: PackId,
    pub size: u64,
    pub path: PathBuf,
}

/// None for a name that Tidemark would not have given.
fn parse(namespace: NamespaceId, file_name: &str) -> Option<Object> {
    let number = |text| u128::from_str_radix(text, 16).ok();
    let object = match (file_name.split_once('-'), file_name.split_once('.')) {
        (Some((id, page)), _) => {
            Object::SnapshotPage(namespace, id.parse().ok()?, page.parse().ok()?)
        }
        (_, Some((id, edge))) => {
            Object::Thumbnail(namespace, ContentId(number(id)?), edge.parse().ok()?)
        }
        _ => Object::Pack(namespace, PackId(number(file_name)?)),
    };
    object.name().ends_with(&format!("/{file_name}")).then_some(object)
}

impl Store {
    /// A namespace's packs, snapshot pages and thumbnails, in no order.
    pub fn inventory(
        &self,
        namespace: NamespaceId,
    ) -> impl Stream<Item = Result<Listed, StoreError>> + use<> {
        self.place().list_below(&namespace.to_string()).err_into().try_filter_map(move |meta| {
            let object = meta.location.filename().and_then(|name| parse(namespace, name));
            let (size, written_at) = (meta.size, meta.last_modified.into());
            future::ok(object.map(|object| Listed { object, size, written_at }))
        })
    }

    /// Blocks on the disk. What cannot be read is left for another time.
    pub fn unfinished(&self, namespace: NamespaceId) -> Vec<Unfinished> {
        let folder = self.place().local_path(&format!("{namespace}/packs"));
        let files = folder.into_iter().flat_map(WalkDir::new).flatten();
        let unfinished = files.filter_map(|file| {
            let (name, _) = file.file_name().to_str()?.split_once('#')?;
            let Object::Pack(_, pack) = parse(namespace, name)? else { return None };
            Some(Unfinished { pack, size: file.metadata().ok()?.len(), path: file.into_path() })
        });
        unfinished.collect()
    }
}
