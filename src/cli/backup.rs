//! `tidemark admin backup` and `tidemark admin key`.

#[cfg(feature = "server")]
pub(super) mod offline;

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use console::Term;
use indicatif::{ProgressBar, ProgressStyle};
use tidemark_client::idempotency_key;
use tidemark_protocol::wire::{BackupReport, Passphrase, Pruned, TakeBackup};

use super::connection;
use super::output::{Output, note, size};
use crate::backup;

const PASSPHRASE_VARIABLE: &str = "TIDEMARK_BACKUP_PASSPHRASE";

const WAITING: &str = "Waiting for another backup or prune to finish. If that one was killed, this \
    takes two minutes.";

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(super) struct Args {
    #[cfg(feature = "server")]
    #[command(subcommand)]
    command: Option<offline::Command>,
    /// A folder on the server, or s3://bucket/prefix
    #[arg(required = true)]
    place: Option<String>,
    /// Afterwards, prune all but this many of the cluster's backups there
    #[arg(long, value_name = "COUNT")]
    keep: Option<NonZeroUsize>,
    #[command(flatten)]
    passphrase: PassphraseArg,
}

#[derive(clap::Args)]
struct PassphraseArg {
    /// A file that holds the passphrase [default: TIDEMARK_BACKUP_PASSPHRASE, or else a prompt]
    #[arg(long, value_name = "FILE", env = "TIDEMARK_BACKUP_PASSPHRASE_FILE")]
    passphrase_file: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
pub(super) enum KeyCommand {
    /// Replace the master key on every node, while they run
    ///
    /// This makes a leaked copy of the old key worthless, unless the data folder leaked with it. It
    /// does not encrypt content again.
    Rotate,
}

impl Args {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        #[cfg(feature = "server")]
        if let Some(command) = self.command {
            return command.run(out).await;
        }
        let url = backup::place(&self.place.context("name a folder or a bucket")?)?;
        let client = connection::client()?;
        let request = TakeBackup {
            idempotency_key: idempotency_key(),
            aws: if url.scheme() == "file" { Default::default() } else { backup::aws_variables() },
            url: url.into(),
            // The first backup to a place sets its passphrase, so a slip would lock it for good.
            passphrase: self.passphrase.get(&["Passphrase: ", "Once more: "])?,
            keep: self.keep.map(usize::from),
        };
        let (bar, mut is_explained) = (byte_counter(), false);
        let report = loop {
            let report = client.take_backup(&request).await?;
            if report.done {
                break report;
            }
            if report.waiting && !std::mem::replace(&mut is_explained, true) {
                bar.suspend(|| note(WAITING));
            }
            bar.set_position(report.content_bytes + report.metadata_bytes);
        };
        bar.finish_and_clear();
        show(&report, &request.url, out)
    }
}

fn show(report: &BackupReport, url: &str, out: Output) -> Result<()> {
    let backup = report.backup.as_ref().context("the server named no backup")?;
    let line = format!(
        "Backup {} is at {url}. It added {} of content and {} of metadata.",
        backup.backup_id,
        size(report.content_bytes),
        size(report.metadata_bytes)
    );
    out.result(report, [line].into_iter().chain(report.pruned.as_ref().map(pruned_line)))?;
    report.damage.iter().for_each(note);
    ensure!(
        backup.damaged_packs == 0,
        "the backup holds all but what damaged packs have lost ({} in all); `tidemark admin \
        verify` names the files",
        backup.damaged_packs
    );
    Ok(())
}

fn pruned_line(pruned: &Pruned) -> String {
    let (count, bytes) = (pruned.removed_backups.len(), size(pruned.deleted_bytes));
    format!("Pruned {count} backup{}, and freed {bytes}.", if count == 1 { "" } else { "s" })
}

/// It shows only on a terminal.
fn byte_counter() -> ProgressBar {
    let style = ProgressStyle::with_template("{bytes} so far, {bytes_per_sec}");
    ProgressBar::no_length().with_style(style.expect("the template is valid"))
}

impl PassphraseArg {
    /// Someone at a terminal must give the same answer to each of the `prompts`.
    fn get(&self, prompts: &[&str]) -> Result<Passphrase> {
        if let Some(file) = &self.passphrase_file {
            return backup::read_passphrase(file);
        }
        if let Some(text) = std::env::var_os(PASSPHRASE_VARIABLE).filter(|text| !text.is_empty()) {
            let passphrase = text.to_str().context("it is not UTF-8").and_then(backup::passphrase);
            return passphrase.context(format!("{PASSPHRASE_VARIABLE} is not valid"));
        }
        let terminal = Term::stderr();
        ensure!(
            terminal.is_term() && std::io::stdin().is_terminal(),
            "give the passphrase with --passphrase-file, or in {PASSPHRASE_VARIABLE}"
        );
        let ask = |prompt: &&str| {
            terminal.write_str(prompt)?;
            backup::passphrase(&terminal.read_secure_line()?)
        };
        let mut answers = prompts.iter().map(ask).collect::<Result<Vec<_>>>()?;
        answers.dedup();
        ensure!(answers.len() == 1, "the passphrases differ");
        Ok(answers.remove(0))
    }
}

impl KeyCommand {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let rotation = connection::client()?.rotate_master_key().await?;
        let mut lines = vec![format!(
            "The master key is new. Keep a copy of {}, from node {}, somewhere safe.",
            rotation.key_file, rotation.node
        )];
        lines.extend(rotation.pending_nodes.iter().map(|node| {
            format!("Node {node} did not answer. It has the old key until it is back.")
        }));
        out.result(&rotation, lines)
    }
}
