//! `tidemark share`. A shared folder is named by its path in the drive, its name or its id.

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use tidemark_protocol::wire::{JobKind, Member, MemberRole, NewJob, Share, Shares};
use tidemark_protocol::{Case, NamespaceId};

use super::job;
use super::output::{Output, note, size, table};
use super::remote::{NamespaceArg, Remote, RemotePath};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Share a folder, and invite accounts to it or change their roles
    Add {
        folder: String,
        #[arg(value_name = "ACCOUNT")]
        accounts: Vec<String>,
        /// They may read, and not change
        #[arg(long)]
        viewer: bool,
    },
    /// List your shared folders and invitations
    List,
    /// List who has a shared folder
    Members { folder: String },
    /// Take away someone's access, or withdraw an invitation
    Remove { folder: String, account: String },
    /// Accept an invitation, or bring back a shared folder that you deleted from your drive
    Accept {
        folder: String,
        /// Where it goes in your drive; under its own name by default
        #[arg(long, value_name = "REMOTE")]
        at: Option<RemotePath>,
    },
    /// Give up your access, or decline an invitation
    #[command(visible_alias = "decline")]
    Leave { folder: String },
    /// Offer a member to become the owner
    Offer { folder: String, account: String },
    /// Become the owner, after an offer or once the owner's account is deleted
    Take { folder: String },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Roster {
    namespace_id: NamespaceId,
    members: Vec<Member>,
}

impl Command {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let remote = NamespaceArg { namespace: None }.open().await?;
        let client = &remote.client;
        let namespace = match self {
            Self::List => return list(client.shares().await?, out),
            Self::Accept { folder, at } => {
                let namespace = named(&remote, &folder, |share| share.path.is_none()).await?;
                let share = client.mount(namespace, at.as_ref().map(|at| &at.path)).await?;
                let path = share.path.as_deref().unwrap_or_default();
                return out.result(&share, [format!("{} is in your drive as {path}", share.name)]);
            }
            Self::Leave { folder } => {
                let namespace =
                    named(&remote, &folder, |share| share.role != MemberRole::Owner).await?;
                client.leave(namespace).await?;
                return out.result(
                    &serde_json::json!({"namespaceId": namespace}),
                    [format!("Left {folder}")],
                );
            }
            Self::Add { folder, accounts, viewer } => {
                let namespace = shared(&remote, &folder).await?;
                let role = if viewer { MemberRole::Viewer } else { MemberRole::Editor };
                for account in &accounts {
                    client.set_member(namespace, account, role).await?;
                }
                namespace
            }
            Self::Members { folder } => joined(&remote, &folder).await?,
            Self::Remove { folder, account } => {
                let namespace = joined(&remote, &folder).await?;
                client.remove_member(namespace, &account).await.map(|()| namespace)?
            }
            Self::Offer { folder, account } => {
                let namespace = joined(&remote, &folder).await?;
                client
                    .set_member(namespace, &account, MemberRole::Owner)
                    .await
                    .map(|_| namespace)?
            }
            Self::Take { folder } => {
                client.take_over(joined(&remote, &folder).await?).await?.namespace_id
            }
        };
        show_members(
            Roster { namespace_id: namespace, members: client.members(namespace).await? },
            out,
        )
    }
}

/// Makes a folder of the drive a shared one, if it is not yet.
async fn shared(remote: &Remote, typed: &str) -> Result<NamespaceId> {
    let entry = match typed.parse::<RemotePath>() {
        Ok(typed) => remote.find(&typed.path).await?,
        Err(_) => None,
    };
    match entry.map(|entry| (entry.mounted_namespace_id, entry.file_id)) {
        None => joined(remote, typed).await,
        Some((Some(namespace), _)) => Ok(namespace),
        Some((None, folder)) => {
            Ok(job::run(&remote.client, NewJob::of(JobKind::Share, folder)).await?.to_namespace_id)
        }
    }
}

/// A path in the drive comes first, so that no invitation can stand in for it.
async fn joined(remote: &Remote, typed: &str) -> Result<NamespaceId> {
    match typed.parse::<RemotePath>().map(|typed| remote.route(&typed.path)) {
        Ok((namespace, inner)) if namespace != remote.namespace && inner.is_empty() => {
            Ok(namespace)
        }
        _ => named(remote, typed, |share| !share.invited).await,
    }
}

/// If several have the name, `is_likely` chooses.
async fn named(
    remote: &Remote,
    typed: &str,
    is_likely: impl Fn(&Share) -> bool,
) -> Result<NamespaceId> {
    let wanted = typed.trim().trim_matches('/');
    if let Ok(id) = wanted.parse() {
        return Ok(id);
    }
    let is_it = |name: &String| Case::Insensitive.fold(name) == Case::Insensitive.fold(wanted);
    let mut found = remote.client.shares().await?;
    found.retain(|share| is_it(&share.name) || share.path.as_ref().is_some_and(is_it));
    if found.iter().any(&is_likely) {
        found.retain(is_likely);
    }
    ensure!(
        found.len() <= 1,
        "several are named \"{wanted}\"; give an id from `tidemark share list`"
    );
    if let Some(share) = found.pop() {
        return Ok(share.namespace_id);
    }
    match remote.client.namespaces().await?.iter().find(|namespace| is_it(&namespace.name)) {
        Some(namespace) => Ok(namespace.namespace_id),
        None => {
            bail!("\"{wanted}\" is not a shared folder; `tidemark share list` shows those that are")
        }
    }
}

fn standing(role: MemberRole, invited: bool, offered: bool) -> String {
    let role = match role {
        MemberRole::Owner => "owner",
        MemberRole::Editor => "editor",
        MemberRole::Viewer => "viewer",
    };
    match (invited, offered) {
        (true, _) => format!("invited as {role}"),
        (_, true) => format!("{role}, offered ownership"),
        _ => role.to_owned(),
    }
}

fn list(shares: Vec<Share>, out: Output) -> Result<()> {
    let row = |share: &Share| {
        let owner =
            format!("{}{}", share.owner, if share.owner_deleted { " (deleted)" } else { "" });
        let (you, path) = (standing(share.role, share.invited, share.offered), share.path.clone());
        [
            share.namespace_id.to_string(),
            share.name.clone(),
            owner,
            you,
            size(share.size),
            path.unwrap_or_default(),
        ]
    };
    let lines = match shares.is_empty() {
        true => vec![
            "Nothing is shared; `tidemark share add FOLDER ACCOUNT` shares a folder.".to_owned(),
        ],
        false => table(["ID", "NAME", "OWNER", "YOU", "SIZE", "PATH"], shares.iter().map(row)),
    };
    out.result(&Shares { shares, next_page: None }, lines)
}

fn show_members(roster: Roster, out: Output) -> Result<()> {
    let row = |it: &Member| [it.name.clone(), standing(it.role, it.invited, it.offered)];
    out.result(&roster, table(["ACCOUNT", "ROLE"], roster.members.iter().map(row)))?;
    if !out.is_json() && roster.members.iter().any(|member| member.invited) {
        note(
            "Those who are invited join with `tidemark share accept`. Check the spelling: an invitation does not say whether its account exists.",
        );
    }
    Ok(())
}
