//! `tidemark get --zip`. The file takes its name only once it is whole.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::TryStreamExt;
use tidemark_client::Progress;
use tidemark_protocol::wire::Entry;

use super::output::{Output, note, size, to_stdout};
use super::remote::Remote;
use super::report::Report;

/// To stdout, if there is no target.
pub(super) async fn get(
    remote: &Remote,
    folder: &Entry,
    target: Option<&Path>,
    out: Output,
) -> Result<ExitCode> {
    ensure!(folder.version.is_none(), "{} is not a folder; get it without --zip", folder.path);
    for mount in remote.mounts_below(&folder.path) {
        note(format!("{mount} is a shared folder, and is left out; it has a zip of its own"));
    }
    let Some(target) = target else {
        let print = |piece: Bytes| to_stdout(|stdout| stdout.write_all(&piece));
        return copy(remote, folder, &Progress::default(), print).await.map(|()| ExitCode::SUCCESS);
    };
    let named = || target.display().to_string();
    // Opened as any new file is, so that it gets the usual permissions.
    let mut file = tempfile::Builder::new()
        .prefix(".tidemark-zip")
        .make_in(target.parent().unwrap_or(target), |path| std::fs::File::create_new(path))
        .with_context(named)?;
    let mut report = Report::default();
    let save = |piece: Bytes| file.write_all(&piece).with_context(named);
    report.watch(None, async |progress| copy(remote, folder, progress, save).await).await?;
    file.as_file().sync_all().with_context(named)?;
    file.persist(target).map_err(|failure| failure.error).with_context(named)?;
    report.files = 1;
    let summary = format!("Downloaded {}, {}", named(), size(report.bytes));
    report.finish(out, Some(summary))
}

async fn copy(
    remote: &Remote,
    folder: &Entry,
    progress: &Progress,
    mut write: impl FnMut(Bytes) -> Result<()>,
) -> Result<()> {
    const CUT: &str = "the zip was cut short; try again, or get the folder without --zip to see \
        whether a file fails";
    let mut pieces = remote.client.zip(folder.inside(), progress).await?;
    while let Some(piece) = pieces.try_next().await.context(CUT)? {
        write(piece)?;
    }
    Ok(())
}
