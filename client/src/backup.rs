//! The routes for backups and the master key. They need an admin's token.

use tidemark_protocol::Code;
use tidemark_protocol::wire::{BackupReport, KeyRotation, TakeBackup};

use crate::request::{Request, escape};
use crate::{Client, Result};

impl Client {
    /// Starts a backup, or says how far it is. Call it until it is done. A node that has not heard
    /// of it, as after a restart, goes on from what is at the place.
    pub async fn take_backup(&self, request: &TakeBackup) -> Result<BackupReport> {
        let route = format!("/v1/admin/backups/{}", escape(&request.idempotency_key));
        match self.call(Request::get(route)).await {
            Err(error) if error.code() == Some(Code::NotFound) => {
                self.call(Request::post("/v1/admin/backups").json(request)).await
            }
            report => report,
        }
    }

    pub async fn rotate_master_key(&self) -> Result<KeyRotation> {
        self.call(Request::post("/v1/admin/key/rotate")).await
    }
}
