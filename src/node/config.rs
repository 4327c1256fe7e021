//! The server's settings. Each is a key in the TOML file and a `TIDEMARK_` variable, and a few are
//! flags too. A flag beats a variable, which beats the file.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::{NonZeroU64, NonZeroUsize, ParseIntError};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::http::HeaderValue;
use bytesize::ByteSize;
use etcetera::BaseStrategy;
use tidemark_storage::namespace::{Retention, Trimming};
use tracing_subscriber::EnvFilter;
use url::Url;

use super::cluster::Peering;
use super::port::Addresses;
use super::{Admits, Ticket};
use crate::jobs::backup::Schedule;
use crate::scan::Clamd;
use crate::service::{Allowance, Policy, Timeouts};
use crate::{aws, backup, search};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Config {
    pub(crate) data: PathBuf,
    pub(crate) listen: SocketAddr,
    /// A folder in `data`, if none.
    pub(crate) store: Option<Url>,
    pub(crate) instance_credentials: bool,
    /// With no slash at the end.
    pub(crate) public_url: Option<String>,
    pub(crate) tls: TlsMode,
    /// The operator's certificate chain and its key, in PEM.
    pub(crate) certificate: Option<(PathBuf, PathBuf)>,
    pub(crate) cors_origins: Vec<HeaderValue>,
    pub(crate) connections: u32,
    /// The default depends on whether a proxy is in front.
    pub(crate) connections_per_address: Option<u32>,
    pub(crate) peering: Peering,
    pub(super) region_addresses: Addresses,
    pub(super) pair: Option<Ticket>,
    /// How many entries each Raft log keeps, if not the default.
    pub(crate) log_entries: Option<NonZeroU64>,
    pub(crate) policy: Policy,
    pub(crate) backup: Option<Schedule>,
    pub(crate) search: search::Settings,
    pub(crate) clamd: Option<Clamd>,
    pub(crate) log: String,
    pub(crate) log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TlsMode {
    /// Off loopback, or when there is a certificate.
    Auto,
    Always,
    /// A proxy in front does the TLS.
    Proxy,
}

#[derive(Clone, Copy)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

impl Config {
    /// `flags` are the settings that the command line gave, by key.
    pub(crate) fn load(
        file: Option<&Path>,
        flags: Vec<(&'static str, Option<String>)>,
    ) -> Result<Self> {
        let mut from = Sources::new(file, flags)?;
        let on_terminal = std::io::stderr().is_terminal();
        let config = Self {
            data: from.get("data", path)?.map_or_else(default_data, Ok)?,
            listen: from.get("listen", address)?.unwrap_or(([127, 0, 0, 1], 7420).into()),
            store: from.get("store", aws::store_url)?,
            instance_credentials: from.get("instance_credentials", switch)?.unwrap_or(false),
            public_url: from
                .get("public_url", web_url)?
                .map(|url| url.as_str().trim_end_matches('/').to_owned()),
            tls: from
                .get(
                    "tls",
                    choice(&[
                        ("auto", TlsMode::Auto),
                        ("always", TlsMode::Always),
                        ("proxy", TlsMode::Proxy),
                    ]),
                )?
                .unwrap_or(TlsMode::Auto),
            certificate: match (from.get("tls_cert", path)?, from.get("tls_key", path)?) {
                (Some(chain), Some(key)) => Some((chain, key)),
                (None, None) => None,
                _ => bail!("the settings tls_cert and tls_key go together"),
            },
            cors_origins: from.get("cors_origins", origins)?.unwrap_or_default(),
            connections: from.get("connections", amount)?.unwrap_or(200_000),
            connections_per_address: from.get("connections_per_address", amount)?,
            peering: Peering {
                addresses: Addresses {
                    listen: from.get("peer_listen", address)?,
                    advertise: from.get("peer_advertise", peer_address)?,
                },
                zone: from.get("zone", zone)?,
                join: from.get("join", |text| Admits::Node.parse(text))?,
            },
            region_addresses: Addresses {
                listen: from.get("region_listen", address)?,
                advertise: from.get("region_advertise", peer_address)?,
            },
            pair: from.get("pair", |text| Admits::Region.parse(text))?,
            log_entries: from.get("log_entries", count)?,
            policy: policy(&mut from)?,
            backup: schedule(&mut from)?,
            search: search_settings(&mut from)?,
            clamd: from.get("clamd", str::parse)?,
            log: from.get("log", log_filter)?.unwrap_or_else(|| "tidemark=info".into()),
            log_format: from
                .get("log_format", choice(&[("text", LogFormat::Text), ("json", LogFormat::Json)]))?
                .unwrap_or(if on_terminal { LogFormat::Text } else { LogFormat::Json }),
        };
        from.finish()?;
        ensure!(
            config.tls != TlsMode::Proxy || config.certificate.is_none(),
            "with tls = \"proxy\" the proxy holds the certificate; remove tls_cert and tls_key"
        );
        Ok(config)
    }
}

fn allowance(from: &mut Sources) -> Result<Allowance> {
    let timeout = |text: &str| {
        let within = |time: &Duration| !time.is_zero() && time.as_secs() <= 24 * 60 * 60;
        Some(duration(text)?).filter(within).context("expected more than zero, and at most a day")
    };
    Ok(Allowance {
        requests_per_second: from.get("account_requests_per_second", amount)?.unwrap_or(5000),
        bulk_per_minute: from.get("account_bulk_per_minute", amount)?.unwrap_or(120),
        transfers: from.get("account_transfers", amount)?.unwrap_or(64),
        long_polls: from.get("account_long_polls", amount)?.unwrap_or(2000),
        timeouts: Timeouts {
            sending: from.get("client_timeout", timeout)?.unwrap_or(Duration::from_secs(60)),
        },
    })
}

fn search_settings(from: &mut Sources) -> Result<search::Settings> {
    // It may hold a password, which the error must not repeat.
    let url = |text: &str| web_url(text).ok().context("expected a URL such as http://search:9200");
    let text_limit = |text: &str| {
        Some(size(text)?).filter(|bytes| *bytes <= 64 << 20).context("expected at most 64MiB")
    };
    Ok(search::Settings {
        is_on: from.get("search", switch)?.unwrap_or(true),
        url: from.get("search_url", url)?,
        text_bytes: from.get("search_text_limit", text_limit)?.unwrap_or(8 << 20) as usize,
    })
}

fn switch(text: &str) -> Result<bool> {
    choice(&[("true", true), ("false", false)])(text)
}

fn amount(text: &str) -> Result<u32> {
    Ok(count::<NonZeroU64>(text)?.get().try_into().unwrap_or(u32::MAX))
}

fn policy(from: &mut Sources) -> Result<Policy> {
    const MINUTE: Duration = Duration::from_secs(60);
    let history = from.get("retention", duration)?.unwrap_or(30 * DAY);
    let trimmings = [("retention", Trimming::Retention), ("passed", Trimming::Passed)];
    Ok(Policy {
        retention: Retention {
            history,
            grace: from.get("gc_grace", duration)?.unwrap_or(DAY),
            uploads: from.get("upload_expiry", duration)?.unwrap_or(history.min(7 * DAY)),
            events: from.get("event_limit", count)?.map_or(1_000_000, NonZeroU64::get),
            trimming: from.get("trim_events", choice(&trimmings))?.unwrap_or(Trimming::Retention),
            consumer_hold: from.get("consumer_hold", duration)?.unwrap_or(7 * DAY),
        },
        cdn_cache: from.get("cdn_cache", switch)?.unwrap_or(false),
        allowance: allowance(from)?,
        gc_interval: from.get("gc_interval", duration)?.unwrap_or(60 * MINUTE),
        scrub_interval: from.get("scrub_interval", duration)?.unwrap_or(30 * DAY),
        scrub_bytes_per_second: from.get("scrub_rate", size)?.unwrap_or(8 << 20),
        quota: from.get("quota", size)?,
        uncommitted_bytes: from.get("uncommitted_limit", size)?.unwrap_or(2 << 40),
        signed_url_ttl: from.get("signed_url_ttl", duration)?.unwrap_or(15 * MINUTE),
    })
}

struct Sources {
    flags: BTreeMap<&'static str, String>,
    /// Keys leave it as they are read, so that what remains is unknown.
    file: BTreeMap<String, toml::Value>,
    file_name: String,
    known: Vec<&'static str>,
}

impl Sources {
    fn new(file: Option<&Path>, flags: Vec<(&'static str, Option<String>)>) -> Result<Self> {
        let file_name = file.map(|file| file.display().to_string()).unwrap_or_default();
        let read = |file| Ok::<toml::Table, anyhow::Error>(std::fs::read_to_string(file)?.parse()?);
        let table = file
            .map(read)
            .transpose()
            .with_context(|| format!("cannot read the settings in {file_name}"))?;
        let mut file = BTreeMap::new();
        for (key, value) in table.unwrap_or_default() {
            let twice = file.insert(key.to_lowercase().replace('-', "_"), value).is_some();
            ensure!(!twice, "{file_name} sets {key:?} twice");
        }
        let flags = flags.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        Ok(Self { flags, file, file_name, known: Vec::new() })
    }

    fn get<T>(
        &mut self,
        key: &'static str,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.known.push(key);
        let variable = format!("TIDEMARK_{}", key.to_uppercase());
        let in_environment = std::env::var_os(&variable).filter(|text| !text.is_empty());
        let (text, source) = match (self.flags.remove(key), in_environment, self.file.remove(key)) {
            (Some(text), _, _) => (text, format!("--{}", key.replace('_', "-"))),
            (_, Some(text), _) => {
                (text.into_string().map_err(|_| anyhow!("{variable} is not UTF-8"))?, variable)
            }
            (_, _, Some(value)) => (as_text(value), format!("{key} in {}", self.file_name)),
            _ => return Ok(None),
        };
        parse(text.trim()).map(Some).with_context(|| format!("{source} is not valid"))
    }

    fn finish(self) -> Result<()> {
        match self.file.keys().next() {
            Some(key) => bail!(
                "{} has the unknown setting {key:?}; the settings are {}",
                self.file_name,
                self.known.join(", ")
            ),
            None => Ok(()),
        }
    }
}

/// A value from the file, as it would be written in a variable.
fn as_text(value: toml::Value) -> String {
    match value {
        toml::Value::String(text) => text,
        toml::Value::Array(items) => items.into_iter().map(as_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

fn default_data() -> Result<PathBuf> {
    let folders =
        etcetera::choose_base_strategy().context("there is no home folder; give --data")?;
    Ok(folders.data_dir().join("tidemark"))
}

fn path(text: &str) -> Result<PathBuf> {
    match (text.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => Ok(home.join(rest)),
        _ => Ok(std::path::absolute(text)?),
    }
}

fn address(text: &str) -> Result<SocketAddr> {
    let found =
        text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.with_context(|| format!("expected HOST:PORT, such as 0.0.0.0:7420, not {text:?}"))
}

/// A name is kept as it is, and looked up at each connection.
fn peer_address(text: &str) -> Result<String> {
    let is_reachable = |(host, port): (&str, &str)| {
        let is_host = url::Host::parse(host).is_ok() && !matches!(host, "0.0.0.0" | "[::]");
        is_host && port.parse::<u16>().is_ok_and(|port| port > 0)
    };
    ensure!(
        text.rsplit_once(':').is_some_and(is_reachable),
        "expected the HOST:PORT that other nodes dial, such as node1.example.org:17420, not {text:?}"
    );
    Ok(text.to_lowercase())
}

fn zone(text: &str) -> Result<String> {
    let label = tidemark_storage::control::check_label("a zone's name", text);
    Ok(label.map_err(|refusal| anyhow!(refusal.detail))?.to_lowercase())
}

/// None unless a place is set.
fn schedule(from: &mut Sources) -> Result<Option<Schedule>> {
    let place = from.get("backup", |text| match text.starts_with("~/") {
        true => backup::place(&path(text)?.to_string_lossy()),
        false => backup::place(text),
    })?;
    let every = from.get("backup_every", duration)?;
    let keep = from.get("backup_keep", count)?;
    let file = from.get("backup_passphrase_file", path)?;
    let passphrase = from.get("backup_passphrase", backup::passphrase)?;
    let Some(place) = place else {
        ensure!(every.is_none() && keep.is_none(), "set backup, to say where the backups go");
        return Ok(None);
    };
    let passphrase = file.map(|file| backup::read_passphrase(&file)).transpose()?.or(passphrase);
    Ok(Some(Schedule {
        place,
        passphrase: passphrase.context("the setting backup needs backup_passphrase_file")?,
        every: every.unwrap_or(DAY),
        keep: keep.unwrap_or(const { NonZeroUsize::new(30).unwrap() }),
    }))
}

fn web_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.with_context(|| format!("expected a URL such as https://files.example.org, not {text:?}"))
}

fn origins(text: &str) -> Result<Vec<HeaderValue>> {
    let origin = |text| match text {
        "*" => Ok(HeaderValue::from_static("*")),
        _ => Ok(web_url(text)?.origin().ascii_serialization().try_into()?),
    };
    text.split(',').map(str::trim).filter(|text| !text.is_empty()).map(origin).collect()
}

/// Letter case counts here: `m` is minutes and `M` is months.
fn duration(text: &str) -> Result<Duration> {
    humantime::parse_duration(text)
        .with_context(|| format!("expected a duration such as 30d, 24h or 90s, not {text:?}"))
}

fn count<T: FromStr<Err = ParseIntError>>(text: &str) -> Result<T> {
    text.parse().with_context(|| format!("expected a count above zero, not {text:?}"))
}

fn size(text: &str) -> Result<u64> {
    let bytes = text.parse::<ByteSize>().ok().map(|size| size.0).filter(|bytes| *bytes > 0);
    bytes.with_context(|| format!("expected a size above zero, such as 10GiB, not {text:?}"))
}

fn log_filter(text: &str) -> Result<String> {
    Ok(EnvFilter::try_new(text)?.to_string())
}

fn choice<T: Copy>(options: &[(&str, T)]) -> impl Fn(&str) -> Result<T> {
    move |text| {
        let chosen = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        let names: Vec<_> = options.iter().map(|(name, _)| *name).collect();
        chosen
            .map(|(_, value)| *value)
            .with_context(|| format!("expected one of {}, not {text:?}", names.join(", ")))
    }
}
