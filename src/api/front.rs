//! How the node looks from outside, for the absolute URLs that it hands out, and who is there.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use axum::extract::FromRequestParts;
use axum::http::header::HOST;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use tidemark_protocol::Code;

use super::{App, Refused};
use crate::auth::Source;
use crate::node::{Config, TlsMode};

pub(crate) struct Front {
    public_url: Option<String>,
    speaks_tls: bool,
    behind_proxy: bool,
    /// Only this machine can connect.
    pub(super) is_private: bool,
}

impl Front {
    pub(crate) fn new(config: &Config, speaks_tls: bool) -> Self {
        let behind_proxy = config.tls == TlsMode::Proxy;
        let is_private = config.listen.ip().is_loopback() && !behind_proxy;
        Self { public_url: config.public_url.clone(), speaks_tls, behind_proxy, is_private }
    }

    /// Whether clients reach it under TLS.
    pub(super) fn is_secure(&self) -> bool {
        self.speaks_tls || self.behind_proxy
    }

    /// A proxy puts the address that it saw last. Anything before that is the client's own claim.
    pub(super) fn source(&self, parts: &Parts) -> Source {
        let forwarded = || {
            let header = parts.headers.get_all("x-forwarded-for").iter().next_back()?;
            let last = header.as_bytes().rsplit(|&byte| byte == b',').next()?;
            let last = str::from_utf8(last).ok()?.trim();
            last.parse().ok().or_else(|| Some(last.parse::<SocketAddr>().ok()?.ip()))
        };
        match self.behind_proxy.then(forwarded).flatten() {
            Some(address) => Source(address),
            None => *parts.extensions.get().expect("the listener gives each request its source"),
        }
    }

    /// The public URL's path, which a proxy takes off each request. It is usually empty.
    pub(crate) fn path_prefix(&self) -> &str {
        let rest = self.public_url.as_deref().and_then(|url| url.split_once("://"));
        rest.and_then(|(_, rest)| Some(&rest[rest.find('/')?..])).unwrap_or_default()
    }

    /// Where a client on this machine finds a node that listens on `address`.
    pub(crate) fn own_url(&self, mut address: SocketAddr) -> String {
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        format!("{}://{address}", scheme(self.speaks_tls))
    }
}

fn scheme(tls: bool) -> &'static str {
    if tls { "https" } else { "http" }
}

/// The public URL if one is set, or else the one that this request came to. No slash at the end.
pub(super) struct BaseUrl(pub(super) String);

impl FromRequestParts<App> for BaseUrl {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Refused> {
        let front = &app.front;
        if let Some(url) = &front.public_url {
            return Ok(Self(url.clone()));
        }
        let header = || Authority::try_from(parts.headers.get(HOST)?.as_bytes()).ok();
        match parts.uri.authority().cloned().or_else(header) {
            Some(host) => Ok(Self(format!("{}://{host}", scheme(front.is_secure())))),
            None => Err(Refused::new(Code::InvalidRequest, "this request needs a Host header")),
        }
    }
}

impl FromRequestParts<App> for Source {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Refused> {
        Ok(app.front.source(parts))
    }
}
