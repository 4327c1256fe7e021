//! `tidemark region`.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use tidemark_client::{Client, Config};
use tidemark_protocol::wire::{
    Handover, InviteRegion, Lag, Promote, Promotion, RegionStatus, Remote, Unpair,
};

use super::connection;
use super::output::{Output, local_time, note, size};
use super::remote::NamespaceArg;
use crate::aws;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Check a witness, and print a ticket for a second region: `tidemark serve --pair TICKET`
    ///
    /// The AWS_ variables of this command go to both regions, which keep them for the witness.
    Invite {
        /// s3://bucket/prefix in a third place, where a promotion is decided
        #[arg(long, value_name = "URL")]
        witness: String,
        /// What to call this region
        #[arg(long, default_value = "first")]
        name: String,
        /// What to call the new one
        #[arg(long, value_name = "NAME", default_value = "second")]
        other_name: String,
        /// How long a region answers with no word from the other or the witness; a promotion waits
        /// a quarter longer
        #[arg(long, value_name = "DURATION", default_value = "8s", value_parser = humantime::parse_duration)]
        lease: Duration,
        /// How long the ticket lasts, up to 30d
        #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = humantime::parse_duration)]
        expires_in: Duration,
    },
    /// Show what this region is home to, and how much each region lacks
    Status,
    /// Make the other region the home of everything, or of some namespaces; nothing is lost
    Handover {
        /// Only this namespace: anybody's by its id, or one of yours by its name
        #[arg(long, value_name = "NAME_OR_ID")]
        namespace: Option<String>,
        /// Only the namespaces that this account owns
        #[arg(long, value_name = "NAME", conflicts_with = "namespace")]
        account: Option<String>,
        /// The region that is to be the home [default: the one that is not asked]
        #[arg(long, value_name = "REGION")]
        to: Option<String>,
    },
    /// After the loss of the other region: fence it, and make this one the home of everything
    ///
    /// What it had not shipped is missing until it returns. If it is well, use `handover` instead.
    Promote {
        /// This region's name, to be sure that the right one is asked
        name: Option<String>,
    },
    /// Fence the other region for good, so that this one goes on alone or can pair anew
    Unpair {
        /// Do without the witness. Safe only if the other region will never run again
        #[arg(long)]
        force: bool,
    },
}

impl Command {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let client = connection::client()?;
        match self {
            Self::Invite { witness, name, other_name, lease, expires_in } => {
                let is_folder = witness.trim().starts_with("file:");
                let aws = if is_folder { Default::default() } else { aws::variables() };
                let (lease_seconds, expires_in) = (lease.as_secs(), expires_in.as_secs());
                invite(
                    &client,
                    InviteRegion { witness, aws, name, other_name, lease_seconds, expires_in },
                    out,
                )
                .await
            }
            Self::Status => {
                let status = client.region_status().await?;
                out.result(&status, render(&status))
            }
            Self::Handover { namespace, account, to } => {
                if to.is_none() {
                    check_one_region(&client, "--to").await?;
                }
                let namespace_id = match namespace.as_ref().map(|text| text.trim().parse()) {
                    Some(Err(_)) => {
                        Some(NamespaceArg { namespace }.resolve(&client).await?.namespace_id)
                    }
                    parsed => parsed.and_then(Result::ok),
                };
                hand_over(&client, Handover { namespace_id, account, to, page: None }, out).await
            }
            Self::Promote { name } => {
                check_one_region(&client, "the URLs of one").await?;
                if !out.is_json() {
                    note("Fencing the other region, which takes a little longer than its lease.");
                }
                let promotion = client.promote(&Promote { name }).await?;
                out.result(&promotion, explain(&promotion))
            }
            Self::Unpair { force } => {
                check_one_region(&client, "the URLs of one").await?;
                client.unpair(&Unpair { force }).await?;
                let line = "This region is alone. Shut the other down: it is out of date for good.";
                out.result(&serde_json::json!({ "paired": false }), [line])
            }
        }
    }
}

/// A client takes whichever of its URLs answers, and that must not decide where the home goes.
async fn check_one_region(client: &Client, remedy: &str) -> Result<()> {
    let config = client.config();
    let name_at = async |url| {
        let alone =
            Config { urls: vec![url], patience: Duration::ZERO, memory: None, ..config.clone() };
        Some(Client::new(alone).ok()?.region_status().await.ok()?.name)
    };
    let urls = config.urls.iter().filter(|_| config.urls.len() > 1).cloned();
    let names = BTreeSet::from_iter(join_all(urls.map(name_at)).await.into_iter().flatten());
    ensure!(names.len() < 2, "the server URLs are of both regions; give {remedy}");
    Ok(())
}

async fn invite(client: &Client, invite: InviteRegion, out: Output) -> Result<()> {
    let invitation = client.invite_region(&invite).await?;
    if !out.is_json() {
        note(format_args!(
            "The witness is sound. Within {}, in the second region, on a machine that can reach {}, \
            run with an empty data folder and a store of its own: tidemark serve --pair TICKET",
            humantime::format_duration(Duration::from_secs(invite.expires_in)),
            invitation.address,
        ));
    }
    out.result(&invitation, [&invitation.ticket])
}

async fn hand_over(client: &Client, mut request: Handover, out: Output) -> Result<()> {
    let mut total = client.hand_over(&request).await?;
    while let Some(page) = total.next_page.take() {
        request.page = Some(page);
        let more = client.hand_over(&request).await?;
        (total.namespaces, total.next_page) = (total.namespaces + more.namespaces, more.next_page);
    }
    let what = match (request.namespace_id, &request.account) {
        (Some(id), _) => id.to_string(),
        (_, Some(account)) => format!("all that {account} owns"),
        _ => "everything".into(),
    };
    let moved = count(total.namespaces);
    let line = format!("The region {} is the home of {what}; {moved} moved.", total.to);
    out.result(&total, [line])
}

fn count(namespaces: u64) -> String {
    format!("{namespaces} namespace{}", if namespaces == 1 { "" } else { "s" })
}

fn lag(lag: Lag) -> String {
    match lag.namespaces {
        0 if lag.seconds == 0.0 => "nothing".into(),
        0 => format!("whatever came in the last {:.1} s", lag.seconds),
        behind => format!("{:.1} s, {} in {}", lag.seconds, size(lag.bytes), count(behind)),
    }
}

fn render(status: &RegionStatus) -> Vec<String> {
    let (Some(peer), Some(witness)) = (&status.peer, &status.witness) else {
        return vec![
            "This cluster has no second region; see `tidemark region invite --help`.".into(),
        ];
    };
    let remote = |Remote { url, reachable, .. }: &Remote| {
        let state = if *reachable { "reachable" } else { "UNREACHABLE" };
        url.as_ref().map_or_else(|| state.to_owned(), |url| format!("{url}, {state}"))
    };
    let (name, other) = (&status.name, peer.name.as_deref().unwrap_or_default());
    let state = match status {
        RegionStatus { promoting: true, .. } => "being promoted",
        RegionStatus { answering: true, .. } => "holds its lease",
        _ => "HAS NO LEASE, so it answers for nothing",
    };
    let accounts = |is_here: bool| if is_here { " and the accounts" } else { "" };
    let (home, standby) = (count(status.home_namespaces), count(status.standby_namespaces));
    let lines = [
        format!("Region       {name}, epoch {}, {state}", status.epoch),
        format!("Home to      {home}{}", accounts(status.home_to_accounts)),
        format!("Standby for  {standby}{}", accounts(!status.home_to_accounts)),
        format!("Other region {other}, {}", remote(peer)),
        format!("Witness      {}", remote(witness)),
        format!("{other} lacks: {}", lag(status.outbound)),
        format!("{name} lacks: {}", lag(status.inbound)),
    ];
    lines.into_iter().chain(status.errors.iter().map(|error| format!("Problem: {error}"))).collect()
}

fn explain(promotion: &Promotion) -> Vec<String> {
    let Promotion { name, epoch, promoted, whole_until, missing } = promotion;
    if !promoted {
        return vec![format!(
            "The region {name} is the home of everything already, at epoch {epoch}."
        )];
    }
    let loss = match whole_until {
        Some(time) => format!(
            "What the other region acknowledged after {} ({:.1} s before this began) may be missing. \
            At its last report it had {} in {} left to ship.",
            local_time(*time),
            missing.seconds,
            size(missing.bytes),
            count(missing.namespaces),
        ),
        None => "The other region never reported how far this one was, so anything may be missing."
            .into(),
    };
    vec![
        format!("The region {name} is the home of everything, at epoch {epoch}."),
        loss,
        "That comes back when the other region does, and devices upload what they hold.".into(),
    ]
}
