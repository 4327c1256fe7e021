//! Objects that are sealed whole under a namespace's key, and can be made again if they are lost.

use bytes::Bytes;
use tidemark_storage::content::{ContentSalt, Object, Purpose, StoreError};

use super::{Result, Scope, blocking_if, store_problem};

/// Not worth another thread.
const LIGHT_BYTES: usize = 64 << 10;

impl Scope {
    pub(crate) fn content_salt(&self) -> ContentSalt {
        self.space.key.content_salt()
    }

    /// None if it is missing or damaged.
    pub(crate) async fn read_sealed(
        &self,
        object: Object,
        purpose: Purpose,
    ) -> Result<Option<Bytes>> {
        let (sealed, space) = match self.store().get(object).await {
            Err(StoreError::Lost(_)) => return Ok(None),
            sealed => (sealed.map_err(store_problem)?, self.space.clone()),
        };
        Ok(blocking_if(sealed.len() > LIGHT_BYTES, move || {
            space.key.open(purpose, sealed.into()).ok()
        })
        .await)
    }

    pub(crate) async fn write_sealed(
        &self,
        object: Object,
        purpose: Purpose,
        plain: Bytes,
    ) -> Result<()> {
        self.service.groups.check_space()?;
        let space = self.space.clone();
        let sealed = blocking_if(plain.len() > LIGHT_BYTES, move || {
            let mut sealed = Vec::new();
            space.key.seal(purpose, &plain, &mut sealed);
            sealed
        });
        self.store().put(object, vec![sealed.await.into()]).await.map_err(store_problem)
    }
}
