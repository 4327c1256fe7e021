//! What the control group's leader does for the whole cluster: it adds shards as nodes come, plans
//! where replicas go, removes nodes that have been drained, and evens out the leaders.

use std::collections::BTreeMap;
use std::time::Duration;

use tidemark_raft::NodeId;
use tidemark_storage::control::{Edit, Topology};
use tokio::time::sleep;

use super::calls::Survey;
use super::plan::{self, COPIES, Lead, Site};
use super::{Call, Cluster};
use crate::service::Result;

const PAUSE: Duration = Duration::from_millis(200);

/// Leaders are looked at once in this many rounds, since that takes a call to each node.
const ROUNDS_TO_A_SURVEY: u32 = 10;

impl Cluster {
    pub(super) async fn steward(&self) {
        let mut survey_in = 0_u32;
        loop {
            sleep(PAUSE).await;
            if !self.groups.leads(Topology::CONTROL) || self.groups.control_revision().is_none() {
                continue;
            }
            match self.steward_once(survey_in == 0).await {
                Ok(true) => survey_in = 0,
                Ok(false) => survey_in = survey_in.checked_sub(1).unwrap_or(ROUNDS_TO_A_SURVEY),
                Err(problem) => tracing::debug!(%problem, "cannot change the topology yet"),
            }
        }
    }

    /// Gives whether it did something.
    async fn steward_once(&self, may_survey: bool) -> Result<bool> {
        let topology = self.groups.topology();
        if let Some(edit) = self.next_edit(&topology) {
            return self.groups.edit(edit).await.map(|_| true);
        }
        if topology.leaving.is_empty() && !(may_survey && topology.nodes.len() > 1) {
            return Ok(false);
        }
        let survey = self.survey(&topology).await;
        if let Some(&node) = topology.leaving.iter().find(|it| is_drained(&topology, &survey, **it))
        {
            tracing::info!(%node, "removing a node");
            return self.groups.edit(Edit::Remove(node)).await.map(|_| true);
        }
        Ok(self.even_out_leaders(&topology, &survey).await)
    }

    fn next_edit(&self, topology: &Topology) -> Option<Edit> {
        // Up to three nodes hold everything anyway, and one log batches best.
        let staying = topology.staying().count();
        if staying > COPIES && topology.shard_count() < staying {
            return Some(Edit::Grow(staying));
        }
        let sites = topology.staying().map(|id| {
            (id, Site { zone: topology.nodes[&id].zone.clone(), is_up: self.groups.host.is_up(id) })
        });
        let sites = BTreeMap::from_iter(sites);
        // The control group is light, and does not count towards a node's load.
        let (control, shards): (BTreeMap<_, _>, _) = (topology.voters.clone().into_iter())
            .filter(|(id, _)| !topology.unfounded.contains(id))
            .partition(|(id, _)| *id == Topology::CONTROL);
        let planned = [control, shards].into_iter().flat_map(|groups| plan::place(&sites, groups));
        let voters = BTreeMap::from_iter(planned.filter(|(id, new)| *new != topology.voters[id]));
        (!voters.is_empty()).then_some(Edit::Place { version: topology.version, voters })
    }

    /// Takes leads off nodes that cannot write, and otherwise evens them out. One at a time.
    async fn even_out_leaders(&self, topology: &Topology, survey: &Survey) -> bool {
        let can_lead = |node: &NodeId| survey.0.get(node).is_some_and(|report| report.can_lead);
        let leads = topology.voters.iter().filter_map(|(id, planned)| {
            let status = survey.group(*id).filter(|status| status.is_leader)?;
            let heirs = planned.iter().filter(|node| status.voters.contains(node));
            Some((
                *id,
                Lead { leader: status.leader?, heirs: heirs.copied().filter(can_lead).collect() },
            ))
        });
        let mut leads = BTreeMap::from_iter(leads);
        let mut stuck = leads.iter().filter(|(_, lead)| !can_lead(&lead.leader));
        let step = stuck.find_map(|(id, lead)| Some((*id, lead.leader, *lead.heirs.first()?)));
        leads.remove(&Topology::CONTROL);
        let evening = || plan::next_hand_over(&leads).map(|(id, to)| (id, leads[&id].leader, to));
        let Some((group, from, to)) = step.or_else(evening) else { return false };
        let call = Call::HandOver { group, to };
        let answer = if from == self.id() {
            self.answer(call).await
        } else {
            call.send(&self.groups.host, from).await
        };
        answer.is_some_and(|answer| !answer.is_empty())
    }
}

/// Whether each group's leader says that it does without the node, and the plan agrees.
fn is_drained(topology: &Topology, survey: &Survey, node: NodeId) -> bool {
    topology.shards().chain([Topology::CONTROL]).all(|id| {
        let planned = &topology.voters[&id];
        let as_planned = survey.group(id).is_some_and(|status| {
            let is_member = id != Topology::CONTROL && status.learners.contains(&node);
            let leads_as_planned = status.leader.is_some_and(|leader| planned.contains(&leader));
            status.is_leader && leads_as_planned && status.voters.iter().eq(planned) && !is_member
        });
        as_planned && !planned.contains(&node)
    })
}
