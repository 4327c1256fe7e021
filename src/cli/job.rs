//! `tidemark job`, and waiting for the jobs that other commands start.

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use tidemark_client::{Client, Error};
use tidemark_protocol::JobId;
use tidemark_protocol::wire::{Job, JobKind, JobState, Jobs, NewJob};

use super::connection;
use super::output::{Output, local_time, size, table};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List your jobs, the latest first
    List,
    /// Show a job's progress until it ends
    Wait { job: JobId },
    /// Stop a job, and leave its source as it was
    Cancel { job: JobId },
}

impl Command {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let client = connection::client()?;
        let job = match self {
            Self::List => {
                let jobs = client.jobs().await?;
                let lines = table(["ID", "STARTED", "KIND", "PATH", "STATE"], jobs.iter().map(row));
                return out.result(&Jobs { jobs }, lines);
            }
            Self::Wait { job } => succeeded(watch(&client, client.job(job).await?).await?)?,
            Self::Cancel { job } => {
                client.cancel_job(job).await?;
                watch(&client, client.job(job).await?).await?
            }
        };
        out.result(&job, [format!("{}: {}", job.path, state(&job))])
    }
}

fn row(job: &Job) -> [String; 5] {
    let kind = match job.kind {
        JobKind::Share => "share",
        JobKind::Move => "move",
        JobKind::Copy => "copy",
    };
    [
        job.job_id.to_string(),
        local_time(job.started_at),
        kind.to_owned(),
        job.path.clone(),
        state(job),
    ]
}

fn state(job: &Job) -> String {
    match (job.state, &job.error) {
        (JobState::Content, _) => {
            format!("copying content, {} of {}", size(job.done_bytes), size(job.total_bytes))
        }
        (JobState::Entries, _) => {
            format!("making entries, {} of {}", job.done_entries, job.total_entries)
        }
        (JobState::Done, _) => "done".to_owned(),
        (JobState::Failed, Some(error)) => format!("stopped: {}", error.detail),
        (JobState::Failed, None) => "stopped".to_owned(),
    }
}

/// For a job that names its source by id.
pub(super) async fn run(client: &Client, job: NewJob) -> Result<Job> {
    let source = job.file_id.expect("the source has an id").namespace;
    succeeded(watch(client, client.start_job(source, job).await?).await?)
}

async fn watch(client: &Client, job: Job) -> Result<Job> {
    let style = ProgressStyle::with_template("{wide_bar} {msg}").expect("the template is valid");
    let (bar, id) = (ProgressBar::no_length().with_style(style), job.job_id);
    let show = |job: &Job| {
        let (done, total) = match job.state {
            JobState::Content => (job.done_bytes, job.total_bytes),
            _ => (job.done_entries, job.total_entries),
        };
        bar.set_length(total);
        bar.set_position(done);
        bar.set_message(state(job));
    };
    let ended = client.finish_job(job, show).await;
    bar.finish_and_clear();
    ended.map_err(|error| {
        anyhow!(error).context(format!("the job goes on; `tidemark job wait {id}` follows it"))
    })
}

fn succeeded(job: Job) -> Result<Job> {
    match (job.state, job.error.clone()) {
        (JobState::Done, _) => Ok(job),
        (_, Some(problem)) => {
            Err(anyhow!(Error::from(problem)).context(format!("{} is as it was", job.path)))
        }
        (_, None) => Err(anyhow!("the job stopped, and {} is as it was", job.path)),
    }
}
