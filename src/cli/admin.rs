//! `tidemark admin`.

use anyhow::Result;

use super::connection;
use super::output::Output;
use super::users::{TokenCommand, UserCommand};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make, list, change and delete accounts
    #[command(subcommand)]
    User(UserCommand),
    /// Make, list and revoke an account's tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Show the audit log, newest first
    Audit(super::audit::Args),
    /// Get an admin's token, by way of a node's data folder
    #[cfg(feature = "server")]
    Recover(super::users::Recover),
    /// Run one pass of collection now, and wait for it
    Gc(super::upkeep::Gc),
    /// Read back every retained version, and name the files that damage touches
    Verify,
    /// Inspect, rebuild and repair the search index and the photo timelines
    #[command(subcommand)]
    Index(super::index::Command),
    /// Change where content is kept
    #[command(subcommand)]
    Store(super::store::Command),
    /// Back the cluster up while it runs, to a folder or a bucket
    ///
    /// Only what the place lacks is copied. The first backup there sets its passphrase, without which
    /// nothing can be restored. If a backup stops, run it again: it goes on where it was.
    Backup(super::backup::Args),
    /// Make a data folder from a backup; needs no server
    #[cfg(feature = "server")]
    Restore(super::backup::offline::Restore),
    /// Write a backup's files out as plain files; needs no server
    #[cfg(feature = "server")]
    Export(super::backup::offline::Export),
    /// Manage the master key
    #[command(subcommand)]
    Key(super::backup::KeyCommand),
}

impl Command {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let client = connection::client;
        match self {
            Self::User(command) => command.run(&client()?, out).await,
            Self::Token(command) => command.run(&client()?, out).await,
            Self::Audit(args) => args.run(&client()?, out).await,
            #[cfg(feature = "server")]
            Self::Recover(args) => args.run(out).await,
            Self::Store(command) => command.run(&client()?, out).await,
            Self::Index(command) => command.run(&client()?, out).await,
            Self::Gc(args) => args.run(&client()?, out).await,
            Self::Verify => super::upkeep::verify(&client()?, out).await,
            Self::Backup(args) => args.run(out).await,
            #[cfg(feature = "server")]
            Self::Restore(args) => args.run(out).await,
            #[cfg(feature = "server")]
            Self::Export(args) => args.run(out).await,
            Self::Key(command) => command.run(out).await,
        }
    }
}
