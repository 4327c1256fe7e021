//! `tidemark search`.

use std::collections::HashMap;
use std::num::NonZeroUsize;

use anyhow::Result;
use tidemark_protocol::wire::{Hits, Kind};

use super::output::{Output, note};
use super::remote::NamespaceArg;

const SYNTAX: &str = "Every word must match, in the name or in the text:

    budget report           both words
    '\"annual report\"'       a phrase
    rep*                    a prefix
    -- report -draft        without a word
    type:pdf  in:Work/2026  size:>10MB  after:2026-01-31  before:2026-03";

#[derive(clap::Args)]
#[command(after_help = SYNTAX, mut_arg("namespace", |it| it.help("Look only in this namespace")))]
pub(super) struct Args {
    #[arg(required = true)]
    query: Vec<String>,
    /// Show at most this many hits
    #[arg(long, default_value = "20")]
    limit: NonZeroUsize,
    #[command(flatten)]
    namespace: NamespaceArg,
}

/// A shell takes the quotes out of `in:"My Files"`, so they are put back. A lone argument is a
/// whole query.
fn joined(arguments: &[String]) -> String {
    let requoted = |argument: &String| match argument.strip_prefix("in:") {
        Some(folder) if arguments.len() > 1 && folder.contains(' ') && !folder.contains('"') => {
            format!("in:\"{folder}\"")
        }
        _ => argument.clone(),
    };
    Vec::from_iter(arguments.iter().map(requoted)).join(" ")
}

impl Args {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let (remote, query, limit) =
            (self.namespace.open().await?, joined(&self.query), self.limit.get());
        let (client, only) =
            (&remote.client, self.namespace.is_given().then_some(remote.namespace));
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
        // A hit that has no path in the drive is shown after its namespace's name.
        let mut names = HashMap::new();
        if !all.hits.iter().all(|hit| remote.shows(hit.namespace_id)) {
            let apart =
                client.namespaces().await?.into_iter().filter(|it| !remote.shows(it.namespace_id));
            names.extend(apart.map(|it| (it.namespace_id, format!("{}: ", it.name))));
        }
        let lines = all.hits.iter().flat_map(|hit| {
            let place = names.get(&hit.namespace_id).map_or("", String::as_str);
            let slash = if hit.kind == Kind::Folder { "/" } else { "" };
            let path = remote.shown(hit.namespace_id, &hit.path);
            let snippet = (!hit.snippet.is_empty()).then(|| format!("    {}", hit.snippet));
            [format!("{place}{path}{slash}")].into_iter().chain(snippet)
        });
        out.result(&all, lines)?;
        match (&all.hits[..], &all.next_page) {
            _ if out.is_json() => {}
            ([], _) => note("Nothing was found."),
            (_, Some(_)) => note("There are more; raise --limit to see them."),
            _ => {}
        }
        Ok(())
    }
}
