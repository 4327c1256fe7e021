//! One server process: its settings, its start, its listener and its orderly stop.

mod cluster;
mod config;
mod data;
mod founding;
pub(crate) mod groups;
mod keyring;
mod linger;
mod listener;
mod port;
mod rescue;
pub(crate) mod restore;
mod ticket;
mod tls;
mod whereabouts;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tidemark_raft::Host;
use tidemark_storage::control::Pairing;
use tokio::net::TcpSocket;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::cluster::{Cluster, Recovery};
pub(crate) use self::config::{Config, LogFormat, TlsMode};
use self::data::DataDir;
use self::groups::Groups;
pub(crate) use self::keyring::Keyring;
pub(crate) use self::port::{Bound, Port, is_loopback};
pub(crate) use self::rescue::recover_admin;
pub(crate) use self::ticket::{Admits, Ticket};
use self::tls::Tls;
pub(crate) use self::whereabouts::Whereabouts;
use crate::api::{self, Front};
use crate::metrics::Metrics;
use crate::regions::Regions;
use crate::search::Search;
use crate::service::Service;
use crate::{jobs, regions, scan, search};

/// How long a stop waits to write the audit log, as when there is no quorum.
const LAST_WRITE: Duration = Duration::from_secs(2);

const FIRST_PASS: Duration = Duration::from_secs(5);

/// Serves until `stop` resolves, the node is removed from its cluster, or the database fails.
pub(crate) async fn run(config: Config, stop: impl Future<Output = ()>) -> Result<()> {
    let data = DataDir::create(&config.data)?;
    ensure!(
        !data.restoring().exists(),
        "a restore to this folder is unfinished; run `tidemark admin restore` again"
    );
    let metrics = Arc::new(Metrics::new()?);
    let host = Host::open_keeping(&data.database()?, &metrics.registry, config.log_entries).await?;
    let groups = Groups::on(host).await?;
    let result = serve(config, &data, groups.clone(), metrics, stop).await;
    groups.host.shutdown().await;
    result
}

async fn serve(
    config: Config,
    data: &DataDir,
    groups: Groups,
    metrics: Arc<Metrics>,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let listener = bind(&config).with_context(|| {
        format!("cannot listen on {}; choose another address with --listen", config.listen)
    })?;
    let address = listener.local_addr()?;
    let tls = Tls::prepare(&config, data)?;

    let front = Front::new(&config, tls.is_some());
    let url = front.own_url(address);

    let (mut stop, stopping) = (std::pin::pin!(stop), CancellationToken::new());
    let whereabouts = Whereabouts::new(&config, data)?;
    let cluster = Cluster::new(groups.clone(), &config, data, &url);
    cluster.enter(&whereabouts).await?;
    tokio::select! {
        biased;
        arrived = cluster.arrive() => arrived?,
        () = groups.host.expelled() => bail!(cluster::REMOVED),
        () = &mut stop => return Ok(()),
    }
    let parts = founding::resume(whereabouts, data, &groups, config.pair.as_ref()).await?;
    cluster.settle().await?;
    let id = groups.peek_control(|control| control.cluster()).await?.context("no cluster")?.id;
    let search = Search::new(config.search.clone(), data.index()?, format!("tidemark-{id}"))?;
    let fingerprint = tls.as_ref().and_then(|tls| tls.own_fingerprint);
    let regions = Regions::new(Port::for_regions(&config, data), fingerprint);
    let (policy, ends) = (config.policy, stopping.clone());
    let service = Service::new(cluster.clone(), parts, policy, (search, regions), metrics, ends);
    let first_start = founding::ensure_admin(&service, data).await?;
    let mut membership = AbortOnDropHandle::new(tokio::spawn(cluster.run(&service)));

    // Not ended by `stopping`: the requests that are finishing need the lease.
    let _regions = AbortOnDropHandle::new(tokio::spawn(regions::run(service.clone())));
    tokio::select! {
        arrived = founding::await_accounts(&groups) => arrived?,
        () = &mut stop => return Ok(()),
    }
    let router = api::router(service.clone(), front, config.cors_origins.clone());
    let _chores = AbortOnDropHandle::new(tokio::spawn(chores(service.clone(), data.clone())));
    if let Some(schedule) = config.backup.clone() {
        tokio::spawn(jobs::backup::run(service.clone(), schedule));
    }
    tokio::spawn(jobs::carry::run(service.clone()));
    if let Some(clamd) = config.clamd.clone() {
        tokio::spawn(scan::run(service.clone(), clamd));
    }
    tokio::spawn(search::run(service.clone()));
    tokio::spawn(crate::photos::run(service.clone()));
    tokio::spawn(jobs::scrub::run(service.clone()));
    let passed = CancellationToken::new();
    tokio::spawn(jobs::maintenance::run(service.clone(), passed.clone()));
    if first_start {
        // It takes a moment, and under a tiny retention would take the very first events.
        tokio::time::timeout(FIRST_PASS, passed.cancelled()).await.ok();
    }
    let serving = tokio::spawn(listener::serve(
        listener,
        tls.as_ref().map(Tls::acceptor),
        listener::Admission::new(&config),
        router,
        stopping.clone(),
    ));

    tracing::info!(%url, node = %groups.host.node_id(), data = config.data.to_str(), "ready");
    let site = config.public_url.as_ref().unwrap_or(&url);
    let setup = service.setup_code().await?.map(|code| format!("{site}/#/setup/{code}"));
    greet(&url, data, tls.as_ref(), first_start, (setup, groups.accord().pairing.as_ref()));
    data.announce(&url)?;

    let failure = tokio::select! {
        () = stop => None,
        cause = groups.host.failed() => Some(cause),
        ended = &mut membership => {
            ended?;
            tracing::warn!("{}", cluster::REMOVED);
            None
        }
    };
    tracing::info!("stopping");
    data.withdraw();
    stopping.cancel();
    // The node goes on voting while its requests end, and may be elected again meanwhile.
    groups.host.abdicate().await;
    serving.await?;
    tokio::time::timeout(LAST_WRITE, service.write_audit()).await.ok();
    groups.host.abdicate().await;
    match failure {
        Some(cause) => bail!("stopped, so that nothing wrong is stored: {cause}"),
        None => Ok(()),
    }
}

/// What each node does for itself, whichever groups it leads.
async fn chores(service: Arc<Service>, data: DataDir) {
    let rescue = rescue::watch(service.clone(), data);
    let crowding = service.crowding.watch(&service.groups.hints);
    tokio::join!(service.keep_audit_written(), service.keep_limits_tidy(), rescue, crowding);
}

fn bind(config: &Config) -> std::io::Result<tokio::net::TcpListener> {
    // After an outage every device comes back at once.
    const BACKLOG: u32 = 8192;
    let socket = if config.listen.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    // Accepted sockets inherit these. The second finds devices that vanished without a word.
    socket.set_nodelay(true)?;
    socket.set_keepalive(true)?;
    socket.bind(config.listen)?;
    socket.listen(BACKLOG)
}

fn greet(
    url: &str,
    data: &DataDir,
    tls: Option<&Tls>,
    first_start: bool,
    (setup, pairing): (Option<String>, Option<&Pairing>),
) {
    let pin = tls.and_then(|tls| tls.own_fingerprint);
    let mut text = format!("Tidemark is serving at {url}\n");
    if let Some(link) = setup {
        text += &format!(
            "\nTo use it in a browser, choose a password here. The link works once, for an hour:\n\n    {link}\n"
        );
    }
    if first_start {
        let flag = pin.map(|pin| format!(" --fingerprint {pin}")).unwrap_or_default();
        let token = data.admin_token().display().to_string().replace('\'', r"'\''");
        text += &format!(
            "\nThe account \"admin\" is ready. Sign in, and sync a folder:\n\n    \
             tidemark login {url}{flag} < '{token}'\n    tidemark sync ~/Tidemark\n\n\
             Keep a copy of {} somewhere safe. No stored file can be read without it.\n\
             To back everything up, see `tidemark admin backup --help`.\n",
            data.master_key().display()
        );
    } else if let Some(pin) = pin {
        text += &format!("Its certificate's fingerprint is {pin}\n");
    }
    if let Some([own, other]) = pairing.map(|pairing| &pairing.terms.names) {
        text += &format!(
            "This is the region {own}, paired with {other}. Both take the same accounts and tokens; \
             see `tidemark region status`.\n"
        );
    }
    // Nobody may be reading, and that is no reason to stop serving.
    std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()).ok();
}
