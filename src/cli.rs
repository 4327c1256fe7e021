//! The command line. Each command is a module with its `Args` and their `run`.
//!
//! Results go to stdout, as text or as one JSON document. Progress, notes and errors go to stderr.

mod admin;
mod album;
mod audit;
mod backup;
mod claims;
mod cluster;
mod connection;
mod cp;
mod devices;
mod failure;
mod get;
mod history;
mod index;
mod job;
mod link;
mod login;
mod ls;
mod namespace;
mod output;
mod photos;
mod put;
mod region;
mod remote;
mod report;
mod rewind;
mod search;
#[cfg(feature = "server")]
mod serve;
mod share;
mod status;
mod store;
mod sync;
mod tokens;
mod trash;
mod tree;
mod upkeep;
mod usage;
mod users;
mod when;
mod zip;

use std::process::{ExitCode, Termination};

use anyhow::Result;
use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use self::output::Output;

/// Self-hosted file storage and sync
#[derive(Parser)]
#[command(version, after_help = ENVIRONMENT)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

const ENVIRONMENT: &str = "Commands find the server through TIDEMARK_URL and TIDEMARK_TOKEN, or \
    else through what `tidemark login` saved.";

#[derive(Subcommand)]
enum Command {
    /// Run a server
    #[cfg(feature = "server")]
    Serve(serve::Args),
    /// Sign in to a server with a password or a token, for the other commands
    Login(login::Args),
    /// Set or change your password
    Password(tokens::PasswordArgs),
    /// Make, list and revoke your tokens
    #[command(subcommand)]
    Token(tokens::Command),
    /// Keep a folder in sync with the server
    Sync(sync::Args),
    /// Show what is pending, held back or in conflict in a synced folder
    Status(status::Args),
    /// List a folder
    Ls(ls::Args),
    /// Find files and folders by name and by content
    Search(search::Args),
    /// Browse photos and videos by the date they were taken
    Photos(photos::Args),
    /// Make and list albums of photos
    Album(album::Args),
    /// Upload files or folders
    Put(put::Args),
    /// Download files or folders
    Get(get::Args),
    /// Make folders, and their parents
    Mkdir(tree::Mkdir),
    /// Move or rename files or folders
    Mv(tree::Mv),
    /// Copy files or folders on the server, moving no content
    Cp(cp::Args),
    /// Delete files or folders; `restore` brings them back
    Rm(tree::Rm),
    /// Make, list and revoke read-only links
    #[command(subcommand)]
    Link(link::Command),
    /// List a file's versions
    History(history::Args),
    /// Bring back something deleted, or an earlier version
    Restore(trash::Restore),
    /// List what has been deleted and can be restored
    Trash(trash::Trash),
    /// Make a folder, or everything, what it was at an earlier time
    Rewind(rewind::Args),
    /// Share folders, and answer invitations
    #[command(subcommand)]
    Share(share::Command),
    /// Watch or cancel a share, or a move or a copy between namespaces
    #[command(subcommand)]
    Job(job::Command),
    /// Show how much is stored, and the quota
    Usage(usage::Usage),
    /// List the devices that sync a namespace, and how far behind each is
    Devices(devices::Args),
    /// Make and list namespaces
    #[command(subcommand)]
    Namespace(namespace::Command),
    /// Manage accounts, tokens, storage and backups
    #[command(subcommand)]
    Admin(admin::Command),
    /// Grow, inspect and repair a cluster
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Pair two clusters, and move the home between them
    #[command(subcommand)]
    Region(region::Command),
    /// What a server starts to parse one document
    #[cfg(feature = "server")]
    #[command(hide = true)]
    ExtractText,
    /// What a server starts to read photos
    #[cfg(feature = "server")]
    #[command(hide = true)]
    ParseMedia,
}

pub(crate) fn main() -> ExitCode {
    let cli = Cli::parse();
    let out = Output::new(cli.json);
    let result = match cli.command {
        #[cfg(feature = "server")]
        Command::Serve(args) => args.run(),
        #[cfg(feature = "server")]
        Command::ExtractText => return tidemark_text::child::main(),
        #[cfg(feature = "server")]
        Command::ParseMedia => return tidemark_media::child::main(),
        Command::Photos(args) => as_client(args.run(out)),
        Command::Album(args) => as_client(args.run(out)),
        Command::Search(args) => as_client(args.run(out)),
        Command::Login(args) => as_client(args.run(out)),
        Command::Password(args) => as_client(args.run(out)),
        Command::Token(command) => as_client(command.run(out)),
        Command::Sync(args) => as_transfer(args.run(out)),
        Command::Status(args) => as_client(args.run(out)),
        Command::Ls(args) => as_client(args.run(out)),
        Command::Put(args) => as_transfer(args.run(out)),
        Command::Get(args) => as_transfer(args.run(out)),
        Command::Mkdir(args) => as_client(args.run(out)),
        Command::Mv(args) => as_client(args.run(out)),
        Command::Cp(args) => as_client(args.run(out)),
        Command::Rm(args) => as_client(args.run(out)),
        Command::Link(command) => as_client(command.run(out)),
        Command::History(args) => as_client(args.run(out)),
        Command::Restore(args) => as_client(args.run(out)),
        Command::Trash(args) => as_client(args.run(out)),
        Command::Rewind(args) => as_client(args.run(out)),
        Command::Share(command) => as_client(command.run(out)),
        Command::Job(command) => as_client(command.run(out)),
        Command::Usage(args) => as_client(args.run(out)),
        Command::Devices(args) => as_client(args.run(out)),
        Command::Namespace(command) => as_client(command.run(out)),
        Command::Admin(command) => as_client(command.run(out)),
        Command::Cluster(command) => as_client(command.run(out)),
        Command::Region(command) => as_client(command.run(out)),
    };
    result.unwrap_or_else(|error| failure::report(&error, out))
}

/// A transfer frees chunk-sized buffers all the time. If the allocator keeps them for reuse, the
/// process is half as large again, and huge pages add as much.
fn as_transfer(command: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    #[cfg(target_os = "linux")]
    rustix::thread::disable_transparent_huge_pages(true).ok();
    as_client(command)
}

/// Runs a client command on this thread, where it may block, with workers for its transfers.
fn as_client(command: impl Future<Output = Result<impl Termination>>) -> Result<ExitCode> {
    let filter = EnvFilter::try_from_env("TIDEMARK_LOG").unwrap_or_else(|_| "tidemark=warn".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .init();
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(command);
    // A read of stdin cannot be interrupted, and must not keep a failed command from exiting.
    runtime.shutdown_background();
    result.map(Termination::report)
}
