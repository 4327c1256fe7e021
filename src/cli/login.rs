//! `tidemark login`. A secret is asked for only once every URL is known to be trustworthy.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use console::Term;
use serde_json::json;
use tidemark_client::{Client, Config, Error, Fingerprint, ServerUrl};
use tidemark_protocol::Code;
use tidemark_protocol::wire::SignIn;

use super::connection::{self, Login};
use super::output::{Output, note};
use super::tokens::Passwords;

/// Someone is waiting, and has more likely mistyped than met an outage.
const PATIENCE: Duration = Duration::from_secs(2);

/// Far more than a token; a wrong file on stdin is not read to its end.
const STDIN_BYTES: u64 = 4096;

#[derive(clap::Args)]
#[command(
    after_help = "With --user, the password comes from stdin or a prompt. Otherwise a token \
    comes from TIDEMARK_TOKEN or stdin, or a prompt asks for either."
)]
pub(super) struct Args {
    /// The server's URL; for a cluster, several with commas
    url: String,
    /// Sign in with this account's password
    #[arg(long, short, value_name = "NAME")]
    user: Option<String>,
    /// Names the token that a password gets [default: this host's name]
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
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

        config.token = match self.user.map_or_else(proof, |name| Ok(Proof::PasswordOf(name)))? {
            Proof::Token(token) => token,
            Proof::PasswordOf(name) => sign_in(&config, name, self.device).await?,
        };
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
        match Client::new(Config { urls: vec![url.clone()], memory: None, ..config.clone() })?
            .me()
            .await
        {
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

enum Proof {
    Token(String),
    PasswordOf(String),
}

fn proof() -> Result<Proof> {
    if let Some(token) = connection::token_variable()? {
        return Ok(Proof::Token(token));
    }
    if !io::stdin().is_terminal() {
        let mut bytes = Vec::new();
        io::stdin().take(STDIN_BYTES).read_to_end(&mut bytes)?;
        return connection::parse_token(&String::from_utf8_lossy(&bytes)).map(Proof::Token);
    }
    let terminal = Term::stderr();
    ensure!(terminal.is_term(), "give the token on stdin, or in TIDEMARK_TOKEN");
    terminal.write_str("Account name (or nothing, to give a token): ")?;
    let name = terminal.read_line()?;
    if !name.trim().is_empty() {
        return Ok(Proof::PasswordOf(name));
    }
    terminal.write_str("Token: ")?;
    connection::parse_token(&terminal.read_secure_line()?).map(Proof::Token)
}

/// Gives a new token. It does not wait out a rate limit, whose message says how long that is.
async fn sign_in(config: &Config, name: String, device: Option<String>) -> Result<String> {
    let device = super::sync::device_name(device.as_deref())?;
    let request = SignIn { name, password: Passwords::new()?.ask("Password")?, device };
    let client = Client::new(Config { patience: Duration::ZERO, ..config.clone() })?;
    match client.sign_in(&request).await {
        Err(error) if error.code() == Some(Code::Unauthorized) => {
            bail!("{error}; an admin can set a password with `tidemark admin user password`")
        }
        outcome => Ok(outcome?.token),
    }
}
