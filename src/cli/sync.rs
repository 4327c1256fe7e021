//! `tidemark sync`

mod flags;
mod install;
pub(super) mod known;
pub(super) mod view;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tidemark_client::sync::{self, Answer, Root, Session, Settings, Until};
use tidemark_client::{Client, Config};
use tidemark_protocol::wire::Namespace;
use tokio_util::sync::CancellationToken;

use self::flags::Flags;
use self::view::View;
use super::connection;
use super::output::{Output, note};
use super::remote::NamespaceArg;

/// A sync that keeps running tries for ever, so it need not wait long to say that it is offline.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder; it is made if this is its first sync
    dir: PathBuf,
    /// Stop once in sync. Exits 0, or 3 if paths are held back, or 1 on failure
    #[arg(long)]
    once: bool,
    /// List what a sync would do, and do none of it
    #[arg(long, conflicts_with_all = ["install", "uninstall"])]
    dry_run: bool,
    /// Print each change as it is made
    #[arg(long, short)]
    verbose: bool,
    /// Let a mass delete that is held go to the server, and merge a folder that was swapped
    #[arg(long)]
    confirm: bool,
    /// Download again what vanished in a mass delete that is held
    #[arg(long, conflicts_with = "confirm")]
    restore: bool,
    /// Start this sync now and at each login
    #[arg(long, conflicts_with_all = ["once", "confirm", "restore"])]
    install: bool,
    /// Undo --install
    #[arg(long, conflicts_with_all = ["install", "once"])]
    uninstall: bool,
    #[command(flatten)]
    flags: Flags,
}

impl Args {
    pub(super) async fn run(self, out: Output) -> Result<ExitCode> {
        if self.uninstall {
            return install::uninstall(&self.dir, out);
        }
        let config = connection::config()?;
        let (root, _stand_in) = self.open()?;
        let answer = [(self.confirm, Answer::Confirm), (self.restore, Answer::Restore)];
        let answer = answer.into_iter().find_map(|(given, answer)| given.then_some(answer));
        if let Some(answer) = answer.filter(|_| self.until() == Until::Stopped && root.is_running())
        {
            root.send(answer)?;
            note("Passed on to the sync that is running; `tidemark status` shows how it goes.");
            return Ok(ExitCode::SUCCESS);
        }
        let lost = (!root.has_state()).then(|| known::settings(&root)).flatten();
        let lock = (!self.dry_run || root.has_state()).then(|| root.lock()).transpose()?;
        let (until, saved) = (self.until(), root.settings()?);
        let settings = self.flags.over(lost.unwrap_or_else(|| saved.clone()), root.path())?;
        let client = client(config, &settings, until)?;
        let namespace = connect(&client, &root, &settings, until).await?;
        known::check_nesting(&root, namespace.namespace_id)?;
        if !self.dry_run {
            known::remember(&root, namespace.namespace_id, &settings);
            if settings != saved {
                root.save_settings(&settings)?;
            }
        }
        if self.install {
            drop(lock);
            return install::install(&root, out);
        }
        let (device, stop) = (device_name(settings.device.as_deref())?, stop_on_signal()?);
        let private = own_files(root.path());
        let session =
            Session { root, client, namespace, settings, private, device, until, answer, stop };
        let mut view = View::new(out, until, self.verbose);
        let runtime = tokio::runtime::Handle::current();
        let status = tokio::task::block_in_place(|| session.run(lock, &runtime, &mut view));
        view.finish(&status.map_err(with_advice)?)
    }

    /// A dry run makes nothing, so an empty folder stands in for one that is yet to be made.
    fn open(&self) -> Result<(Root, Option<TempDir>)> {
        if !self.confirm {
            known::check(&self.dir)?;
        }
        let stand_in = (self.dry_run && !self.dir.exists()).then(TempDir::new).transpose()?;
        let dir = stand_in.as_ref().map_or(&*self.dir, TempDir::path);
        let root = std::fs::create_dir_all(dir).and_then(|()| Root::at(dir));
        Ok((root.with_context(|| format!("cannot use {} as a folder", dir.display()))?, stand_in))
    }

    fn until(&self) -> Until {
        match (self.dry_run, self.once || self.install) {
            (true, _) => Until::Rehearsed,
            (false, true) => Until::Settled,
            (false, false) => Until::Stopped,
        }
    }
}

/// Those of Tidemark's own files that lie in the root: the login is a secret, the list of roots is
/// this machine's, and a log that was synced would feed itself.
fn own_files(root: &std::path::Path) -> Vec<tidemark_protocol::Path> {
    let logs = ["/dev/stdout", "/dev/stderr"].map(|stream| std::fs::canonicalize(stream).ok());
    let own = [connection::Login::path(), connection::regions_folder(), known::folder()];
    let own = own.into_iter().map(Result::ok).chain(logs).flatten();
    own.filter_map(|path| inside(root, &path)).collect()
}

/// A local path, as it is called in the sync of `root`.
fn inside(root: &std::path::Path, path: &std::path::Path) -> Option<tidemark_protocol::Path> {
    let path = known::spelled(path);
    let names: Option<Vec<_>> =
        path.strip_prefix(root).ok()?.iter().map(|name| name.to_str()).collect();
    names?.join("/").parse().ok()
}

fn client(config: Config, settings: &Settings, until: Until) -> Result<Client> {
    let patience =
        if until == Until::Stopped { config.patience.min(PATIENCE) } else { config.patience };
    let Settings { upload_limit, download_limit, .. } = *settings;
    Ok(Client::new(Config {
        patience,
        upload_limit,
        download_limit,
        accept_stale: false,
        ..config
    })?)
}

/// A sync that starts at login may be up before the network is.
async fn connect(
    client: &Client,
    root: &Root,
    settings: &Settings,
    until: Until,
) -> Result<Namespace> {
    let wanted = NamespaceArg { namespace: settings.namespace.clone() };
    let is_passing = |error: &anyhow::Error| {
        error.downcast_ref().is_some_and(tidemark_client::Error::is_retryable)
    };
    let mut outcome = wanted.resolve(client).await;
    if let Some(error) =
        outcome.as_ref().err().filter(|it| until == Until::Stopped && is_passing(it))
    {
        note(format_args!("Offline, and waiting for the server: {error:#}"));
        tokio::task::block_in_place(|| root.publish_offline(format!("{error:#}")));
        while outcome.as_ref().is_err_and(is_passing) {
            tokio::time::sleep(Duration::from_secs(1)).await;
            outcome = wanted.resolve(client).await;
        }
    }
    outcome
}

pub(super) fn device_name(chosen: Option<&str>) -> Result<String> {
    let limit = tidemark_protocol::limits::LABEL_LENGTH;
    let Some(name) = chosen.map(str::trim) else {
        let host = hostname::get().context("this host has no name; pass --device NAME")?;
        let host = host.to_string_lossy();
        let name: String = host.chars().take_while(|&c| c != '.').take(limit).collect();
        return Ok(if name.is_empty() { "device".to_owned() } else { name });
    };
    ensure!(
        (1..=limit).contains(&name.chars().count()) && !name.contains(char::is_control),
        "a device's name is 1 to {limit} printable characters; pass another with --device"
    );
    Ok(name.to_owned())
}

fn stop_on_signal() -> Result<CancellationToken> {
    #[cfg(unix)]
    let mut end = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut end = tokio::signal::windows::ctrl_close()?;
    let stop = CancellationToken::new();
    let guard = stop.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! {
            Ok(()) = tokio::signal::ctrl_c() => {}
            _ = end.recv() => {}
        }
        drop(guard);
    });
    Ok(stop)
}

/// Advice goes by the SDK's own error.
fn with_advice(error: sync::Error) -> anyhow::Error {
    match error {
        sync::Error::Server(shared) => Arc::try_unwrap(shared).map_or_else(Into::into, Into::into),
        error => error.into(),
    }
}
