//! The routes that read and change a namespace's tree: entries, history, commits and the feed.
//!
//! `page` is a reply's `next_page`, or `None` for the first.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use tidemark_protocol::wire::{
    Changes, Commit, Committed, Entry, History, Listing, Op, Outcome, Ready, Snapshot,
    SnapshotPage, Wait,
};
use tidemark_protocol::{Code, Cursor, EntryId, NamespaceId, Path, Problem, SnapshotId, limits};

use crate::request::{Request, escape_path};
use crate::{Client, Error, Result, idempotency_key};

/// The server is silent while it writes a snapshot's pages.
pub(crate) const SNAPSHOT_WAIT: Duration = Duration::from_secs(300);

const PARALLEL_LISTINGS: usize = 8;

impl Client {
    /// The entry at a path, and a page of its children.
    pub async fn list(
        &self,
        namespace: NamespaceId,
        path: &Path,
        page: Option<&str>,
    ) -> Result<Listing> {
        self.call(entry_request(namespace, path).query("page", page)).await
    }

    pub async fn list_by_id(&self, entry: EntryId, page: Option<&str>) -> Result<Listing> {
        self.call(Request::get(format!("/v1/files/{entry}")).query("page", page)).await
    }

    /// The entry alone.
    pub async fn entry(&self, namespace: NamespaceId, path: &Path) -> Result<Entry> {
        let request = entry_request(namespace, path).query("limit", Some(1));
        Ok(self.call::<Listing>(request).await?.entry)
    }

    /// All of a folder's children, across pages.
    pub async fn children(&self, folder: EntryId) -> Result<Vec<Entry>> {
        let Listing { mut children, mut next_page, .. } = self.list_by_id(folder, None).await?;
        while let Some(page) = next_page {
            let listing = self.list_by_id(folder, Some(&page)).await?;
            children.extend(listing.children);
            next_page = listing.next_page;
        }
        Ok(children)
    }

    /// All that is below a folder, with paths from it, each folder before its children. Unlike a
    /// snapshot, it does not show one instant, and it enters the mounts that the caller may read.
    pub async fn descendants(&self, folder: EntryId) -> Result<Vec<(Path, Entry)>> {
        let mut found = Vec::new();
        let mut level = vec![(Path::default(), folder)];
        while !level.is_empty() {
            let mut listings = futures::stream::iter(std::mem::take(&mut level))
                .map(|(path, id)| async move {
                    match self.children(id).await {
                        Err(error)
                            if id.namespace != folder.namespace
                                && error.code() == Some(Code::NotFound) =>
                        {
                            Ok((path, Vec::new()))
                        }
                        children => children.map(|all| (path, all)),
                    }
                })
                .buffered(PARALLEL_LISTINGS);
            while let Some((parent, children)) = listings.try_next().await? {
                for child in children {
                    let Some(name) = &child.name else { continue };
                    let path = parent.join(name).map_err(Problem::from)?;
                    if child.is_folder() {
                        level.push((path.clone(), child.inside()));
                    }
                    found.push((path, child));
                }
            }
        }
        Ok(found)
    }

    /// A page of the versions of the file at a path, or of the one that was deleted there last.
    pub async fn history(
        &self,
        namespace: NamespaceId,
        path: &Path,
        page: Option<&str>,
    ) -> Result<History> {
        let route = format!("/v1/namespaces/{namespace}/versions/{}", escape_path(path));
        self.call(Request::get(route).query("page", page)).await
    }

    pub async fn history_by_id(&self, file: EntryId, page: Option<&str>) -> Result<History> {
        self.call(Request::get(format!("/v1/files/{file}/versions")).query("page", page)).await
    }

    /// Runs the ops, all or none. The answer has one result for each.
    pub async fn commit(&self, namespace: NamespaceId, mut commit: Commit) -> Result<Committed> {
        commit.idempotency_key.get_or_insert_with(idempotency_key);
        let request = Request::post(format!("/v1/namespaces/{namespace}/commit")).json(&commit);
        let ops = commit.ops.len();
        drop(commit);
        self.call_with(request, |reply| {
            reply.json_where(move |committed: &Committed| committed.results.len() == ops)
        })
        .await
    }

    /// Runs any number of ops in order, in as few commits as the limits allow. One that is refused
    /// does not hold back the rest. Gives one result for each.
    pub async fn commit_each(
        &self,
        namespace: NamespaceId,
        ops: &[Op],
    ) -> Result<Vec<Result<Outcome>>> {
        let mut results = Vec::with_capacity(ops.len());
        while results.len() < ops.len() {
            let rest = &ops[results.len()..];
            results.extend(self.commit_around_refusals(namespace, fitting(rest)).await?);
        }
        Ok(results)
    }

    async fn commit_around_refusals(
        &self,
        namespace: NamespaceId,
        ops: &[Op],
    ) -> Result<Vec<Result<Outcome>>> {
        let mut results: Vec<Option<Result<Outcome>>> = ops.iter().map(|_| None).collect();
        loop {
            let open: Vec<_> = (0..ops.len()).filter(|&index| results[index].is_none()).collect();
            if open.is_empty() {
                return Ok(results.into_iter().flatten().collect());
            }
            let ops = open.iter().map(|&index| ops[index].clone()).collect();
            match self.commit(namespace, Commit { ops, ..Commit::default() }).await {
                Ok(committed) => {
                    for (&index, outcome) in open.iter().zip(committed.results) {
                        results[index] = Some(Ok(outcome));
                    }
                }
                Err(error) => {
                    let failures = error.problem().map_or(&[][..], |problem| &problem.failures);
                    if failures.is_empty() || failures.iter().any(|it| it.index >= open.len()) {
                        return Err(error);
                    }
                    for failure in failures {
                        let problem = Problem::new(failure.code, failure.detail.as_str());
                        results[open[failure.index]] = Some(Err(Error::from(problem)));
                    }
                }
            }
        }
    }

    /// The changes after a cursor. If there are none, the server waits up to `wait` (in whole
    /// seconds) for one.
    pub async fn changes(
        &self,
        cursor: Cursor,
        limit: Option<usize>,
        wait: Duration,
    ) -> Result<Changes> {
        let seconds = wait.as_secs().min(limits::WAIT_SECONDS);
        let request = Request::get("/v1/changes")
            .query("namespaceId", Some(cursor.namespace))
            .query("cursor", Some(cursor))
            .query("limit", limit)
            .query("wait", (seconds > 0).then_some(seconds));
        self.call(request.waiting(Duration::from_secs(seconds))).await
    }

    /// The namespaces for which [`Client::changes`] has something to say, be it an error. If there
    /// are none, the server waits up to `wait` (in whole seconds) for one.
    pub async fn wait_for_any(
        &self,
        cursors: Vec<Cursor>,
        wait: Duration,
    ) -> Result<Vec<NamespaceId>> {
        let wait = wait.as_secs().min(limits::WAIT_SECONDS);
        let request = Request::post("/v1/changes/wait").json(&Wait { cursors, wait });
        let ready: Ready = self.call(request.waiting(Duration::from_secs(wait))).await?;
        Ok(ready.namespace_ids)
    }

    pub async fn snapshot(&self, namespace: NamespaceId) -> Result<Snapshot> {
        let request = Request::get(format!("/v1/namespaces/{namespace}/snapshot"));
        self.call(request.waiting(SNAPSHOT_WAIT)).await
    }

    /// Page `index` of `0..snapshot.pages.len()`, from whichever node is up.
    pub async fn snapshot_page(
        &self,
        namespace: NamespaceId,
        snapshot: SnapshotId,
        index: usize,
    ) -> Result<SnapshotPage> {
        let route = format!("/v1/namespaces/{namespace}/snapshots/{snapshot}/pages/{index}");
        self.call(Request::get(route)).await
    }
}

fn entry_request(namespace: NamespaceId, path: &Path) -> Request {
    Request::get(if path.is_empty() {
        format!("/v1/files/{}", EntryId::root(namespace))
    } else {
        format!("/v1/namespaces/{namespace}/entries/{}", escape_path(path))
    })
}

/// The ops at the front that one commit can hold, and at least one.
fn fitting(ops: &[Op]) -> &[Op] {
    let mut chunks = 0;
    let fits = |op: &&Op| {
        if let Op::Put(put) = op {
            chunks += put.chunks.as_ref().map_or(0, Vec::len);
        }
        chunks <= limits::MANIFEST_CHUNKS
    };
    &ops[..ops.iter().take(limits::COMMIT_OPS).take_while(fits).count().max(1)]
}
