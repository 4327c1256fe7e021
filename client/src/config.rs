//! What a [`Client`](crate::Client) needs to know.

use std::fmt;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::{Error, Fingerprint, Result};

/// Has no `Debug`, so that the token stays out of logs.
#[derive(Clone)]
pub struct Config {
    /// Nodes of one service. The client sticks to one until it fails.
    pub urls: Vec<ServerUrl>,
    pub token: String,
    /// If there are any, these certificates are trusted and the system's authorities are not.
    pub fingerprints: Vec<Fingerprint>,
    /// Lets the token travel unencrypted to a host other than this one.
    pub allow_http: bool,
    /// How long a call goes on retrying without progress. With zero it tries each URL once.
    pub patience: Duration,
    /// How long one attempt may go without a byte moving.
    pub stall_timeout: Duration,
    /// In bytes a second, shared by all clones of the client, as is `download_limit`.
    pub upload_limit: Option<NonZeroU64>,
    pub download_limit: Option<NonZeroU64>,
    /// Lets a region that is not the home answer reads, from a copy that may be behind.
    pub accept_stale: bool,
    /// Whether to go to the other region, when sent there or when none of `urls` answers.
    pub follow_regions: bool,
    /// A file in which to remember the other region's URLs, for a run that begins after the region
    /// of `urls` is lost. The token will be sent to what it lists.
    pub memory: Option<PathBuf>,
}

impl Config {
    pub fn new(urls: Vec<ServerUrl>, token: impl Into<String>) -> Self {
        Self {
            urls,
            token: token.into(),
            fingerprints: Vec::new(),
            allow_http: false,
            patience: Duration::from_secs(30),
            stall_timeout: Duration::from_secs(15),
            upload_limit: None,
            download_limit: None,
            accept_stale: false,
            follow_regions: true,
            memory: None,
        }
    }
}

/// A node's base URL, in one spelling. It may have a path, as behind a proxy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ServerUrl(Url);

impl ServerUrl {
    pub fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
            None => false,
        }
    }

    /// Whether others on the network could read what is sent there.
    pub fn is_exposed(&self) -> bool {
        self.0.scheme() == "http" && !self.is_loopback()
    }
}

impl FromStr for ServerUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |why| Error::Invalid(format!("that is not a server's URL: {why}"));
        let text = text.trim();
        let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        if !matches!(scheme.as_deref(), Some("http" | "https")) {
            return Err(invalid("it must start with https:// or http://".to_owned()));
        }
        let url = Url::parse(text.trim_end_matches('/')).map_err(|why| invalid(why.to_string()))?;
        if url.authority().contains('@') || url.query().is_some() || url.fragment().is_some() {
            return Err(invalid("leave out any user name, password, ? or #".to_owned()));
        }
        Ok(Self(url))
    }
}

impl TryFrom<String> for ServerUrl {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<ServerUrl> for String {
    fn from(url: ServerUrl) -> Self {
        url.to_string()
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> ServerUrl {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_url_agree() {
        assert_eq!(url(" HTTPS://Files.Example:443/ "), url("https://files.example"));
        assert_eq!(url("https://files.example/drive/"), url("https://files.example/drive"));
        assert_eq!(url("https://files.example/").to_string(), "https://files.example");
    }

    #[test]
    fn only_plain_http_off_this_host_is_exposed() {
        for text in ["http://localhost:1", "http://127.0.0.2", "http://[::1]", "https://a.example"]
        {
            assert!(!url(text).is_exposed(), "{text}");
        }
        for text in ["http://192.0.2.1", "http://localhost.example", "http://127.0.0.1.example"] {
            assert!(url(text).is_exposed(), "{text}");
        }
    }

    #[test]
    fn a_url_with_no_scheme_or_with_a_password_is_refused() {
        for text in ["localhost:7420", "ftp://a.example", "http://me:secret@a.example", "http://"] {
            let error = text.parse::<ServerUrl>().unwrap_err().to_string();
            assert!(!error.contains("secret"), "{error}");
        }
    }
}
