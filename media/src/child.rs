//! [`crate::probe`] and [`crate::thumbnails`] in confined child processes.

use std::io;
use std::process::{Command, ExitCode};
use std::time::Duration;

use bincode::config;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
pub use tidemark_confine::Failure;
use tidemark_confine::{Limits, Pool};

use crate::{Excerpt, Facts, Step, Unreadable};

const LIMITS: Limits = Limits {
    // A progressive JPEG of 200 megapixels holds 1.2 GB of coefficients.
    address_space_bytes: 4 << 30,
    cpu_seconds: 60,
    wall_time: Duration::from_secs(240),
    idle_time: Duration::from_secs(30),
    // Someone may be waiting for a thumbnail, so it is not the very lowest priority.
    niceness: 10,
};
const ANSWER_BYTES: usize = 64 << 20;
const MESSAGE_BYTES: usize = 1 << 30;

/// Borrowed by the parent, owned by the child.
#[derive(Serialize, Deserialize)]
enum Request<Excerpts, One> {
    Probe(Excerpts),
    Thumbnails(One, Vec<u32>),
}

/// A few children, started as they are needed. Every call blocks.
pub struct Parsers(Pool);

impl Parsers {
    /// `command` must lead to [`main`].
    pub fn new(command: fn() -> io::Result<Command>) -> Self {
        Self(Pool::new(command, LIMITS))
    }

    /// One step for each excerpt. A file that stops the parser gets None, and costs the others
    /// nothing, so the only failure is [`Failure::NotStarted`].
    pub fn probe(&self, excerpts: &[Excerpt]) -> Result<Vec<Option<Step<Facts>>>, Failure> {
        if excerpts.is_empty() {
            return Ok(Vec::new());
        }
        match self.ask::<Vec<_>>(&Request::Probe(excerpts)) {
            Ok(steps) if steps.len() == excerpts.len() => Ok(steps.into_iter().map(Some).collect()),
            Err(passing @ Failure::NotStarted(_)) => Err(passing),
            _ if excerpts.len() == 1 => Ok(vec![None]),
            _ => {
                let (left, right) = excerpts.split_at(excerpts.len() / 2);
                Ok([self.probe(left)?, self.probe(right)?].concat())
            }
        }
    }

    pub fn thumbnails(
        &self,
        excerpt: &Excerpt,
        edges: &[u32],
    ) -> Result<Step<Vec<Vec<u8>>>, Failure> {
        let step: Step<Vec<ByteBuf>> = self.ask(&Request::Thumbnails(excerpt, edges.to_vec()))?;
        Ok(step.map(|jpegs| jpegs.into_iter().map(ByteBuf::into_vec).collect()))
    }

    fn ask<T: DeserializeOwned>(&self, it: &Request<&[Excerpt], &Excerpt>) -> Result<T, Failure> {
        decode(self.0.ask(&[&encode(it)?], ANSWER_BYTES)?)
    }
}

/// The child's whole life. Call it before starting any runtime, thread or logger.
pub fn main() -> ExitCode {
    tidemark_confine::serve(LIMITS, |request| match decode(request)? {
        Request::<Vec<Excerpt>, Excerpt>::Probe(excerpts) => {
            encode(&excerpts.iter().map(crate::probe).collect::<Vec<_>>())
        }
        Request::Thumbnails(excerpt, edges) => match crate::thumbnails(&excerpt, &edges) {
            Ok(step) => encode(&step.map(|it| Vec::from_iter(it.into_iter().map(ByteBuf::from)))),
            Err(Unreadable(reason)) => Err(Failure::Unreadable(reason)),
        },
    })
}

fn encode(message: &impl Serialize) -> Result<Vec<u8>, Failure> {
    bincode::serde::encode_to_vec(message, config::standard()).map_err(stopped)
}

fn decode<T: DeserializeOwned>(bytes: Vec<u8>) -> Result<T, Failure> {
    let config = config::standard().with_limit::<MESSAGE_BYTES>();
    Ok(bincode::serde::decode_from_slice(&bytes, config).map_err(stopped)?.0)
}

fn stopped(error: impl ToString) -> Failure {
    Failure::Stopped(error.to_string())
}
