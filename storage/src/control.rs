//! The control machine: the cluster's identity and topology, its accounts and their tokens, and the
//! list of namespaces with the shard that holds each. Every node keeps a copy.

mod passes;
mod quota;
mod records;
mod topology;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::Role;
use tidemark_protocol::{AccountId, Code, NamespaceId, TokenId, limits};
use tidemark_raft::{Fault, Machine, Stamp, kv};
use tokio::sync::watch;

pub use self::quota::{Quota, QuotaRound};
use self::records::keys;
pub use self::records::{Account, Bounds, Cluster, Namespace, Reader, Token};
pub use self::topology::{Edit, Node, Topology, Voters};
use crate::error::{Result, refuse, reply};
use crate::{Claim, Clock, Refusal, receipt};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// Only advances the clock.
    Tick,
    /// Does nothing if the cluster has been founded.
    Found(Cluster),
    /// A namespace is created in its shard first, so that whatever is listed here works.
    AddAccount {
        account: Account,
        home: Namespace,
        token: Token,
    },
    AddNamespace {
        namespace: Namespace,
        claim: Option<Claim>,
    },
    AddToken(Token),
    RevokeToken(TokenId),
    Edit(Edit),
    SetQuota(AccountId, Option<u64>),
    /// Begins a new round of dealing out the account's quota.
    RenewQuota(AccountId),
    /// The report of a pass of collection.
    RecordPass(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Done {
    Nothing,
    Namespace(NamespaceId),
    Quota(Option<Quota>),
}

pub type Reply = Result<Done, Refusal>;

#[derive(Default)]
pub struct Control {
    pub revision: Revision,
}

/// A number that grows whenever this replica's control state may have changed, for caches to check.
#[derive(Clone, Default)]
pub struct Revision(Arc<AtomicU64>, watch::Sender<()>);

impl Revision {
    /// Read it before taking the view that is to be cached.
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }

    /// Resolves once the number has grown since this call.
    pub fn changed(&self) -> impl Future<Output = ()> + use<> {
        let mut changes = self.1.subscribe();
        async move { changes.changed().await.unwrap_or_default() }
    }
}

impl Machine for Control {
    type Command = Command;
    type Reply = Reply;

    fn apply(
        &self,
        state: &mut dyn kv::Write,
        stamp: Stamp,
        command: Command,
    ) -> Result<Reply, Fault> {
        let clock = Clock::advance(state, stamp)?;
        let mut overlay = kv::Overlay::new(state);
        let done = reply(run(&mut overlay, &clock, command))?;
        if done.is_ok() {
            overlay.into_changes().write_to(state);
        }
        Ok(done)
    }

    fn applied(&self, _: &[Reply]) {
        self.replaced();
    }

    fn replaced(&self) {
        self.revision.0.fetch_add(1, Ordering::SeqCst);
        self.revision.1.send_replace(());
    }
}

fn run(state: &mut dyn kv::Write, clock: &Clock, command: Command) -> Result<Done> {
    match command {
        Command::Tick => {}
        Command::Found(cluster) => {
            if keys::cluster().get(state)?.is_none() {
                keys::cluster().put(state, &cluster)?;
            }
        }
        Command::AddAccount { account, home, token } => {
            add_account(state, &account)?;
            add_namespace(state, &home)?;
            add_token(state, &token)?;
        }
        Command::AddNamespace { namespace, claim } => {
            return receipt::once(state, clock, claim, |state| add_namespace(state, &namespace));
        }
        Command::AddToken(token) => add_token(state, &token)?,
        Command::RevokeToken(id) => revoke_token(state, id)?,
        Command::Edit(edit) => topology::edit(state, clock.now, edit)?,
        Command::SetQuota(account, bytes) => _ = quota::set(state, account, bytes)?,
        Command::RenewQuota(account) => return Ok(Done::Quota(quota::renew(state, account)?)),
        Command::RecordPass(report) => passes::record(state, &report)?,
    }
    Ok(Done::Nothing)
}

fn add_account(state: &mut dyn kv::Write, account: &Account) -> Result<()> {
    let name = keys::account_named(&account.name);
    if name.get(state)?.is_some() {
        return refuse(
            Code::AlreadyExists,
            format!("there is already an account named {:?}", account.name),
        );
    }
    name.put(state, &account.id)?;
    Ok(keys::account(account.id).put(state, account)?)
}

fn add_namespace(state: &mut dyn kv::Write, namespace: &Namespace) -> Result<Done> {
    let name = keys::namespace_named(namespace.owner, &namespace.name);
    if name.get(state)?.is_some() {
        return refuse(
            Code::AlreadyExists,
            format!("you already have a namespace named {:?}", namespace.name),
        );
    }
    name.put(state, &namespace.id)?;
    keys::namespace(namespace.id).put(state, namespace)?;
    let load = keys::load(namespace.shard).get(state)?.unwrap_or_default();
    keys::load(namespace.shard).put(state, &(load + 1))?;
    Ok(Done::Namespace(namespace.id))
}

fn add_token(state: &mut dyn kv::Write, token: &Token) -> Result<()> {
    let mut tokens = keys::tokens_of(token.account).get(state)?.unwrap_or_default();
    if tokens.len() >= limits::ACCOUNT_TOKENS {
        return refuse(
            Code::TooLarge,
            format!("an account has at most {} tokens; revoke one", limits::ACCOUNT_TOKENS),
        );
    }
    tokens.push(token.id);
    keys::tokens_of(token.account).put(state, &tokens)?;
    Ok(keys::token(token.id).put(state, token)?)
}

fn revoke_token(state: &mut dyn kv::Write, id: TokenId) -> Result<()> {
    let Some(token) = keys::token(id).get(state)? else {
        return refuse(Code::NotFound, format!("there is no token {id}"));
    };
    let owner = token.account;
    let mut tokens = keys::tokens_of(owner).require(state)?;
    tokens.retain(|&other| other != id);
    if tokens.is_empty() && keys::account(owner).require(state)?.role == Role::Admin {
        return refuse(Code::Conflict, "that is an admin's last token; add another first");
    }
    keys::token(id).delete(state);
    Ok(keys::tokens_of(owner).put(state, &tokens)?)
}

/// The name of an account, a namespace or a device, without the spaces around it.
pub fn check_label<'a>(what: &str, label: &'a str) -> Result<&'a str, Refusal> {
    let label = label.trim();
    if label.is_empty()
        || label.chars().count() > limits::LABEL_LENGTH
        || label.contains(char::is_control)
    {
        let detail = format!(
            "{what} has 1 to {} characters, none of them a control character",
            limits::LABEL_LENGTH
        );
        return Err(Refusal::new(Code::InvalidName, detail));
    }
    Ok(label)
}
