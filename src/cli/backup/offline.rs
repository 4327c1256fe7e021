//! The commands that open a backup themselves, and need no server.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tidemark_storage::backup::{Backup, BackupId, Flaws, Keep, Progress, Repository};
use tidemark_storage::content::{ClusterId, StoreOptions};

use super::{PassphraseArg, WAITING, byte_counter, pruned_line};
use crate::backup::metadata::Metadata;
use crate::backup::{self, export};
use crate::cli::failure::Failure;
use crate::cli::output::{Output, local_time, note, size, table};
use crate::node::{Config, restore};

const REDRAW: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(super) struct Source {
    /// A folder on this machine, or s3://bucket/prefix
    place: String,
    #[command(flatten)]
    passphrase: PassphraseArg,
    /// With no AWS keys, use the cloud's instance, task or web identity
    #[arg(long, env = "TIDEMARK_INSTANCE_CREDENTIALS", value_parser = clap::builder::BoolishValueParser::new())]
    instance_credentials: bool,
}

#[derive(clap::Args)]
pub(super) struct Chosen {
    #[command(flatten)]
    source: Source,
    /// As `tidemark admin backup list` shows it [default: the newest, if all are of one cluster]
    #[arg(long, value_name = "ID")]
    backup: Option<BackupId>,
}

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the backups at a place; needs no server
    List(Source),
    /// Read a whole backup back, and name what is damaged; needs no server
    Check(Chosen),
    /// Remove old backups, and what only they hold; needs no server
    Prune {
        #[command(flatten)]
        source: Source,
        /// How many of each cluster's newest stay
        #[arg(long, value_name = "COUNT", required_unless_present = "retire")]
        keep: Option<NonZeroUsize>,
        /// Remove all the backups of this cluster; may be repeated
        #[arg(long, value_name = "CLUSTER")]
        retire: Vec<ClusterId>,
    },
}

#[derive(clap::Args)]
pub(in crate::cli) struct Restore {
    #[command(flatten)]
    chosen: Chosen,
    /// A new or empty folder [default: where `tidemark serve` looks]
    #[arg(long, value_name = "DIR")]
    data: Option<String>,
    /// Where to put the content, as for `tidemark serve` [default: DIR/store]
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// The server's TOML file, for those two settings
    #[arg(long, value_name = "FILE", env = "TIDEMARK_CONFIG")]
    config: Option<PathBuf>,
    /// Finish even if packs are damaged, and do without the chunks that they have lost
    #[arg(long)]
    accept_damage: bool,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Export {
    #[command(flatten)]
    chosen: Chosen,
    /// A new or empty folder; it gets ACCOUNT/NAMESPACE/…
    folder: PathBuf,
    /// Only this account's files
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
}

impl Source {
    async fn open(&self) -> Result<Repository> {
        let options = StoreOptions {
            url: backup::place(&self.place)?,
            aws: backup::aws_variables(),
            instance_credentials: self.instance_credentials,
        };
        Ok(Repository::open(&options, &self.passphrase.get(&["Passphrase: "])?).await?)
    }
}

impl Chosen {
    async fn open(&self) -> Result<(Repository, Backup)> {
        let repository = self.source.open().await?;
        let backup = repository.choose(self.backup).await?;
        Ok((repository, backup))
    }
}

impl Command {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        match self {
            Self::List(source) => list(&source.open().await?, out).await,
            Self::Check(chosen) => check(&chosen, out).await,
            Self::Prune { source, keep, retire } => {
                let (repository, progress) = (source.open().await?, Progress::default());
                let lock = watch(&progress, repository.lock(rand::random(), &progress)).await?;
                let keep =
                    Keep { newest: keep.unwrap_or(NonZeroUsize::MAX), only: None, retired: retire };
                let pruned = lock.during(repository.prune(&lock, keep)).await?;
                out.result(&pruned, [pruned_line(&pruned)])
            }
        }
    }
}

async fn list(repository: &Repository, out: Output) -> Result<()> {
    let (mut backups, mut unreadable) = (Vec::new(), None);
    for (_, backup) in repository.backups().await? {
        match backup {
            Ok(backup) => backups.push(backup.describe()),
            Err(error) => unreadable.replace(error).into_iter().for_each(note),
        }
    }
    let rows = backups
        .iter()
        .cloned()
        .map(|it| [it.backup_id, local_time(it.time), it.cluster_id, it.damaged_packs.to_string()]);
    let lines = table(["ID", "TIME", "CLUSTER", "DAMAGED PACKS"], rows);
    out.result(&json!({ "backups": backups }), lines)?;
    unreadable.map_or(Ok(()), |error| Err(error.into()))
}

async fn check(chosen: &Chosen, out: Output) -> Result<()> {
    let ((repository, backup), progress) = (chosen.open().await?, Progress::default());
    let check = async |metadata: &mut Metadata<'_>| metadata.check(&progress).await;
    let scratch = std::env::temp_dir();
    let flaws = watch(&progress, Metadata::with(&repository, &backup, &scratch, check)).await;
    let flaws = flaws.map_err(|error| match error.downcast_ref() {
        Some(tidemark_storage::backup::Error::Damaged { .. }) => {
            anyhow::anyhow!("{error:#}; delete it, take a backup, and check again")
        }
        _ => error,
    })?;
    let bytes = progress.content_bytes.load(Relaxed);
    let result = json!({
        "backup": backup.describe(),
        "contentBytes": bytes,
        "damagedPacks": flaws.count,
        "damage": flaws.examples,
    });
    let (id, time, bytes) = (backup.id, local_time(backup.time), size(bytes));
    let line = format!("Backup {id}, of {time}, is whole: its metadata, and {bytes} of content.");
    out.result(&result, (flaws.count == 0).then_some(line))?;
    flaws.examples.iter().for_each(note);
    ensure!(
        flaws.count == 0,
        "backup {id} has damaged packs ({} in all); move those that are in tidemark-backup/content \
        to the same paths in tidemark-backup/damaged, and the next backup copies them again",
        flaws.count
    );
    Ok(())
}

impl Restore {
    pub(in crate::cli) async fn run(self, out: Output) -> Result<()> {
        let flags = vec![("data", self.data), ("store", self.store)];
        let config = Config::load(self.config.as_deref(), flags)?;
        let (repository, backup) = self.chosen.open().await?;
        let (progress, mut flaws) = (Progress::default(), Flaws::default());
        let restore = restore::Restore {
            repository: &repository,
            backup: &backup,
            config: &config,
            accept_damage: self.accept_damage,
            progress: &progress,
        };
        let restored = watch(&progress, restore.run(&mut flaws)).await;
        flaws.examples.iter().for_each(note);
        let cluster = restored?.to_string();

        let data = config.data.display().to_string();
        let store = config.store.map(|url| format!(" --store {url}")).unwrap_or_default();
        let lines = [
            format!("Restored backup {}, of {}, as {cluster}.", backup.id, local_time(backup.time)),
            format!("Start it: tidemark serve --data '{}'{store}", data.replace('\'', r"'\''")),
            format!("Its master key is new. Keep a copy of {data}/master.key somewhere safe."),
        ];
        let result = json!({
            "backup": backup.describe(),
            "clusterId": cluster,
            "data": data,
            "contentBytes": progress.content_bytes.load(Relaxed),
            "damagedPacks": flaws.count,
        });
        out.result(&result, lines)
    }
}

impl Export {
    pub(in crate::cli) async fn run(self, out: Output) -> Result<()> {
        let (repository, backup) = self.chosen.open().await?;
        let bar = byte_counter();
        let mut export = export::Export {
            repository: &repository,
            tally: Default::default(),
            complain: &|error| bar.suspend(|| Failure::new(&error).print()),
            advance: &|tally| bar.set_position(tally.bytes),
        };
        let exported = export.run(&backup, &self.folder, self.user.as_deref()).await;
        bar.finish_and_clear();
        exported?;
        let export::Tally { files, bytes, failed } = export.tally;
        let (plural, bytes) = (if files == 1 { "" } else { "s" }, size(bytes));
        let line = format!("Exported {files} file{plural}, {bytes}, from backup {}.", backup.id);
        out.result(&export.tally, [line])?;
        ensure!(
            failed == 0,
            "not all could be written; the {failed} that could not are named above"
        );
        Ok(())
    }
}

async fn watch<T>(progress: &Progress, work: impl Future<Output = T>) -> T {
    let (bar, mut work, mut is_explained) = (byte_counter(), std::pin::pin!(work), false);
    loop {
        if let Ok(output) = tokio::time::timeout(REDRAW, &mut work).await {
            bar.finish_and_clear();
            return output;
        }
        if progress.waiting.load(Relaxed) && !std::mem::replace(&mut is_explained, true) {
            bar.suspend(|| note(WAITING));
        }
        bar.set_position(progress.content_bytes.load(Relaxed));
    }
}
