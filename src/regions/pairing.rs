//! Pairing, from both sides.
//!
//! The new region knows the first by the authority in its ticket, and is known by the ticket's secret.
//! Each checks the witness for itself. Only then is the ticket used up, and the keys sent.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, Hash, Problem, wire};
use tidemark_raft::codec;
use tidemark_storage::content::{Claimant, ClusterId, Key, Purpose, Verdict, Witness, WrappedKey};
use tidemark_storage::control::{self, Amendment, Outpost, Terms, check_label};

use super::calls::{decode_answer, encode_answer, other_version};
use super::lease::witness_failed;
use super::{authority, internal, link};
use crate::node::{Admits, Ticket, Whereabouts, is_loopback};
use crate::service::{Result, Service};

const LEASE_SECONDS: std::ops::RangeInclusive<u64> = 2..=300;

/// Where a pair's witness is. It holds keys, so it has no `Debug`.
#[derive(Serialize, Deserialize)]
pub(super) struct Site {
    pair: u64,
    url: String,
    aws: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Application {
    secret: [u8; 32],
    cluster: ClusterId,
    /// False to ask for the [`Site`] and the first reign, and true to ask for the [`Welcome`].
    is_final: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Welcome {
    pub(crate) wrapping: [u8; 32],
    pub(crate) signing_key: WrappedKey,
    terms: Terms,
    from: ClusterId,
    reign: u32,
    outposts: Vec<Outpost>,
}

fn invalid(detail: impl std::fmt::Display) -> Problem {
    Problem::new(Code::InvalidRequest, format!("{detail:#}"))
}

impl Site {
    pub(super) fn open(wrapping: &Key, terms: &Terms) -> Result<Self> {
        let opened = wrapping.open(Purpose::Witness, terms.witness[..].into()).map_err(internal)?;
        codec::decode(&opened).map_err(internal)
    }

    fn seal(&self, wrapping: &Key) -> Result<Vec<u8>> {
        let mut sealed = Vec::new();
        wrapping.seal(Purpose::Witness, &codec::encode(self).map_err(internal)?, &mut sealed);
        Ok(sealed)
    }

    pub(super) fn witness(&self, whereabouts: &Whereabouts) -> Result<Witness> {
        let options = whereabouts.witness(&self.url, self.aws.clone()).map_err(invalid)?;
        Witness::open(&options, self.pair).map_err(invalid)
    }

    /// Refuses a witness at which two regions could both win.
    async fn checked(&self, whereabouts: &Whereabouts) -> Result<Witness> {
        let witness = self.witness(whereabouts)?;
        if !witness.honours_create_only().await.map_err(witness_failed)? {
            let detail = format!(
                "{} lets a create-only put overwrite an object, so it cannot be a witness; choose \
                a store that honours If-None-Match",
                witness.url()
            );
            return Err(Problem::new(Code::WitnessFailed, detail));
        }
        Ok(witness)
    }
}

/// The first region's side.
impl Service {
    pub(crate) async fn invite_region(
        self: &Arc<Self>,
        invite: wire::InviteRegion,
    ) -> Result<wire::RegionInvitation> {
        let (lasts, wrapping) = (Duration::from_secs(invite.expires_in), &self.foundation.wrapping);
        Ticket::check_life(lasts)?;
        if !LEASE_SECONDS.contains(&invite.lease_seconds) {
            let (least, most) = LEASE_SECONDS.into_inner();
            return Err(invalid(format!("a lease lasts from {least}s to {most}s")));
        }
        let name = |name| Ok::<_, Problem>(check_label("a region's name", name)?.to_lowercase());
        let names = [name(&invite.name)?, name(&invite.other_name)?];
        if names[0] == names[1] {
            return Err(invalid("the two regions need different names"));
        }
        let (accord, cluster) = self.identity().await?;
        accord.check_unpaired()?;

        let site = Site { pair: rand::random(), url: invite.witness, aws: invite.aws };
        let witness = site.checked(&self.foundation.whereabouts).await?;
        let claimant = Claimant { region: cluster.id, stays_paired: true };
        witness.claim(accord.reign.number + 1, claimant).await.map_err(witness_failed)?;

        let (lease, witness) =
            (Duration::from_secs(invite.lease_seconds), site.seal(wrapping)?.into());
        let (address, authority) =
            (self.open_region_port().await?, authority(wrapping, site.pair).key());
        let ticket = Ticket { address, authority, secret: rand::random() };
        let terms = Terms { id: site.pair, names, witness, lease };
        self.amend_accord(Amendment::Invite { terms, ticket: Hash::of(&ticket.secret), lasts })
            .await?;
        Ok(wire::RegionInvitation {
            ticket: ticket.reveal(Admits::Region),
            address: ticket.address,
        })
    }

    async fn identity(&self) -> Result<(control::Accord, control::Cluster)> {
        let read = self.groups.read_control(|control| Ok((control.accord()?, control.cluster()?)));
        let (accord, cluster) = read.await?;
        Ok((
            accord,
            cluster.ok_or_else(|| Problem::new(Code::Unavailable, "the node is starting"))?,
        ))
    }

    pub(super) async fn answer_applicant(&self, request: &[u8]) -> Vec<u8> {
        let invited = async {
            let application: Application = codec::decode(request).map_err(other_version)?;
            let (accord, cluster) = self.identity().await?;
            let (ticket, now) = (Hash::of(&application.secret), crate::service::now());
            let terms = accord.invited(ticket, application.cluster, now)?.clone();
            let reign = accord.reign.number + u32::from(!accord.reign.is_paired);
            Ok((application, terms, cluster, reign))
        };
        match invited.await {
            Err(problem) => encode_answer::<()>(Err(problem)),
            Ok((Application { is_final: false, .. }, terms, _, reign)) => encode_answer(
                Site::open(&self.foundation.wrapping, &terms).map(|site| (site, reign)),
            ),
            Ok((application, terms, cluster, reign)) => {
                encode_answer(self.welcome(application, terms, cluster, reign).await)
            }
        }
    }

    async fn welcome(
        &self,
        application: Application,
        mut terms: Terms,
        own: control::Cluster,
        reign: u32,
    ) -> Result<Welcome> {
        let (ticket, ids) = (Some(Hash::of(&application.secret)), [own.id, application.cluster]);
        self.amend_accord(Amendment::Pair { terms: terms.clone(), ticket, ids, reign }).await?;
        tracing::info!(region = terms.names[1], "a second region is paired");
        terms.names.reverse();
        let (wrapping, outposts) = (*self.foundation.wrapping.as_bytes(), self.own_outposts());
        Ok(Welcome { wrapping, signing_key: own.signing_key, terms, from: own.id, reign, outposts })
    }
}

/// The new region's side.
pub(crate) async fn apply(
    ticket: &Ticket,
    cluster: ClusterId,
    whereabouts: &Whereabouts,
) -> anyhow::Result<Welcome> {
    let application = |is_final| Application { secret: ticket.secret, cluster, is_final };
    let (site, reign): (Site, u32) = ask(ticket, application(false)).await?;
    let seen = site.checked(whereabouts).await?.look(reign, cluster).await;
    ensure!(
        matches!(seen, Ok(Verdict::Stands { .. })),
        "{} does not show here what the other region wrote to it; both must reach the same witness",
        site.url
    );
    ask(ticket, application(true)).await
}

async fn ask<T: DeserializeOwned>(ticket: &Ticket, application: Application) -> anyhow::Result<T> {
    let answer = async {
        let sender = link::connect(&ticket.authority.stranger()?.0, &ticket.address).await?;
        link::exchange(sender, codec::encode(&application)?).await
    };
    let advice = match is_loopback(&ticket.address) {
        true => "from another machine, it needs --region-listen or --region-advertise",
        false => "only the latest ticket works",
    };
    let answer =
        answer.await.with_context(|| format!("the first region does not answer ({advice})"));
    Ok(decode_answer(&answer?)?)
}

impl Welcome {
    pub(crate) fn amendments(self, own: ClusterId) -> [Amendment; 2] {
        let Self { terms, from, reign, outposts, .. } = self;
        let pair = Amendment::Pair { terms, ticket: None, ids: [own, from], reign };
        [pair, Amendment::Hear(outposts, None)]
    }
}
