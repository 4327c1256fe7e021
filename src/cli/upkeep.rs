//! `tidemark admin gc` and `admin verify`.

use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use tidemark_client::Client;
use tidemark_protocol::wire::{Findings, GcReport, GcReports, VerifyCounts};

use super::output::{Output, local_time, size, table};

const SPIN: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(super) struct Gc {
    /// Only say what a pass would do now
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// List the earlier passes, and run none
    #[arg(long, conflicts_with = "dry_run")]
    log: bool,
}

impl Gc {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<()> {
        if self.log {
            let passes = client.gc_reports().await?;
            let heading = ["STARTED", "BY", "EXPIRED", "MARKED", "DELETED", "FREED", "ERRORS"];
            let lines = table(heading, passes.iter().map(log_row));
            return out.result(&GcReports { passes, next_page: None }, lines);
        }
        let spinner = spinner("Collecting");
        let report = if self.dry_run { client.gc_dry_run().await } else { client.gc().await };
        spinner.finish_and_clear();
        let report = report?;
        out.result(&report, describe(&report))
    }
}

pub(super) fn spinner(message: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(message);
    spinner.enable_steady_tick(SPIN);
    spinner
}

fn log_row(GcReport { started_at, scheduled, counts, errors, .. }: &GcReport) -> [String; 7] {
    [
        local_time(*started_at),
        if *scheduled { "schedule" } else { "admin" }.to_owned(),
        (counts.versions_expired + counts.entries_expired).to_string(),
        counts.chunks_marked.to_string(),
        counts.chunks_deleted.to_string(),
        size(counts.bytes_deleted.saturating_sub(counts.bytes_rewritten)),
        errors.join("; "),
    ]
}

fn describe(report: &GcReport) -> Vec<String> {
    let it = report.counts;
    let mut lines =
        Vec::from_iter(report.dry_run.then(|| "A dry run; nothing was changed.".into()));
    lines.extend([
        format!("Events trimmed:          {}", it.events_trimmed),
        format!("Versions expired:        {}", it.versions_expired),
        format!("Deleted entries expired: {}", it.entries_expired),
        format!("Upload sessions expired: {}", it.upload_sessions_expired),
        format!("Snapshots dropped:       {}", it.snapshots_dropped),
        format!("Chunks marked:           {}", it.chunks_marked),
        format!("Chunks still in grace:   {}", it.chunks_waiting),
        format!(
            "Chunks deleted:          {} ({})",
            it.chunks_deleted,
            size(it.chunk_bytes_deleted)
        ),
        format!("Packs rewritten:         {} ({})", it.packs_rewritten, size(it.bytes_rewritten)),
        format!("Objects deleted:         {} ({})", it.objects_deleted, size(it.bytes_deleted)),
    ]);
    if report.postponed {
        lines.push("The server's clock jumped, so expiry waits out the grace period.".to_owned());
    }
    lines
}

pub(super) async fn verify(client: &Client, out: Output) -> Result<()> {
    let spinner = spinner("Verifying");
    let report = client.verify(|so_far| spinner.set_message(totals(so_far.counts))).await;
    spinner.finish_and_clear();
    let report = report?;
    out.result(&report, report.findings.iter().flat_map(findings).chain([totals(report.counts)]))?;
    ensure!(
        report.counts.damaged_versions == 0,
        "{} of the versions cannot be read whole. A syncing device that holds the bytes heals them \
        by itself, as does any upload of the same content; otherwise take them from a backup",
        report.counts.damaged_versions
    );
    ensure!(
        report.findings.is_empty(),
        "some records disagree with each other; keep the data folder and restore from a backup"
    );
    Ok(())
}

fn totals(VerifyCounts { namespaces, versions, events, bytes, .. }: VerifyCounts) -> String {
    let bytes = size(bytes);
    format!("Checked {versions} versions ({bytes}) and {events} events in {namespaces} namespaces")
}

fn findings(findings: &Findings) -> Vec<String> {
    let place = format!("{}'s {}", findings.owner, findings.name);
    let damaged = findings.damaged.iter().map(|version| {
        let which = if version.current { "current" } else { "earlier or deleted" };
        format!(
            "Damaged in {place}: {} ({which} version {})",
            version.path, version.file_version_id
        )
    });
    let others = findings.inconsistencies.iter().map(|it| format!("Inconsistent in {place}: {it}"));
    damaged.chain(others).collect()
}
