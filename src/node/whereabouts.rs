//! Where this node's store is: where the settings say, unless it has been moved from there.
//!
//! A move is recorded in the data folder, with the keys that it was given, so that a restart with the
//! same flags finds the content.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use tidemark_storage::content::StoreOptions;
use url::Url;

use super::Config;
use super::data::DataDir;
use crate::aws;

type Variables = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
struct Moved {
    format: u8,
    /// What the settings said at the time.
    from: String,
    to: String,
    aws: Variables,
}

#[derive(Clone)]
pub(crate) struct Whereabouts {
    data: DataDir,
    configured: Url,
    instance_credentials: bool,
}

impl Whereabouts {
    pub(super) fn new(config: &Config, data: &DataDir) -> Result<Self> {
        let default = || {
            Url::from_file_path(data.default_store())
                .map_err(|()| anyhow!("the data folder has no URL"))
        };
        let configured = config.store.clone().map_or_else(default, Ok)?;
        Ok(Self {
            data: data.clone(),
            configured,
            instance_credentials: config.instance_credentials,
        })
    }

    pub(super) fn current(&self) -> Result<StoreOptions> {
        let path = self.data.moved_store();
        let moved = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            bytes => Some(parse(bytes).with_context(|| format!("cannot read {}", path.display()))?),
        };
        let (configured, own) = (self.configured.clone(), aws::variables());
        Ok(match moved {
            // The settings have not caught up, so their keys may be the old store's too.
            Some(moved) if moved.from == configured.as_str() => {
                self.options(moved.to.parse()?, [moved.aws, own])
            }
            Some(moved) if moved.to == configured.as_str() => {
                self.options(configured, [own, moved.aws])
            }
            _ => self.options(configured, [own, Variables::new()]),
        })
    }

    pub(crate) fn destination(&self, url: &str, aws: Variables) -> Result<StoreOptions> {
        Ok(self.options(aws::store_url(url.trim())?, [aws, aws::variables()]))
    }

    /// Never falls back on the store's variables: they could send a backup to the store's provider.
    pub(crate) fn backup_place(&self, url: &str, aws: Variables) -> Result<StoreOptions> {
        Ok(self.options(aws::store_url(url.trim())?, [aws, Variables::new()]))
    }

    /// A `WITNESS_AWS_` variable takes the place of what the pair has agreed on, as after a change of
    /// keys, or for an endpoint that is nearer.
    pub(crate) fn witness(&self, url: &str, mut aws: Variables) -> Result<StoreOptions> {
        aws.extend(aws::variables_after("WITNESS_"));
        self.backup_place(url, aws)
    }

    /// Blocks until it is durable.
    pub(crate) fn record(&self, to: &StoreOptions) -> Result<()> {
        // The environment's own keys will be there at the next start too.
        let aws = if to.aws == aws::variables() { Variables::new() } else { to.aws.clone() };
        let moved =
            Moved { format: 1, from: self.configured.to_string(), to: to.url.to_string(), aws };
        self.data.write(&self.data.moved_store(), &serde_json::to_string_pretty(&moved)?)
    }

    /// Takes one set of variables whole, so that one store's keys never go to another's endpoint.
    fn options(&self, url: Url, [preferred, other]: [Variables; 2]) -> StoreOptions {
        let aws = if preferred.contains_key("AWS_ACCESS_KEY_ID") || other.is_empty() {
            preferred
        } else {
            other
        };
        StoreOptions { url, aws, instance_credentials: self.instance_credentials }
    }
}

fn parse(bytes: std::io::Result<Vec<u8>>) -> Result<Moved> {
    let moved: Moved = serde_json::from_slice(&bytes?)?;
    anyhow::ensure!(moved.format == 1, "it has the unknown format {}", moved.format);
    Ok(moved)
}
