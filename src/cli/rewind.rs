//! `tidemark rewind`. On a terminal it shows the preview and asks first.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use tidemark_protocol::Seq;
use tidemark_protocol::wire::{ChangeCounts, Kind, Operation, PlannedChange, Rewind, Rewound};

use super::output::{Output, note};
use super::remote::{NamespaceArg, RemotePath};
use super::when::When;

/// Changes that are shown when asking.
const SHOWN: u64 = 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A folder or a file; the whole namespace by default
    remote: Option<RemotePath>,
    /// A local time ("2026-03-04 10:11"), one with an offset, or how long ago (2h)
    #[arg(long, value_name = "TIME", required_unless_present = "seq")]
    to: Option<When>,
    /// Go back to just after this change, as when undoing a rewind
    #[arg(long, conflicts_with = "to")]
    seq: Option<u64>,
    /// Only show what would change
    #[arg(long, short = 'n', visible_alias = "dry-run")]
    preview: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    namespace: NamespaceArg,
}

impl Args {
    pub(super) async fn run(self, out: Output) -> Result<ExitCode> {
        let remote = self.namespace.open().await?;
        let (namespace, path) = remote.route(&self.remote.unwrap_or_default().path);
        let mut request = Rewind {
            path: Some(path.to_string()),
            time: self.to.map(|when| when.0),
            seq: self.seq.map(Seq),
            preview: self.preview,
            ..Rewind::default()
        };
        let is_watched = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        if is_watched && !self.preview && !self.yes {
            let asking = Rewind { preview: true, limit: Some(SHOWN), ..request.clone() };
            let preview = remote.client.rewind(namespace, &asking).await?;
            if preview.counts.total() > 0 {
                lines(&preview).iter().for_each(note);
                ensure!(is_confirmed()?, "nothing was changed");
            }
            request.base_seq = Some(preview.undo_seq);
        }
        let rewound = remote.client.rewind(namespace, &request).await?;
        out.result(&rewound, lines(&rewound))?;
        if !out.is_json() {
            for failure in &rewound.result.failures {
                note(format!("Not rewound: {}: {}", failure.path, failure.detail));
            }
            if !rewound.preview && rewound.counts.total() > 0 {
                let seq = rewound.undo_seq;
                note(format!("To undo it, rewind the same place with --seq {seq}."));
            }
        }
        Ok(if rewound.result.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn is_confirmed() -> Result<bool> {
    eprint!("Rewind? It can be undone. [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn lines(rewound: &Rewound) -> Vec<String> {
    let total = rewound.counts.total();
    if total == 0 {
        return vec!["Nothing has changed there since then.".to_owned()];
    }
    let mut lines = Vec::new();
    if rewound.preview {
        lines.extend(rewound.changes.iter().map(line));
        let unlisted = total - lines.len() as u64;
        lines.extend((unlisted > 0).then(|| format!("and {unlisted} more")));
    }
    let ChangeCounts { created, updated, moved, deleted, restored } = rewound.counts;
    let parts = [
        (updated, "reverted"),
        (restored, "restored"),
        (moved, "moved back"),
        (created, "copied back"),
        (deleted, "sent to the trash"),
    ];
    let parts = parts.iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!("{n} {what}"));
    let lead = if rewound.preview { "Preview:" } else { "Rewound:" };
    lines.push(format!("{lead} {}", parts.collect::<Vec<_>>().join(", ")));
    lines
}

fn line(change: &PlannedChange) -> String {
    let verb = match change.operation {
        Operation::Create => "copy",
        Operation::Update | Operation::Album => "revert",
        Operation::Move => "move",
        Operation::Delete => "delete",
        Operation::Restore => "restore",
    };
    let from = change.previous_path.as_ref().map(|path| format!("{path} -> ")).unwrap_or_default();
    let slash = if change.kind == Kind::Folder { "/" } else { "" };
    format!("{verb:8}{from}{}{slash}", change.path)
}
