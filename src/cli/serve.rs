//! `tidemark serve`: the process around a node.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use tracing_subscriber::EnvFilter;

use crate::node::{self, Config, LogFormat};

/// Threads for reads of the database, hashing and sealing. More would only queue for the cores and
/// the disk, each with its own buffers.
const BLOCKING_THREADS: usize = 48;

#[derive(clap::Args)]
#[command(after_help = "Every setting is also a key in the --config file and a variable, such as \
    TIDEMARK_RETENTION=30d. The manual lists them.")]
pub(super) struct Args {
    /// Where to keep the database and keys [default: "tidemark" in your data folder]
    #[arg(long, value_name = "DIR")]
    data: Option<String>,
    /// Where to answer; off loopback this speaks TLS [default: 127.0.0.1:7420]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Where to keep content: file:///folder or s3://bucket/prefix [default: DIR/store]
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// How clients reach this node, if not by the address that they ask for
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// Join a cluster, with a ticket from `tidemark cluster invite`; ignored once it has joined
    #[arg(long, value_name = "TICKET")]
    join: Option<String>,
    /// Where to answer other nodes [default: as --listen, 10000 ports up, once a cluster forms]
    #[arg(long, value_name = "HOST:PORT")]
    peer_listen: Option<String>,
    /// How other nodes reach this one, if not at --peer-listen
    #[arg(long, value_name = "HOST:PORT")]
    peer_advertise: Option<String>,
    /// A rack or a data centre; a shard's copies go to different ones
    #[arg(long, value_name = "NAME")]
    zone: Option<String>,
    /// Found the second region of a pair, with a ticket from `tidemark region invite`; ignored once
    /// it is paired
    #[arg(long, value_name = "TICKET")]
    pair: Option<String>,
    /// Where to answer the other region [default: as --listen, 20000 ports up, once there is one]
    #[arg(long, value_name = "HOST:PORT")]
    region_listen: Option<String>,
    /// How the other region reaches this node, if not at --region-listen
    #[arg(long, value_name = "HOST:PORT")]
    region_advertise: Option<String>,
    /// A TOML file of settings
    #[arg(long, value_name = "FILE", env = "TIDEMARK_CONFIG")]
    config: Option<PathBuf>,
}

impl Args {
    pub(super) fn run(self) -> Result<ExitCode> {
        let flags = vec![
            ("data", self.data),
            ("listen", self.listen),
            ("store", self.store),
            ("public_url", self.public_url),
            ("join", self.join),
            ("peer_listen", self.peer_listen),
            ("peer_advertise", self.peer_advertise),
            ("zone", self.zone),
            ("pair", self.pair),
            ("region_listen", self.region_listen),
            ("region_advertise", self.region_advertise),
        ];
        let config = Config::load(self.config.as_deref(), flags)?;
        start_logging(&config);
        raise_file_limit();
        // A waiting connection touches little of its buffers, and huge pages would make all of them
        // resident. It is only a saving, so a refusal does not matter.
        #[cfg(target_os = "linux")]
        rustix::thread::disable_transparent_huge_pages(true).ok();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .max_blocking_threads(BLOCKING_THREADS)
            .enable_all()
            .build()?;
        runtime.block_on(async { node::run(config, stop_signal()?).await })?;
        Ok(ExitCode::SUCCESS)
    }
}

fn start_logging(config: &Config) {
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(&config.log))
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    match config.log_format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}

/// Each waiting device holds a descriptor, and the usual soft limit is 1,024.
fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

/// Listens from now on, so that a signal during the start still ends in an orderly stop.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
