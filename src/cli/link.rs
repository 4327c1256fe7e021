//! `tidemark link`.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use tidemark_client::Client;
use tidemark_protocol::LinkId;
use tidemark_protocol::wire::{Link, LinkState, Links, NewLink};

use super::connection;
use super::output::{Output, local_time, table};
use super::remote::{NamespaceArg, Remote, RemotePath};
use super::tokens::Passwords;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make a link to a file or a folder, and print its URL
    Add(New),
    /// List your links
    List {
        /// List everyone's links into this namespace of yours instead
        #[arg(long, value_name = "NAME_OR_ID")]
        namespace: Option<String>,
    },
    /// Make a link stop working, for good
    Revoke {
        /// An id from `tidemark link list`, or the URL of one of your links
        #[arg(value_name = "ID_OR_URL")]
        link: String,
    },
}

#[derive(clap::Args)]
pub(super) struct New {
    remote: RemotePath,
    /// Let it work only for this long, such as 12h or 90d
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    expires: Option<Duration>,
    /// Have it ask for a password, which you type now or give on stdin
    #[arg(long)]
    password: bool,
    #[command(flatten)]
    namespace: NamespaceArg,
}

impl Command {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        match self {
            Self::Add(new) => new.add(out).await,
            Self::List { namespace } => {
                let namespace = NamespaceArg { namespace };
                let remote = namespace.open().await?;
                let links = match namespace.is_given() {
                    true => remote.client.links_into(remote.namespace).await?,
                    false => remote.client.own_links().await?,
                };
                list(&remote, links, out)
            }
            Self::Revoke { link } => {
                let client = connection::client()?;
                let id = find(&client, link.trim()).await?;
                client.revoke_link(id).await?;
                out.result(&json!({ "linkId": id }), [format!("Revoked {id}")])
            }
        }
    }
}

impl New {
    async fn add(self, out: Output) -> Result<()> {
        let remote = self.namespace.open().await?;
        let entry = remote.entry(&self.remote.path).await?;
        let password = self.password.then(|| Passwords::new()?.ask_new()).transpose()?;
        let new = NewLink { expires_in: self.expires.map(|it| it.as_secs()), password };
        let link = remote.client.create_link(entry.inside(), &new).await?;
        out.result(&link, &link.url)
    }
}

/// A URL goes by its last step, since the server may have several names.
async fn find(client: &Client, text: &str) -> Result<LinkId> {
    if let Ok(id) = text.parse() {
        return Ok(id);
    }
    let is_it = |url: &String| url.rsplit('/').next() == text.rsplit('/').next();
    let mut links = client.own_links().await?.into_iter();
    let link = links.find(|link| link.url.as_ref().is_some_and(is_it));
    Ok(link.context("that is none of your links; `tidemark link list` shows them")?.link_id)
}

/// A link's own path starts at the top of its namespace, so that of a shared folder would pass for
/// the whole drive.
fn place(remote: &Remote, link: &Link) -> Option<String> {
    let (namespace, path) = (link.file_id?.namespace, link.path.as_ref()?);
    let is_in_sight = namespace == remote.namespace || !remote.shown(namespace, "").is_empty();
    Some(match is_in_sight {
        true => format!("/{}", remote.shown(namespace, path)),
        false => format!("{namespace}:/{path}"),
    })
}

fn list(remote: &Remote, links: Vec<Link>, out: Output) -> Result<()> {
    let row = |it: &Link| {
        let state = match it.state {
            LinkState::Active => "active",
            LinkState::Expired => "expired",
            LinkState::Dormant => "dormant",
        };
        [
            it.link_id.to_string(),
            state.into(),
            it.expires_at.map_or("never".into(), local_time),
            if it.has_password { "yes" } else { "no" }.into(),
            it.maker.clone(),
            place(remote, it).unwrap_or("-".into()),
            it.url.clone().unwrap_or("-".into()),
        ]
    };
    let heading = ["ID", "STATE", "EXPIRES", "PASSWORD", "MAKER", "PATH", "URL"];
    let lines = table(heading, links.iter().map(row));
    out.result(&Links { links, next_page: None }, lines)
}
