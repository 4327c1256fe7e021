//! `tidemark status`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tidemark_client::sync::{Progress, Root, State, Status};

use super::output::{Output, size};
use super::sync::known;
use super::sync::view::held_line;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A synced folder, or a path in one; the current one by default, or else all of yours
    dir: Option<PathBuf>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Folder {
    path: String,
    running: bool,
    #[serde(flatten)]
    status: Status,
}

impl Args {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let paths = match (&self.dir, enclosing(self.dir.as_deref().unwrap_or(".".as_ref()))) {
            (_, Some(root)) => vec![root],
            (Some(dir), None) => {
                let mut known = known::all()?.into_iter();
                vec![known.find(|root| known::spelled(dir).starts_with(root)).with_context(
                    || format!("{0} is not synced; `tidemark sync {0}` starts that", dir.display()),
                )?]
            }
            (None, None) => known::all()?,
        };
        ensure!(!paths.is_empty(), "no folder is synced yet; `tidemark sync DIR` starts one");
        let folders = paths.iter().map(|path| Folder::at(path)).collect::<Result<Vec<_>>>()?;
        out.result(
            &serde_json::json!({ "folders": folders }),
            folders.iter().flat_map(Folder::lines),
        )
    }
}

fn enclosing(path: &Path) -> Option<PathBuf> {
    let is_root = |path: &&Path| Root::at(path).is_ok_and(|root| root.has_state());
    known::spelled(path).ancestors().find(is_root).map(Path::to_owned)
}

impl Folder {
    fn at(path: &Path) -> Result<Self> {
        let shown = path.display().to_string();
        let Some(root) = Root::at(path).ok().filter(Root::has_state) else {
            let trouble = Some("the folder or its state is gone; is its disk mounted?".to_owned());
            let status = Status { state: State::Paused, trouble, ..Status::default() };
            return Ok(Self { path: shown, running: false, status });
        };
        let status = root.status().with_context(|| shown.clone())?;
        Ok(Self { path: shown, running: root.is_running(), status })
    }

    fn lines(&self) -> Vec<String> {
        let Status { state, trouble, progress, pending, held, conflicts } = &self.status;
        let state = match (state, self.running) {
            (State::Paused, _) => "paused",
            (State::Offline, _) => "offline",
            (State::Syncing, true) => "syncing",
            (State::InSync, true) => "in sync",
            (State::HeldBack, true) => "in sync but for what is held back",
            (State::Syncing, false) => "not running, with changes to sync",
            (State::InSync | State::HeldBack, false) => "not running, with no changes here to sync",
        };
        let Progress { pending: count, done_bytes, total_bytes } = *progress;
        let left = size(total_bytes.saturating_sub(done_bytes));
        let details = (trouble.iter().cloned())
            .chain((count > 0).then(|| format!("{count} to go, {left}")))
            .chain(pending.iter().map(|path| format!("pending: {path}")))
            .chain(held.iter().map(held_line))
            .chain(conflicts.iter().map(|path| format!("conflict: {path}")));
        let heading = format!("{}: {state}", self.path);
        [heading].into_iter().chain(details.map(|line| format!("  {line}"))).collect()
    }
}
