//! `tidemark admin index`.

use std::time::Duration;

use anyhow::{Result, ensure};
use tidemark_client::Client;
use tidemark_protocol::wire::{ConsumerStatus, Generation, IndexReport, Reconcile, Replay};
use tidemark_protocol::{NamespaceId, Seq};

use super::output::{Output, table};
use super::upkeep::spinner;

const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show how far each consumer has come, the indexes, and the dead letters
    Status,
    /// Fill a new index beside the live one, which answers until the new one has caught up
    Rebuild {
        /// Only start it
        #[arg(long)]
        no_wait: bool,
    },
    /// Try the dead letters again, or apply a range of a namespace's events again
    Replay {
        #[arg(long, value_name = "ID", requires_all = ["from", "to"])]
        namespace: Option<NamespaceId>,
        /// The first event's seq
        #[arg(long, requires = "namespace")]
        from: Option<u64>,
        /// The last event's seq
        #[arg(long, requires = "namespace")]
        to: Option<u64>,
    },
    /// Compare the index with the namespaces, entry by entry
    Reconcile {
        /// Only this one
        #[arg(long, value_name = "ID")]
        namespace: Option<NamespaceId>,
        /// Rewrite the entries that differ
        #[arg(long)]
        repair: bool,
    },
}

impl Command {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<()> {
        let report = match self {
            Self::Status => {
                let report = client.index_status().await?;
                return out.result(&report, status(&report));
            }
            Self::Rebuild { no_wait } => {
                let report = rebuild(client, no_wait).await?;
                return out.result(&report, status(&report));
            }
            Self::Replay { namespace: namespace_id, from, to } => {
                let replay = Replay { namespace_id, from_seq: from.map(Seq), to_seq: to.map(Seq) };
                let report = client.replay_index(replay).await?;
                out.result(&report, [format!("Replayed {} records", report.rewritten)])?;
                report
            }
            Self::Reconcile { namespace: namespace_id, repair } => {
                let report = client.reconcile_index(Reconcile { namespace_id, repair }).await?;
                out.result(&report, mismatches(&report))?;
                ensure!(
                    repair || report.mismatch_count == 0,
                    "the index differs; --repair mends it"
                );
                report
            }
        };
        ensure!(
            report.unreachable.is_empty(),
            "these nodes did not answer: {}",
            report.unreachable.join(", ")
        );
        Ok(())
    }
}

async fn rebuild(client: &Client, no_wait: bool) -> Result<IndexReport> {
    let (mut report, spinner) = (client.rebuild_index().await?, spinner("Rebuilding"));
    while report.rebuilding && !no_wait {
        tokio::time::sleep(POLL).await;
        report = client.index_status().await?;
        let filled = report.generations.iter().filter(|it| !it.live).map(|it| it.counts.documents);
        let error = report.consumers.iter().find_map(|it| it.error.as_ref());
        spinner.set_message(match error {
            Some(error) => format!("Retrying: {}", super::output::escaped(error)),
            None => format!("Rebuilding: {} documents", filled.sum::<u64>()),
        });
    }
    spinner.finish_and_clear();
    Ok(report)
}

fn status(report: &IndexReport) -> Vec<String> {
    let consumer = |it: &ConsumerStatus| {
        let (lag, error) =
            (format!("{} events, {} s", it.lag_events, it.lag_seconds), it.error.clone());
        let loaded = format!("{} of {}", it.namespaces.saturating_sub(it.loading), it.namespaces);
        [it.node.clone(), it.consumer.clone(), loaded, lag, error.unwrap_or_default()]
    };
    let generation = |Generation { node, name, live, counts }: &Generation| {
        let [documents, tombstones, dead] =
            [counts.documents, counts.tombstones, counts.dead_letters].map(|it| it.to_string());
        [
            node.clone(),
            name.clone(),
            if *live { "yes" } else { "no" }.into(),
            documents,
            tombstones,
            dead,
        ]
    };
    let rebuilding = if report.rebuilding { ", rebuilding" } else { "" };
    let mut lines = vec![format!("Search: {}{rebuilding}", report.engine), String::new()];
    let heading = ["NODE", "CONSUMER", "NAMESPACES LOADED", "LAG", "ERROR"];
    lines.extend(table(heading, report.consumers.iter().map(consumer)));
    lines.push(String::new());
    let heading = ["NODE", "INDEX", "LIVE", "DOCUMENTS", "TOMBSTONES", "DEAD LETTERS"];
    lines.extend(table(heading, report.generations.iter().map(generation)));
    let letters = report.dead_letters.iter();
    lines.extend(
        letters.map(|it| format!("Dead letter on node {}: {}: {}", it.node, it.file_id, it.error)),
    );
    lines.extend(report.unreachable.iter().map(|node| format!("Node {node} did not answer")));
    lines
}

fn mismatches(report: &IndexReport) -> impl Iterator<Item = String> {
    let IndexReport { compared, mismatch_count, rewritten, .. } = report;
    let listed = report.mismatches.iter();
    let total =
        format!("Compared {compared} entries: {mismatch_count} differ, {rewritten} repaired");
    listed
        .map(|it| format!("{:?} on node {}: {}", it.difference, it.node, it.file_id))
        .chain([total])
}
