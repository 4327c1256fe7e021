//! `tidemark admin user`, `token` and `recover`.

use anyhow::Result;
use tidemark_client::Client;
use tidemark_protocol::TokenId;
use tidemark_protocol::wire::{Account, Accounts, NewAccount, PasswordReset, Role};

use super::output::{Output, local_time, table};
use super::tokens::{self, Passwords, show_once};

#[derive(clap::Subcommand)]
pub(super) enum UserCommand {
    /// Make an account, and print its first token
    Add {
        name: String,
        /// Let it run `admin` commands
        #[arg(long)]
        admin: bool,
        /// Also give it a password, from a prompt or stdin
        #[arg(long)]
        password: bool,
    },
    /// List the accounts
    List,
    /// Show or set how much an account may store
    Quota(super::usage::Quota),
    /// Set an account's password, from a prompt or stdin
    Password {
        name: String,
        /// Also revoke all its tokens, as after a theft
        #[arg(long)]
        revoke_tokens: bool,
    },
    /// Make an account an admin, or a user
    Role {
        name: String,
        #[arg(value_parser = ["admin", "user"], ignore_case = true)]
        role: String,
    },
    /// Stop an account's tokens and password from working
    Disable { name: String },
    /// Let them work again
    Enable { name: String },
    /// Delete an account; its files are destroyed once the retention window has passed
    Delete { name: String },
    /// Bring back a deleted account, until then
    Undelete { name: String },
}

impl UserCommand {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<()> {
        let account = match self {
            Self::Add { name, admin, password } => {
                let password = password.then(|| Passwords::new()?.ask_new()).transpose()?;
                let new = NewAccount { name, role: role_of(admin), password };
                return show_once(&client.create_account(&new).await?, out);
            }
            Self::Quota(args) => return args.run(client, out).await,
            Self::List => {
                let accounts = client.accounts().await?;
                let lines = describe(&accounts);
                return out.result(&Accounts { accounts, next_page: None }, lines);
            }
            Self::Password { name, revoke_tokens } => {
                let password = Passwords::new()?.ask_new()?;
                client.reset_password(&name, &PasswordReset { password, revoke_tokens }).await?
            }
            Self::Role { name, role } => {
                client.set_role(&name, role_of(role.eq_ignore_ascii_case("admin"))).await?
            }
            Self::Disable { name } => client.disable_account(&name).await?,
            Self::Enable { name } => client.enable_account(&name).await?,
            Self::Delete { name } => client.delete_account(&name).await?,
            Self::Undelete { name } => client.undelete_account(&name).await?,
        };
        out.result(&account, describe(std::slice::from_ref(&account)))
    }
}

fn role_of(is_admin: bool) -> Role {
    if is_admin { Role::Admin } else { Role::User }
}

fn describe(accounts: &[Account]) -> Vec<String> {
    let row = |it: &Account| {
        let state = match it.purge_at {
            Some(time) => format!("deleted; can be undeleted until {}", local_time(time)),
            None if it.disabled => "disabled".into(),
            None => "active".into(),
        };
        let (id, role) = (it.account_id.to_string(), it.role.as_str().into());
        [id, local_time(it.created_at), role, state, it.name.clone()]
    };
    table(["ID", "CREATED", "ROLE", "STATE", "NAME"], accounts.iter().map(row))
}

#[derive(clap::Subcommand)]
pub(super) enum TokenCommand {
    /// Make a token for one of an account's devices, and print it
    Add {
        user: String,
        #[command(flatten)]
        new: tokens::New,
    },
    /// List an account's tokens
    List { user: String },
    /// Make a token stop working
    Revoke {
        /// As `tidemark admin token list` shows it
        token_id: TokenId,
    },
}

impl TokenCommand {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::Add { user, new } => {
                show_once(&client.create_token(&user, &new.resolve(client).await?).await?, out)
            }
            Self::List { user } => tokens::list(client, client.tokens(&user).await?, out).await,
            Self::Revoke { token_id } => {
                client.revoke_token(token_id).await?;
                tokens::revoked(token_id, out)
            }
        }
    }
}

#[cfg(feature = "server")]
#[derive(clap::Args)]
pub(super) struct Recover {
    /// The account to make an admin that works; it is made if need be
    #[arg(default_value = "admin")]
    name: String,
    /// The data folder of any node, running or not
    #[arg(long, value_name = "DIR", env = "TIDEMARK_DATA")]
    data: std::path::PathBuf,
}

#[cfg(feature = "server")]
impl Recover {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let (token, works) = crate::node::recover_admin(&self.data, &self.name).await?;
        super::output::note(if works {
            "Give this token to `tidemark login`. It is shown only once."
        } else {
            "This token will work once that node is running, with a quorum. It is shown only once."
        });
        out.result(&serde_json::json!({ "token": token, "active": works }), [&token])
    }
}
