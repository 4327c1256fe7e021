//! The standby's side of shipping. Content comes first, so that no state here names what it lacks.

use bytes::Bytes;
use futures::future::try_join_all;
use tidemark_protocol::{Code, NamespaceId, Problem};
use tidemark_raft::{Fault, GroupId};
use tidemark_storage::control::{self, Namespace, rehouse};
use tidemark_storage::namespace::Action;
use tidemark_storage::region::{Epoch, Page, Reign, Role, Standing, Step, Write};
use tidemark_storage::shard;

use super::ward::{Ward, read};
use crate::service::{Result, Service, blocking};

/// Where this region keeps a namespace that began in the other. It is the same at every attempt.
pub(super) fn shard_for(control: control::Reader, id: NamespaceId) -> Result<GroupId, Fault> {
    if let Some(shard) = control.shard_of(id)? {
        return Ok(shard);
    }
    let shards = Vec::from_iter(control.topology()?.shards());
    let chosen = (id.0 as usize).checked_rem(shards.len()).map(|index| shards[index]);
    chosen.ok_or_else(|| Fault::Inconsistent("there is no shard yet".into()))
}

impl Service {
    /// Gives the namespaces among the accounts' records this region's shards, and creates the new
    /// ones there, so that whatever is listed works.
    async fn house<T: Send + 'static>(
        &self,
        epoch: Epoch,
        mut records: T,
        pairs: fn(&mut T) -> Vec<(&Bytes, &mut Bytes)>,
    ) -> Result<T> {
        let rehoused = self.groups.read_control(move |control| {
            let mut new = Vec::new();
            for (key, value) in pairs(&mut records) {
                if let Some(namespace) = rehouse(key, value, |id| shard_for(control, id))?
                    && control.namespace(namespace.id)?.is_none()
                {
                    new.push(namespace);
                }
            }
            Ok((records, new))
        });
        let (records, new) = rehoused.await?;
        try_join_all(new.iter().map(|namespace| self.mirror(epoch, namespace))).await?;
        Ok(records)
    }

    /// Creates a standby copy in the reign that it was shipped in. If this region has been promoted
    /// since, the copy is thus a home, as all its others are.
    async fn mirror(&self, epoch: Epoch, namespace: &Namespace) -> Result<()> {
        let (reign, action) =
            (Reign { number: epoch.reign, ..self.groups.reign() }, Action::Mirror(namespace.case));
        let command = shard::Command::Namespace(namespace.id, action, reign);
        self.groups.propose(namespace.shard, command).await.map(drop)
    }
}

fn puts(writes: &mut [Write]) -> Vec<(&Bytes, &mut Bytes)> {
    let puts = writes.iter_mut().filter_map(|write| match write {
        Write::Put(key, value) => Some((&*key, value)),
        _ => None,
    });
    puts.collect()
}

impl Ward {
    pub(super) async fn receive(&self, step: Step) -> Result<Standing> {
        let standing = match (step, &self.scope) {
            (Step::Greet(epoch), Some(scope)) => match self.step(Step::Greet(epoch)).await {
                // It was purged here, by a command that a promotion has since undone.
                Err(problem) if problem.code == Code::NotFound => {
                    self.service.mirror(epoch, scope.record()).await?;
                    self.step(Step::Greet(epoch)).await?
                }
                greeted => greeted?,
            },
            (Step::Follow(epoch, shipment), None) => {
                let shipment =
                    self.service.house(epoch, shipment, |it| puts(&mut it.writes)).await?;
                self.step(Step::Follow(epoch, shipment)).await?
            }
            (Step::Follow(epoch, shipment), Some(scope)) => {
                let (manifests, shipment) =
                    blocking(move || (shipment.manifests(), shipment)).await;
                scope.stocked(manifests?, self.step(Step::Follow(epoch, shipment))).await?
            }
            (step, _) => self.step(step).await?,
        };
        self.install(standing).await
    }

    pub(super) async fn receive_page(&self, copy: u64, mut page: Page) -> Result<()> {
        let (state, Standing { post, .. }) = self.view().await?;
        if post.role != Role::Standby {
            return Err(Problem::new(Code::Cancelled, "that copy has been given up"));
        }
        if self.scope.is_none() {
            let pairs: fn(&mut Page) -> Vec<(&Bytes, &mut Bytes)> =
                |page| page.pairs.iter_mut().map(|(key, value)| (&*key, value)).collect();
            page = self.service.house(post.epoch, page, pairs).await?;
        }
        let (subject, mut rest) = (self.subject, Some(page));
        while let Some(page) = rest {
            let compared = read(&state, move |state| {
                let (patch, rest) = subject.patch(state, page)?;
                Ok((subject.manifests(&patch)?, patch, rest))
            });
            let (manifests, patch);
            (manifests, patch, rest) = compared.await?;
            match &self.scope {
                _ if patch.is_empty() => {}
                Some(scope) => {
                    _ = scope.stocked(manifests, self.step(Step::Stage(copy, patch))).await?
                }
                None => _ = self.step(Step::Stage(copy, patch)).await?,
            }
        }
        Ok(())
    }
}
