//! `tidemark token` and `tidemark password`, and what `tidemark admin` shares with them.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use console::Term;
use serde_json::json;
use tidemark_client::Client;
use tidemark_protocol::wire::{Credential, NewToken, PasswordChange, Token, Tokens};
use tidemark_protocol::{TokenId, limits};

use super::connection;
use super::output::{Output, local_time, note, table};
use super::remote::NamespaceArg;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make a token for one of your devices, and print it
    Add(New),
    /// List your tokens
    List,
    /// Make a token stop working
    Revoke {
        /// As `tidemark token list` shows it
        token_id: TokenId,
    },
}

#[derive(clap::Args)]
pub(super) struct New {
    /// Names the token, and the versions and conflicted copies that it makes
    device: String,
    /// Let it change nothing
    #[arg(long)]
    read_only: bool,
    /// Let it into this namespace alone; another account's goes by its id
    #[arg(long, value_name = "NAME_OR_ID")]
    namespace: Option<String>,
    /// Let it work only for this long, such as 12h or 90d
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    expires: Option<Duration>,
}

impl New {
    pub(super) async fn resolve(self, client: &Client) -> Result<NewToken> {
        let Self { device, read_only, namespace, expires } = self;
        let namespace_id = match namespace.as_deref().map(|text| text.trim().parse()) {
            None => None,
            Some(Ok(id)) => Some(id),
            Some(Err(_)) => Some(NamespaceArg { namespace }.resolve(client).await?.namespace_id),
        };
        Ok(NewToken { device, read_only, namespace_id, expires_in: expires.map(|it| it.as_secs()) })
    }
}

impl Command {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let client = connection::client()?;
        match self {
            Self::Add(new) => {
                show_once(&client.create_own_token(&new.resolve(&client).await?).await?, out)
            }
            Self::List => list(&client, client.own_tokens().await?, out).await,
            Self::Revoke { token_id } => {
                client.revoke_own_token(token_id).await?;
                revoked(token_id, out)
            }
        }
    }
}

/// Stdout gets the token alone, so that it can be piped to `tidemark login`.
pub(super) fn show_once(credential: &Credential, out: Output) -> Result<()> {
    if !out.is_json() {
        note("Give this token to `tidemark login`. It is shown only once.");
    }
    out.result(credential, [&credential.token])
}

pub(super) async fn list(client: &Client, tokens: Vec<Token>, out: Output) -> Result<()> {
    let in_use = client.me().await?.token_id;
    let row = |it: &Token| {
        [
            it.token_id.to_string(),
            local_time(it.created_at),
            it.expires_at.map_or("never".into(), local_time),
            if it.read_only { "read" } else { "write" }.into(),
            it.namespace_id.map_or("all".into(), |id| id.to_string()),
            format!("{}{}", it.device, if it.token_id == in_use { " (this one)" } else { "" }),
        ]
    };
    let heading = ["ID", "CREATED", "EXPIRES", "MAY", "NAMESPACE", "DEVICE"];
    let lines = table(heading, tokens.iter().map(row));
    out.result(&Tokens { tokens }, lines)
}

pub(super) fn revoked(token_id: TokenId, out: Output) -> Result<()> {
    out.result(&json!({ "tokenId": token_id }), [format!("Revoked {token_id}")])
}

#[derive(clap::Args)]
#[command(
    after_help = "Off a terminal, stdin has the current password, if there is one, and then \
    the new one, each on a line."
)]
pub(super) struct PasswordArgs {
    /// Also revoke all your tokens but this one
    #[arg(long)]
    revoke_tokens: bool,
}

impl PasswordArgs {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let (client, mut input) = (connection::client()?, Passwords::new()?);
        let me = client.me().await?;
        let current_password =
            me.has_password.then(|| input.ask("Current password")).transpose()?;
        let (password, revoke_tokens) = (input.ask_new()?, self.revoke_tokens);
        client
            .change_password(&PasswordChange { current_password, password, revoke_tokens })
            .await?;
        out.result(&json!({ "name": me.name }), [format!("Set the password of {}", me.name)])
    }
}

/// Passwords come from a prompt, or else from the lines of stdin. An argument would show in `ps`.
pub(super) struct Passwords(Option<std::vec::IntoIter<String>>);

impl Passwords {
    pub(super) fn new() -> Result<Self> {
        if io::stdin().is_terminal() {
            return Ok(Self(None));
        }
        let mut text = String::new();
        let read = io::stdin().take(4 * limits::SIGN_IN_BYTES as u64).read_to_string(&mut text);
        read.context("cannot read a password from stdin; it must be UTF-8")?;
        // Spaces may belong to a password, so only what editors add is dropped.
        let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']);
        let lines = Vec::from_iter(lines.filter(|line| !line.is_empty()).map(str::to_owned));
        Ok(Self(Some(lines.into_iter())))
    }

    pub(super) fn ask(&mut self, prompt: &str) -> Result<String> {
        if let Some(lines) = &mut self.0 {
            return lines.next().with_context(|| format!("stdin has no line for \"{prompt}\""));
        }
        let terminal = Term::stderr();
        ensure!(terminal.is_term(), "give the password on stdin");
        terminal.write_str(&format!("{prompt}: "))?;
        Ok(terminal.read_secure_line()?)
    }

    pub(super) fn ask_new(&mut self) -> Result<String> {
        let password = self.ask("New password")?;
        ensure!(self.0.is_some() || self.ask("Again")? == password, "those two differ");
        Ok(password)
    }
}
