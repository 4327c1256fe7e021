//! Why a call failed, and what the caller may conclude from that.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use tidemark_protocol::{Code, Problem};

use crate::{Fingerprint, ServerUrl};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server's own answer.
    #[error("{problem}")]
    Problem { problem: Box<Problem>, retry_after: Option<Duration> },
    /// No answer came, so this says nothing about what the server holds.
    #[error("{url} {trouble}: {detail}")]
    Transport { url: String, trouble: Trouble, detail: String, retry_after: Option<Duration> },
    /// Nothing was sent, the token included.
    #[error("the certificate of {url} is not trusted: {reason}; its fingerprint is {fingerprint}")]
    Certificate { url: Box<ServerUrl>, fingerprint: Fingerprint, reason: String },
    /// Nothing was sent. See [`Config::allow_http`](crate::Config::allow_http).
    #[error("{0} is plain HTTP, which would show the token and the files to the network")]
    Exposed(Box<ServerUrl>),
    /// A setting or an argument cannot work.
    #[error("{0}")]
    Invalid(String),
    /// A local file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Local { path: PathBuf, cause: io::Error },
}

/// The ways in which an answer can fail to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Trouble {
    #[error("cannot be reached")]
    Unreachable,
    #[error("stopped answering")]
    Stalled,
    #[error("broke off")]
    Cut,
    /// A proxy's error page, a redirect, or a body that is not what was asked for.
    #[error("did not answer as a Tidemark server does")]
    Foreign,
}

impl Error {
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Problem { problem, .. } => Some(problem),
            _ => None,
        }
    }

    pub fn code(&self) -> Option<Code> {
        self.problem().map(|problem| problem.code)
    }

    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::Transport { .. } => true,
            Self::Problem { problem, .. } => match problem.code {
                Code::IncompleteBody | Code::RequestTimeout | Code::WrongRegion => true,
                Code::ChunkDamaged | Code::QuotaExceeded => false,
                _ => problem.status >= 500 || problem.status == 429,
            },
            _ => false,
        }
    }

    /// Whether the request may have taken effect, on any of its attempts. To find out, send it
    /// again under the same idempotency key.
    pub fn is_outcome_unknown(&self) -> bool {
        match self {
            Self::Transport { trouble, .. } => *trouble != Trouble::Unreachable,
            Self::Problem { problem, .. } => match problem.code {
                Code::OutcomeUnknown | Code::Internal => true,
                Code::Unknown => problem.status >= 500,
                _ => false,
            },
            _ => false,
        }
    }

    /// How long the server asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Problem { retry_after, .. } | Self::Transport { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    pub(crate) fn local(path: impl Into<PathBuf>, cause: io::Error) -> Self {
        Self::Local { path: path.into(), cause }
    }

    pub(crate) fn trouble(&self) -> Option<Trouble> {
        match self {
            Self::Transport { trouble, .. } => Some(*trouble),
            _ => None,
        }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Problem { problem: Box::new(problem), retry_after: None }
    }
}
