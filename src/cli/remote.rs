//! Places on the server as users type them: a namespace, a path in it, and where a copy lands.

use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tidemark_client::Client;
use tidemark_protocol::wire::{Commit, Committed, Entry, Namespace, Op, Outcome};
use tidemark_protocol::{Case, Code, Name, NameError, NamespaceId, Path};

use super::connection;
use crate::grouping::by_namespace;

#[derive(clap::Args)]
pub(super) struct NamespaceArg {
    /// The namespace; your own drive by default
    #[arg(long, global = true, value_name = "NAME_OR_ID", display_order = 99)]
    pub(super) namespace: Option<String>,
}

impl NamespaceArg {
    pub(super) fn is_given(&self) -> bool {
        self.namespace.is_some()
    }

    pub(super) async fn resolve(&self, client: &Client) -> Result<Namespace> {
        let Some(wanted) = self.namespace.as_deref().map(str::trim) else {
            return Ok(client.namespace(client.me().await?.home_namespace_id).await?);
        };
        if let Ok(id) = wanted.parse() {
            return Ok(client.namespace(id).await?);
        }
        let mut found = client.namespaces().await?;
        found.retain(|it| Case::Insensitive.fold(&it.name) == Case::Insensitive.fold(wanted));
        ensure!(
            found.len() <= 1,
            "several namespaces are named \"{wanted}\"; give an id from `tidemark namespace list`"
        );
        found.pop().with_context(|| {
            format!("no namespace is named \"{wanted}\"; `tidemark namespace list` shows yours")
        })
    }

    pub(super) async fn open(&self) -> Result<Remote> {
        let client = connection::client()?;
        let Namespace { namespace_id, case, may_have_mounts, .. } = self.resolve(&client).await?;
        let mounts = if may_have_mounts { client.mounts(namespace_id).await? } else { Vec::new() };
        let mounts =
            mounts.into_iter().filter_map(|it| Some((it.mounted_namespace_id?, it.path))).collect();
        Ok(Remote { client, namespace: namespace_id, case, mounts })
    }
}

/// A path as typed. Spare slashes and `.` are dropped, but how it ended is kept, as `cp` does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct RemotePath {
    pub(super) path: Path,
    /// As a destination: a folder, even if there is none yet.
    pub(super) ends_in_slash: bool,
    /// As a source: what the folder holds, not the folder itself.
    pub(super) ends_in_dot: bool,
}

impl FromStr for RemotePath {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let names: Vec<_> = text.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        let ends_in_dot = text.trim_end_matches('/').ends_with("/.");
        let ends_in_slash = text.ends_with('/') || ends_in_dot;
        Ok(Self { path: names.join("/").parse()?, ends_in_slash, ends_in_dot })
    }
}

impl RemotePath {
    /// What it is called once it is inside a destination folder.
    pub(super) fn name(&self) -> Option<Name> {
        self.path.split_last().filter(|_| !self.ends_in_dot).map(|(_, name)| name)
    }
}

/// An open namespace.
pub(super) struct Remote {
    pub(super) client: Client,
    pub(super) namespace: NamespaceId,
    pub(super) case: Case,
    /// The namespaces that show in it, and where.
    mounts: Vec<(NamespaceId, String)>,
}

impl Remote {
    /// The namespace that a path leads to, and the path in that. A mount leads to the top of its own.
    pub(super) fn route(&self, path: &Path) -> (NamespaceId, Path) {
        let through = |(namespace, mount): &(NamespaceId, String)| {
            let mut names = path.as_str().split('/');
            let is_next =
                |name| names.next().is_some_and(|it| self.case.fold(it) == self.case.fold(name));
            mount.split('/').all(is_next).then_some(())?;
            Some((*namespace, names.collect::<Vec<_>>().join("/").parse().ok()?))
        };
        self.mounts.iter().find_map(through).unwrap_or_else(|| (self.namespace, path.clone()))
    }

    /// `folder` is a path as the server spells it.
    pub(super) fn mounts_below(&self, folder: &str) -> impl Iterator<Item = &String> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.mounts.iter().map(|(_, path)| path).filter(move |path| path.starts_with(&prefix))
    }

    /// Whether it is this namespace, or is mounted in it.
    pub(super) fn shows(&self, namespace: NamespaceId) -> bool {
        namespace == self.namespace || self.mounts.iter().any(|(mounted, _)| *mounted == namespace)
    }

    /// The reverse of [`Self::route`].
    pub(super) fn shown(&self, namespace: NamespaceId, path: &str) -> String {
        match self.mounts.iter().find(|(mounted, _)| *mounted == namespace) {
            Some((_, mount)) if path.is_empty() => mount.clone(),
            Some((_, mount)) => format!("{mount}/{path}"),
            None => path.to_owned(),
        }
    }

    pub(super) async fn find(&self, path: &Path) -> Result<Option<Entry>> {
        match self.client.entry(self.namespace, path).await {
            Err(error) if matches!(error.code(), Some(Code::NotFound | Code::NotAFolder)) => {
                Ok(None)
            }
            entry => Ok(Some(entry?)),
        }
    }

    pub(super) async fn entry(&self, path: &Path) -> Result<Entry> {
        self.find(path).await?.ok_or_else(|| {
            let advice = "is not on the server; `tidemark ls` shows what is";
            let problem =
                tidemark_protocol::Problem::new(Code::NotFound, format!("{path} {advice}"));
            anyhow!(tidemark_client::Error::from(problem))
        })
    }

    /// One commit for each namespace. The results' paths are as the user would type them.
    pub(super) async fn commit(&self, ops: Vec<(NamespaceId, Op)>) -> Result<Option<Committed>> {
        let (mut results, mut cursor) = (Vec::new(), None);
        for (namespace, ops) in by_namespace(ops) {
            let committed =
                self.client.commit(namespace, Commit { ops, ..Commit::default() }).await?;
            let shown = |it: Outcome| Outcome { path: self.shown(namespace, &it.path), ..it };
            results.extend(committed.results.into_iter().map(shown));
            cursor = Some(committed.cursor);
        }
        Ok(cursor.map(|cursor| Committed { results, cursor }))
    }

    pub(super) async fn destination(&self, to: &RemotePath, sources: usize) -> Result<Destination> {
        let entry = self.find(&to.path).await?;
        let is_folder = entry.as_ref().map_or(to.ends_in_slash, Entry::is_folder);
        if !is_folder && (sources > 1 || to.ends_in_slash) {
            match entry {
                Some(_) => bail!("{} is not a folder; choose another destination", to.path),
                None => bail!("there is no folder {0}; write {0}/ to make it", to.path),
            }
        }
        Ok(Destination { path: to.path.clone(), entry, is_folder })
    }
}

/// The last argument of `put`, `cp` or `mv`: a folder to go into, or else a new name.
pub(super) struct Destination {
    pub(super) path: Path,
    pub(super) entry: Option<Entry>,
    pub(super) is_folder: bool,
}

impl Destination {
    /// Where a source lands. One with no name is the contents of a folder.
    pub(super) fn place(&self, name: Option<Name>) -> Result<Path> {
        match name {
            Some(name) if self.is_folder => Ok(self.path.join(&name)?),
            _ => Ok(self.path.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spare_slashes_are_dropped_and_the_ending_is_kept() {
        for (text, path, slash, dot) in [
            ("/a//b", "a/b", false, false),
            ("./a/b/", "a/b", true, false),
            ("a/./", "a", true, true),
            ("a/b.", "a/b.", false, false),
            ("/", "", true, false),
        ] {
            let typed: RemotePath = text.parse().unwrap();
            assert_eq!(
                (typed.path.as_str(), typed.ends_in_slash, typed.ends_in_dot),
                (path, slash, dot)
            );
        }
        assert_eq!("a/../b".parse::<RemotePath>(), Err(NameError::Dots));
    }
}
