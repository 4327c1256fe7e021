//! `tidemark search`.

use std::collections::HashMap;
use std::num::NonZeroUsize;

use anyhow::Result;
use tidemark_protocol::wire::{Hit, Hits, Kind};

use super::connection;
use super::output::{Output, note};
use super::remote::NamespaceArg;

const SYNTAX: &str = "Every word must match, in the name or in the text:

    budget report           both words
    '\"annual report\"'       a phrase
    rep*                    a prefix
    -- report -draft        without a word
    type:pdf  in:Work/2026  size:>10MB  after:2026-01-31  before:2026-03";

#[derive(clap::Args)]
#[command(after_help = SYNTAX)]
pub(super) struct Args {
    #[arg(required = true)]
    query: Vec<String>,
    /// Show at most this many hits
    #[arg(long, default_value = "20")]
    limit: NonZeroUsize,
    #[command(flatten)]
    namespace: NamespaceArg,
}

impl Args {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let (client, query, limit) =
            (connection::client()?, self.query.join(" "), self.limit.get());
        let only = match self.namespace.is_given() {
            true => Some(self.namespace.resolve(&client).await?.namespace_id),
            false => None,
        };
        let mut all = Hits { hits: Vec::new(), next_page: None };
        loop {
            let page = client
                .search(&query, only, all.next_page.as_deref(), limit - all.hits.len())
                .await?;
            all.hits.extend(page.hits);
            all.next_page = page.next_page;
            if all.next_page.is_none() || all.hits.len() >= limit {
                break;
            }
        }
        // A hit in another namespace is shown after that one's name.
        let home = match only {
            Some(only) => only,
            None => client.me().await?.home_namespace_id,
        };
        let mut names = HashMap::new();
        if all.hits.iter().any(|hit| hit.namespace_id != home) {
            names.extend(
                client.namespaces().await?.into_iter().map(|it| (it.namespace_id, it.name)),
            );
            names.remove(&home);
        }
        out.result(&all, all.hits.iter().flat_map(|hit| lines(hit, names.get(&hit.namespace_id))))?;
        match (&all.hits[..], &all.next_page) {
            _ if out.is_json() => {}
            ([], _) => note("Nothing was found."),
            (_, Some(_)) => note("There are more; raise --limit to see them."),
            _ => {}
        }
        Ok(())
    }
}

fn lines(hit: &Hit, namespace: Option<&String>) -> impl Iterator<Item = String> + use<> {
    let place = namespace.map(|name| format!("{name}: ")).unwrap_or_default();
    let slash = if hit.kind == Kind::Folder { "/" } else { "" };
    let snippet = (!hit.snippet.is_empty()).then(|| format!("    {}", hit.snippet));
    [format!("{place}{}{slash}", hit.path)].into_iter().chain(snippet)
}
