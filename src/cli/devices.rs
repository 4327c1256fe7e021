//! `tidemark devices`.

use anyhow::Result;
use serde_json::json;
use tidemark_protocol::wire::{Device, Devices};

use super::output::{Output, local_time, table};
use super::remote::NamespaceArg;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Forget one of your devices that is gone, so that no changes are kept for it
    #[arg(long, value_name = "DEVICE_ID")]
    forget: Option<String>,
    #[command(flatten)]
    namespace: NamespaceArg,
}

impl Args {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let remote = self.namespace.open().await?;
        if let Some(id) = self.forget.as_deref().map(str::trim) {
            remote.client.forget_device(remote.namespace, id).await?;
            return out.result(&json!({ "deviceId": id }), [format!("Forgot {id}")]);
        }
        let devices = remote.client.devices(remote.namespace).await?;
        let row = |it: &Device| {
            let reported = local_time(it.reported_at);
            [it.device_id.clone(), reported, it.behind.to_string(), it.device.clone()]
        };
        let lines = table(["ID", "REPORTED", "BEHIND", "DEVICE"], devices.iter().map(row));
        out.result(&Devices { devices, next_page: None }, lines)
    }
}
