//! `tidemark admin`.

use anyhow::Result;
use serde_json::json;
use tidemark_client::Client;
use tidemark_protocol::TokenId;
use tidemark_protocol::wire::{
    Account, Accounts, Credential, NewAccount, NewToken, Role, Token, Tokens,
};

use super::connection;
use super::output::{Output, local_time, note, table};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make and list accounts
    #[command(subcommand)]
    User(UserCommand),
    /// Make, list and revoke an account's tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Run one pass of collection now, and wait for it
    Gc(super::upkeep::Gc),
    /// Read back every retained version, and name the files that damage touches
    Verify,
    /// Change where content is kept
    #[command(subcommand)]
    Store(super::store::Command),
}

#[derive(clap::Subcommand)]
pub(super) enum UserCommand {
    /// Make an account, and print its first token
    Add {
        name: String,
        /// Let it run `admin` commands
        #[arg(long)]
        admin: bool,
    },
    /// List the accounts
    List,
    /// Show or set how much an account may store
    Quota(super::usage::Quota),
}

#[derive(clap::Subcommand)]
pub(super) enum TokenCommand {
    /// Make a token for one of an account's devices, and print it
    Add {
        user: String,
        /// Names the token, and the versions and conflicted copies that it makes
        device: String,
    },
    /// List an account's tokens
    List { user: String },
    /// Make a token stop working
    Revoke {
        /// As `tidemark admin token list` shows it
        token_id: TokenId,
    },
}

impl Command {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let client = connection::client()?;
        match self {
            Self::User(command) => command.run(&client, out).await,
            Self::Token(command) => command.run(&client, out).await,
            Self::Store(command) => command.run(&client, out).await,
            Self::Gc(args) => args.run(&client, out).await,
            Self::Verify => super::upkeep::verify(&client, out).await,
        }
    }
}

impl UserCommand {
    async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::Add { name, admin } => {
                let role = if admin { Role::Admin } else { Role::User };
                show_once(&client.create_account(&NewAccount { name, role }).await?, out)
            }
            Self::Quota(args) => args.run(client, out).await,
            Self::List => {
                let accounts = client.accounts().await?;
                let row = |it: &Account| {
                    let role = if it.role == Role::Admin { "admin" } else { "user" }.to_owned();
                    [it.account_id.to_string(), local_time(it.created_at), role, it.name.clone()]
                };
                let lines = table(["ID", "CREATED", "ROLE", "NAME"], accounts.iter().map(row));
                out.result(&Accounts { accounts, next_page: None }, lines)
            }
        }
    }
}

impl TokenCommand {
    async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::Add { user, device } => {
                show_once(&client.create_token(&user, &NewToken { device }).await?, out)
            }
            Self::List { user } => {
                let tokens = client.tokens(&user).await?;
                let row = |it: &Token| {
                    [it.token_id.to_string(), local_time(it.created_at), it.device.clone()]
                };
                let lines = table(["ID", "CREATED", "DEVICE"], tokens.iter().map(row));
                out.result(&Tokens { tokens }, lines)
            }
            Self::Revoke { token_id } => {
                client.revoke_token(token_id).await?;
                out.result(&json!({ "tokenId": token_id }), [format!("Revoked {token_id}")])
            }
        }
    }
}

/// Stdout gets the token alone, so that it can be piped to `tidemark login`.
fn show_once(credential: &Credential, out: Output) -> Result<()> {
    if !out.is_json() {
        note("Give this token to `tidemark login`. It is shown only once.");
    }
    out.result(credential, [&credential.token])
}
