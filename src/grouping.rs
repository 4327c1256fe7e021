//! Work on many entries is done a namespace at a time.

use std::collections::BTreeMap;

use tidemark_protocol::NamespaceId;

pub(crate) fn by_namespace<T>(
    items: impl IntoIterator<Item = (NamespaceId, T)>,
) -> BTreeMap<NamespaceId, Vec<T>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    items.into_iter().for_each(|(namespace, item)| groups.entry(namespace).or_default().push(item));
    groups
}
