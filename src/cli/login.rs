//! `tidemark login`. The token is asked for only once every URL is known to be trustworthy.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use console::Term;
use serde_json::json;
use tidemark_client::{Client, Config, Error, Fingerprint, ServerUrl};
use tidemark_protocol::Code;

use super::connection::{self, Login};
use super::output::{Output, note};

/// Someone is waiting, and has more likely mistyped than met an outage.
const PATIENCE: Duration = Duration::from_secs(2);

/// Far more than a token; a wrong file on stdin is not read to its end.
const STDIN_BYTES: u64 = 4096;

#[derive(clap::Args)]
#[command(after_help = "The token comes from TIDEMARK_TOKEN, or else from stdin or a prompt.")]
pub(super) struct Args {
    /// The server's URL; for a cluster, several with commas
    url: String,
    /// Trust the certificate with this fingerprint, and do not ask
    #[arg(long, value_name = "sha256:HEX", value_delimiter = ',')]
    fingerprint: Vec<Fingerprint>,
    /// Send the token over plain HTTP even to another host
    #[arg(long)]
    allow_http: bool,
}

impl Args {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let config = Config::new(connection::parse_list(&self.url)?, "");
        let mut config = connection::with_environment(Config { patience: PATIENCE, ..config })?;
        config.allow_http |= self.allow_http;
        if !self.fingerprint.is_empty() {
            config.fingerprints = self.fingerprint;
        }
        let may_ask = config.fingerprints.is_empty();
        while let Err(error) = probe(&config).await {
            match &error {
                Error::Certificate { url, fingerprint, reason }
                    if may_ask && is_accepted(url, *fingerprint, reason)? =>
                {
                    config.fingerprints.push(*fingerprint);
                }
                _ => return Err(error.into()),
            }
        }

        config.token = token()?;
        let client = Client::new(config.clone())?;
        let me = client.me().await?;
        let saved_in = Login::save(config)?.display().to_string();
        let line = format!("Logged in to {} as {}. Saved in {saved_in}", client.url(), me.name);
        let result = json!({ "accountId": me.account_id, "name": me.name, "savedIn": saved_in });
        out.result(&result, [line])
    }
}

/// Checks that each URL answers as a Tidemark server, under a certificate that is trusted.
async fn probe(config: &Config) -> Result<(), Error> {
    for url in &config.urls {
        match Client::new(Config { urls: vec![url.clone()], ..config.clone() })?.me().await {
            Err(error) if error.code() != Some(Code::Unauthorized) => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// Whether the user accepts the certificate, now or at an earlier login.
fn is_accepted(url: &ServerUrl, fingerprint: Fingerprint, reason: &str) -> Result<bool> {
    // A login that cannot be read is about to be replaced.
    let earlier = Login::load().ok().flatten().filter(|login| login.urls.contains(url));
    let pinned = earlier.map(|login| login.fingerprints).unwrap_or_default();
    if pinned.contains(&fingerprint) {
        return Ok(true);
    }
    if !pinned.is_empty() {
        let reason = "it has changed since the last login".to_owned();
        bail!(Error::Certificate { url: Box::new(url.clone()), fingerprint, reason });
    }
    let terminal = Term::stderr();
    if !terminal.is_term() {
        return Ok(false);
    }
    note(format_args!("The certificate of {url} is new here: {reason}. Its fingerprint is"));
    note(format_args!("  {fingerprint}"));
    terminal.write_str("Is that the one that the server printed when it started? [y/N] ")?;
    Ok(matches!(terminal.read_line()?.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn token() -> Result<String> {
    if let Some(token) = connection::token_variable()? {
        return Ok(token);
    }
    if !io::stdin().is_terminal() {
        let mut bytes = Vec::new();
        io::stdin().take(STDIN_BYTES).read_to_end(&mut bytes)?;
        return connection::parse_token(&String::from_utf8_lossy(&bytes));
    }
    let terminal = Term::stderr();
    ensure!(terminal.is_term(), "give the token on stdin, or in TIDEMARK_TOKEN");
    terminal.write_str("Token: ")?;
    connection::parse_token(&terminal.read_secure_line()?)
}
