//! One step of a job. A job keeps nothing in memory between steps, so any node can take the next, and
//! two that take the same one do no harm.
//!
//! The source is walked twice. The first walk copies its chunks, sealed anew, while it stays open to
//! changes. The second makes the entries, and fetches whatever has changed since. A share or a move
//! freezes the source for that, and retires it afterwards.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tidemark_protocol::wire::JobKind;
use tidemark_protocol::{Chunk, Code, JobId, Problem, limits};
use tidemark_storage::Refusal;
use tidemark_storage::content::Batch;
use tidemark_storage::control::{Command, Ending, Job, JobChange};
use tidemark_storage::namespace::{
    Action, Arrival, Arrive, Author, Depart, Destination, Done, Load, Placement, Round, Segment,
    Stage, withheld,
};

use super::{
    Access, Result, Scope, Service, blocking, in_background, query, store_problem, unless_absent,
};

/// Read, sealed and stored together.
const WINDOW_BYTES: u32 = 8 << 20;
pub(super) const PARALLEL_WINDOWS: usize = 3;

#[derive(PartialEq)]
pub(crate) enum Pace {
    Going,
    Ended,
}

/// What only moves between one owner's namespaces needs no room.
pub(super) fn destination(job: &Job, source: &Access, scope: &Scope) -> Destination {
    let is_charged =
        job.kind == JobKind::Copy || source.scope.space.record.owner != scope.space.record.owner;
    let quota = scope.space.quota.filter(|_| is_charged).map(|quota| quota.round);
    Destination {
        path: job.to.clone(),
        on_conflict: job.on_conflict,
        source_case: source.scope.space.record.case,
        author: source.caller.author(),
        quota,
    }
}

/// `busy` is not: two jobs could wait for each other.
fn is_passing(problem: &Problem) -> bool {
    (problem.status == 503 && problem.code != Code::Busy) || problem.code == Code::WrongRegion
}

impl Service {
    /// After an error, the step is to be tried again.
    pub(crate) async fn advance_job(self: &Arc<Self>, id: JobId) -> Result<Pace> {
        let job = self.groups.read_control(move |control| control.job(id)).await?;
        let Some(job) = job.filter(|job| job.end.is_none()) else { return Ok(Pace::Ended) };
        let carrier = Carrier { service: self.clone(), job };
        match carrier.step().await {
            Err(problem) if !is_passing(&problem) => {
                carrier.change(JobChange::Stop(Refusal::new(problem.code, problem.detail))).await?;
                carrier.give_up().await?;
            }
            outcome => outcome?,
        }
        Ok(Pace::Going)
    }
}

struct Carrier {
    service: Arc<Service>,
    job: Job,
}

impl Carrier {
    async fn step(&self) -> Result<()> {
        let arrival = self.arrival().await?;
        match arrival.stage {
            Stage::Closed { is_whole } => {
                let top = arrival.top.filter(|_| is_whole);
                if is_whole && self.job.kind == JobKind::Share {
                    // Done already, but for a control state that a backup saved earlier.
                    self.change(JobChange::Open).await?;
                }
                self.change(JobChange::End(Ending { top, done: arrival.done })).await
            }
            Stage::Whole => self.finish(arrival).await,
            _ if self.job.stop.is_some() => self.give_up().await,
            _ => self.carry(arrival).await,
        }
    }

    async fn arrival(&self) -> Result<Arrival> {
        let destination = self.service.scope(self.job.destination).await?.at_home();
        destination.ask(query::Arrived { job: self.job.id }).await
    }

    fn is_leaving(&self) -> bool {
        self.job.kind != JobKind::Copy
    }

    async fn change(&self, change: JobChange) -> Result<()> {
        self.service.amend(Command::ChangeJob(self.job.id, change)).await.map(drop)
    }

    /// Does nothing for a copy.
    async fn depart(&self, step: Depart) -> Result<()> {
        if self.is_leaving() {
            let source = self.service.scope(self.job.source.namespace).await?;
            source.propose_at_home(Action::Depart(self.job.id, step)).await?;
        }
        Ok(())
    }

    async fn arrive(&self, step: Arrive) -> Result<Done> {
        let destination = self.service.scope(self.job.destination).await?;
        destination.propose(Action::Arrive(self.job.id, step)).await
    }

    /// Both ends, if the job's token may still do what it asked for.
    async fn ends(&self) -> Result<(Access, Scope)> {
        let (service, job) = (&self.service, &self.job);
        let caller = service.directory.caller(job.token).await?;
        // Its home may be the other region. Each step of a departure brings this one up to date.
        let source = service.access(caller.clone(), job.source.namespace).await?.any_copy();
        if self.is_leaving() {
            source.writing()?;
        }
        let destination = match job.kind {
            JobKind::Share => service.scope(job.destination).await?,
            _ => service.access(caller, job.destination).await?.writing()?.clone(),
        };
        Ok((source, destination))
    }

    async fn carry(&self, arrival: Arrival) -> Result<()> {
        let (source, scope) = self.ends().await?;
        let Arrival { stage, step, bookmark, done, forwards, top, .. } = arrival;
        if stage == Stage::Entries {
            self.depart(if top.is_none() {
                Depart::Freeze(self.job.source)
            } else {
                Depart::Forward(forwards)
            })
            .await?;
        }
        let export =
            query::Export { top: self.job.source, whole: self.is_leaving(), from: bookmark, done };
        let (load, to) = (source.ask(export).await?, destination(&self.job, &source, &scope));
        if let Some((name, signature)) = load.infection().filter(|_| !source.is_owner()) {
            let refusal = withheld(signature);
            return Err(Problem::new(
                refusal.code,
                format!("{:?}: {}", name.as_str(), refusal.detail),
            ));
        }
        let take = |load: Load| {
            self.arrive(Arrive::Take { step, load: load.into(), to: to.clone().into() })
        };
        if stage == Stage::Content {
            self.stock(&source.scope, &scope, &load).await?;
            return take(load.without_items()).await.map(drop);
        }
        match scope.within_quota(|| take(load.clone())).await {
            Err(problem) if problem.code == Code::ChunksMissing => {
                self.stock(&source.scope, &scope, &load).await
            }
            taken => taken.map(drop),
        }
    }

    /// Gives the destination all the chunks and pages that a load names.
    async fn stock(&self, from: &Scope, to: &Scope, load: &Load) -> Result<()> {
        let segments: Vec<_> = load.manifests().flat_map(|manifest| manifest.segments()).collect();
        let mut chunks = Vec::new();
        for segment in segments {
            match segment {
                Segment::Inline(inline) => chunks.extend(inline),
                segment => {
                    let page = from.ask(query::Chunks { segment }).await.map_err(expired)?;
                    chunks.extend(&page);
                    to.propose(Action::StagePages(vec![page])).await?;
                }
            }
            if chunks.len() >= limits::PAGE_CHUNKS {
                self.copy_chunks(std::mem::take(&mut chunks)).await?;
            }
        }
        self.copy_chunks(chunks).await
    }

    async fn copy_chunks(&self, chunks: Vec<Chunk>) -> Result<()> {
        let (source, to) = self.ends().await?;
        let absence = to.missing(chunks.iter().map(|chunk| chunk.hash).collect()).await?;
        let placements = source
            .ask(query::Locate { hashes: absence.missing, only_clean: false })
            .await
            .map_err(expired)?;
        let (id, round) = (self.job.id, absence.round);
        let copies = stream::iter(windows(placements, |it| it.chunk.size)).map(move |window| {
            in_background(copy_window(source.scope.clone(), to.clone(), (id, round), window))
        });
        copies.buffer_unordered(PARALLEL_WINDOWS).boxed().try_collect().await
    }

    /// The copy is whole, so nothing here depends on the token any more.
    async fn finish(&self, arrival: Arrival) -> Result<()> {
        let mount = (self.job.kind == JobKind::Share).then_some(self.job.destination);
        self.depart(Depart::Forward(arrival.forwards)).await?;
        if mount.is_some() {
            // First, so that no device finds a mount that it cannot read.
            self.change(JobChange::Open).await?;
        }
        let author = self.author().await;
        self.depart(Depart::Retire { author: author.clone(), mount }).await?;
        self.service.repoint_links(self.job.source.namespace).await?;
        self.arrive(Arrive::Close { is_whole: true, author }).await.map(drop)
    }

    /// The source decides: the copy is thrown away only once the source is sure to stay.
    async fn give_up(&self) -> Result<()> {
        let mut is_whole = match unless_absent(self.depart(Depart::Abandon).await) {
            Err(problem) if problem.code == Code::Conflict => true,
            abandoned => abandoned.map(|_| false)?,
        };
        let has_arrived = async || Ok::<_, Problem>(self.arrival().await?.stage.is_whole());
        if is_whole && unless_absent(has_arrived().await)? == Some(false) {
            // A promotion has kept the source's going, and lost some of the copy.
            self.depart(Depart::Reinstate(self.author().await)).await?;
            is_whole = false;
        }
        if is_whole {
            self.service.repoint_links(self.job.source.namespace).await?;
        }
        match unless_absent(
            self.arrive(Arrive::Close { is_whole, author: self.author().await }).await,
        )? {
            Some(_) => Ok(()),
            None => self.change(JobChange::End(Ending::default())).await,
        }
    }

    async fn author(&self) -> Author {
        let caller = self.service.directory.caller(self.job.token).await;
        caller.map_or_else(
            |_| Author { account: self.job.account, device: "server".into() },
            |it| it.author(),
        )
    }
}

/// A version may expire between the walk and the read. The next walk leaves it out.
fn expired(problem: Problem) -> Problem {
    match problem.code {
        Code::NotFound => Problem::new(Code::Unavailable, problem.detail),
        _ => problem,
    }
}

pub(super) fn windows<T>(items: Vec<T>, size: impl Fn(&T) -> u32) -> Vec<Vec<T>> {
    let (mut windows, mut bytes) = (Vec::<Vec<_>>::new(), WINDOW_BYTES);
    for item in items {
        bytes += size(&item);
        match windows.last_mut().filter(|_| bytes <= WINDOW_BYTES) {
            Some(window) => window.push(item),
            None => {
                bytes = size(&item);
                windows.push(vec![item]);
            }
        }
    }
    windows
}

async fn copy_window(
    from: Scope,
    to: Scope,
    (job, round): (JobId, Round),
    window: Vec<Placement>,
) -> Result<()> {
    let service = &to.service;
    let bytes = window.iter().map(|placement| placement.chunk.size).sum();
    let _room = service.intake_bytes.acquire_many(bytes).await.expect("never closed");
    let contents = window.iter().zip(from.examine(&window).await?);
    let contents =
        contents.map(|(placement, content)| Ok((placement.chunk, content.map_err(expired)?)));
    let contents = contents.collect::<Result<Vec<_>>>()?;
    service.groups.check_space()?;
    let (space, place) = (to.space.clone(), (to.id(), round));
    let batch = blocking(move || Batch::seal(place, &space.key, &contents)).await;
    let placements = service.packer.write(batch).await.map_err(store_problem)?;
    service
        .metrics
        .stored_bytes
        .inc_by(placements.iter().map(|it| u64::from(it.location.length)).sum());
    to.propose(Action::Arrive(job, Arrive::Stock(placements))).await.map(drop)
}
