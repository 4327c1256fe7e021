//! `tidemark admin audit`.

use anyhow::Result;
use tidemark_client::Client;
use tidemark_protocol::wire::{AuditEvent, AuditKind, AuditLog};

use super::output::{Output, local_time, table};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only one of signIn, refused, account, sharing, admin and adminRead
    #[arg(long, value_parser = kind)]
    kind: Option<AuditKind>,
    /// How many of the newest events to show
    #[arg(long, value_name = "COUNT", default_value_t = 100)]
    limit: usize,
}

fn kind(text: &str) -> Result<AuditKind, String> {
    let is_it = |kind: &AuditKind| kind.as_str().eq_ignore_ascii_case(&text.replace('-', ""));
    let names = AuditKind::ALL.map(AuditKind::as_str).join(", ");
    AuditKind::ALL.into_iter().find(is_it).ok_or(format!("expected one of {names}"))
}

impl Args {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<()> {
        let events = client.audit(self.kind, self.limit).await?;
        let or_dash = |text: Option<String>| text.unwrap_or("-".into());
        let row = |it: &AuditEvent| {
            [
                local_time(it.time),
                it.kind.as_str().into(),
                or_dash(it.account.clone()),
                or_dash(it.address.clone()),
                or_dash(it.status.map(|status| status.to_string())),
                it.count.to_string(),
                format!("{} {}", it.action, it.detail),
            ]
        };
        let heading = ["TIME", "KIND", "ACCOUNT", "ADDRESS", "STATUS", "COUNT", "WHAT"];
        let lines = table(heading, events.iter().map(row));
        out.result(&AuditLog { events, next_page: None }, lines)
    }
}
