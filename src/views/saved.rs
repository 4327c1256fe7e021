//! Checkpoints that a consumer keeps in the shard's log, where a new leader finds them.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tidemark_protocol::{Cursor, Time};
use tidemark_storage::control::Namespace;
use tidemark_storage::namespace::{Action, Consumer};

use crate::service::{Result, Service, query};

/// None also if it is of another shape, as after an upgrade.
pub(crate) async fn read<T: DeserializeOwned>(
    service: &Service,
    namespace: &Namespace,
    name: &str,
) -> Result<Option<T>> {
    let saved = query::OwnConsumer { name: name.into() };
    let state = service.groups.ask(namespace.shard, namespace.id, saved).await?;
    Ok(state.and_then(|state| serde_json::from_str(&state).ok()))
}

/// The consumer needs no event up to `cursor`.
pub(crate) async fn write(
    service: &Arc<Service>,
    name: &str,
    cursor: Cursor,
    state: &impl Serialize,
) -> Result<()> {
    let state = serde_json::to_string(state).expect("it serialises");
    let consumer =
        Consumer { owner: None, name: name.into(), cursor, state, saved_at: Time::default() };
    service.scope(cursor.namespace).await?.propose(Action::SaveConsumer(consumer)).await.map(drop)
}
