//! `tidemark usage` and `admin user quota`.

use anyhow::{Result, anyhow};
use bytesize::ByteSize;
use tidemark_client::Client;

use super::output::{Output, size};
use super::remote::NamespaceArg;

#[derive(clap::Args)]
pub(super) struct Usage {
    #[command(flatten)]
    namespace: NamespaceArg,
}

impl Usage {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let remote = self.namespace.open().await?;
        let usage = remote.client.usage(remote.namespace).await?;
        let quota = match usage.quota.zip(usage.available) {
            Some((quota, available)) => format!("{}, with {} left", size(quota), size(available)),
            None => "none".to_owned(),
        };
        let lines = [
            format!(
                "Size:         {} in {} files and folders",
                size(usage.size),
                usage.entry_count
            ),
            format!("Quota:        {quota}"),
            format!("Deduplicated: {}, history included", size(usage.unique_bytes)),
            format!("Stored:       {}, compressed and sealed", size(usage.stored_bytes)),
            format!("Uncommitted:  {}", size(usage.uncommitted_bytes)),
        ];
        out.result(&usage, lines)
    }
}

#[derive(clap::Args)]
pub(super) struct Quota {
    name: String,
    /// Such as 50GiB, or `none` to lift it
    #[arg(value_parser = limit)]
    size: Option<Limit>,
}

#[derive(Clone, Copy)]
struct Limit(Option<u64>);

fn limit(text: &str) -> Result<Limit> {
    match text.trim() {
        none if none.eq_ignore_ascii_case("none") => Ok(Limit(None)),
        size => size
            .parse()
            .map(|ByteSize(bytes)| Limit(Some(bytes)))
            .map_err(|_: String| anyhow!("expected a size such as 50GiB, or none")),
    }
}

impl Quota {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<()> {
        let quota = match self.size {
            Some(Limit(bytes)) => client.set_quota(&self.name, bytes).await?,
            None => client.quota(&self.name).await?,
        };
        let limit =
            quota.quota.map_or(", and has no quota".into(), |it| format!(" of {}", size(it)));
        out.result(&quota, [format!("{} uses {}{limit}", self.name, size(quota.used))])
    }
}
