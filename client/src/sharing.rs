//! Shared folders, and the jobs that carry entries from one namespace to another.

use std::time::Duration;

use tidemark_protocol::wire::{
    Entry, FormerIds, Forward, Forwards, Job, Jobs, Member, MemberRole, Members, Mounts, NewJob,
    NewMount, SetMember, Share, Shares,
};
use tidemark_protocol::{EntryId, JobId, NamespaceId, Path};

use crate::request::{Request, escape};
use crate::{Client, Result, idempotency_key};

const FIRST_LOOK: Duration = Duration::from_millis(10);
const LONGEST_LOOK: Duration = Duration::from_millis(250);

impl Client {
    /// Those that the caller shares, is a member of, or is invited to.
    pub async fn shares(&self) -> Result<Vec<Share>> {
        self.all_pages("/v1/shares", |page: Shares| (page.shares, page.next_page)).await
    }

    /// Accepts an invitation if there is one, and puts the namespace in the caller's drive.
    pub async fn mount(&self, namespace: NamespaceId, path: Option<&Path>) -> Result<Share> {
        let mount = NewMount { path: path.map(Path::to_string) };
        self.call(Request::post(format!("/v1/shares/{namespace}/mount")).json(&mount)).await
    }

    pub async fn mounts(&self, drive: NamespaceId) -> Result<Vec<Entry>> {
        Ok(self
            .call::<Mounts>(Request::get(format!("/v1/namespaces/{drive}/mounts")))
            .await?
            .mounts)
    }

    /// Leaves a shared folder, or declines an invitation.
    pub async fn leave(&self, namespace: NamespaceId) -> Result<()> {
        self.call_for_effect(Request::delete(format!("/v1/shares/{namespace}"))).await
    }

    /// Takes over a namespace that was offered to the caller, or whose owner has been deleted.
    pub async fn take_over(&self, namespace: NamespaceId) -> Result<Share> {
        self.call(Request::post(format!("/v1/shares/{namespace}/ownership"))).await
    }

    pub async fn members(&self, namespace: NamespaceId) -> Result<Vec<Member>> {
        let request = Request::get(format!("/v1/namespaces/{namespace}/members"));
        Ok(self.call::<Members>(request).await?.members)
    }

    /// Invites an account, changes its role, or offers it the namespace.
    pub async fn set_member(
        &self,
        namespace: NamespaceId,
        name: &str,
        role: MemberRole,
    ) -> Result<Vec<Member>> {
        let request = Request::put(member_route(namespace, name)).json(&SetMember { role });
        Ok(self.call::<Members>(request).await?.members)
    }

    /// Not repeated once its outcome is unknown, since success would then read as `not_found`.
    pub async fn remove_member(&self, namespace: NamespaceId, name: &str) -> Result<()> {
        self.call_for_effect(Request::delete(member_route(namespace, name)).unrepeatable()).await
    }

    /// What has become of those entries that a share or a move carried off. The ids are of one
    /// namespace, and at most 5,000.
    pub async fn forwards(&self, ids: &[EntryId]) -> Result<Vec<Forward>> {
        let Some(first) = ids.first() else { return Ok(Vec::new()) };
        let request = Request::post(format!("/v1/namespaces/{}/forwards", first.namespace));
        Ok(self
            .call::<Forwards>(request.json(&FormerIds { file_ids: ids.to_vec() }))
            .await?
            .forwards)
    }

    /// The job goes on whether or not anyone waits for it.
    pub async fn start_job(&self, namespace: NamespaceId, mut job: NewJob) -> Result<Job> {
        job.idempotency_key.get_or_insert_with(idempotency_key);
        self.call(Request::post(format!("/v1/namespaces/{namespace}/jobs")).json(&job)).await
    }

    pub async fn job(&self, id: JobId) -> Result<Job> {
        self.call(Request::get(format!("/v1/jobs/{id}"))).await
    }

    /// The caller's, the latest first.
    pub async fn jobs(&self) -> Result<Vec<Job>> {
        Ok(self.call::<Jobs>(Request::get("/v1/jobs")).await?.jobs)
    }

    /// Asks it to stop. One that is as good as done finishes all the same.
    pub async fn cancel_job(&self, id: JobId) -> Result<()> {
        self.call_for_effect(Request::delete(format!("/v1/jobs/{id}"))).await
    }

    /// Gives the job once it has ended, well or not. `watch` sees it on the way.
    pub async fn finish_job(&self, mut job: Job, mut watch: impl FnMut(&Job)) -> Result<Job> {
        let mut pause = FIRST_LOOK;
        while job.ended_at.is_none() {
            watch(&job);
            tokio::time::sleep(pause).await;
            pause = LONGEST_LOOK.min(pause * 3 / 2);
            job = self.job(job.job_id).await?;
        }
        Ok(job)
    }
}

fn member_route(namespace: NamespaceId, name: &str) -> String {
    format!("/v1/namespaces/{namespace}/members/{}", escape(name))
}
