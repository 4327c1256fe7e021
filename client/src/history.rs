//! The trash, rewinds, copies, and the cursors that devices report.

use std::time::Duration;

use tidemark_protocol::wire::{
    Copied, CopyEntry, Device, DeviceReport, Devices, OnConflict, Rewind, Rewound, Trash, Trashed,
};
use tidemark_protocol::{EntryId, NamespaceId};

use crate::request::{Request, escape};
use crate::{Client, Result};

/// The server is silent while it works through a plan.
const PLAN_WAIT: Duration = Duration::from_secs(60 * 60);

impl Client {
    /// What has been deleted, the latest first; or what `folder`, which is in the trash, holds.
    pub async fn trash(
        &self,
        namespace: NamespaceId,
        folder: Option<EntryId>,
    ) -> Result<Vec<Trashed>> {
        let inside = folder.map(|folder| format!("?folderId={folder}")).unwrap_or_default();
        let route = format!("/v1/namespaces/{namespace}/trash{inside}");
        self.all_pages(&route, |page: Trash| (page.entries, page.next_page)).await
    }

    /// Not repeated once its outcome is unknown, since a second answer would have the wrong
    /// `undo_seq`. Calling it again finishes it.
    pub async fn rewind(&self, namespace: NamespaceId, rewind: &Rewind) -> Result<Rewound> {
        let request = Request::post(format!("/v1/namespaces/{namespace}/rewind"));
        let request = request.json(rewind).waiting(PLAN_WAIT);
        self.call(if rewind.preview { request } else { request.unrepeatable() }).await
    }

    /// Repeated after an unknown outcome only with [`OnConflict::Replace`].
    pub async fn copy(&self, namespace: NamespaceId, copy: &CopyEntry) -> Result<Copied> {
        let request = Request::post(format!("/v1/namespaces/{namespace}/copy"));
        let request = request.json(copy).waiting(PLAN_WAIT);
        let replaces = copy.on_conflict == Some(OnConflict::Replace);
        self.call(if replaces { request } else { request.unrepeatable() }).await
    }

    pub async fn report_cursor(&self, report: &DeviceReport) -> Result<()> {
        self.call_for_effect(Request::post(devices_route(report.cursor.namespace)).json(report))
            .await
    }

    pub async fn devices(&self, namespace: NamespaceId) -> Result<Vec<Device>> {
        self.all_pages(&devices_route(namespace), |page: Devices| (page.devices, page.next_page))
            .await
    }

    /// Not repeated once its outcome is unknown, since success would then read as `not_found`.
    pub async fn forget_device(&self, namespace: NamespaceId, device_id: &str) -> Result<()> {
        let route = format!("{}/{}", devices_route(namespace), escape(device_id));
        self.call_for_effect(Request::delete(route).unrepeatable()).await
    }
}

fn devices_route(namespace: NamespaceId) -> String {
    format!("/v1/namespaces/{namespace}/devices")
}
