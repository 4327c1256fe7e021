use serde::{Deserialize, Serialize};
use tidemark_protocol::{Code, Failure, Hash, NameError, Problem, VersionId};
use tidemark_raft::{Fault, codec};

/// The two ways in which a command or a query ends early.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// For the caller. Every replica refuses alike.
    #[error("{}", .0.detail)]
    Refused(Refusal),
    /// This replica's own trouble.
    #[error(transparent)]
    Fault(#[from] Fault),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A [`Problem`] in a form that the binary codec can carry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub code: Code,
    pub detail: String,
    pub failures: Vec<Failure>,
    pub missing_chunks: Vec<Hash>,
    pub current_version: Option<VersionId>,
}

impl Refusal {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        let detail = detail.into();
        Self {
            code,
            detail,
            failures: Vec::new(),
            missing_chunks: Vec::new(),
            current_version: None,
        }
    }
}

pub(crate) fn refuse<T>(code: Code, detail: impl Into<String>) -> Result<T> {
    Err(Refusal::new(code, detail).into())
}

/// Parts a refusal, which is a reply, from a fault, which stops the machine.
pub(crate) fn reply<T>(result: Result<T>) -> Result<Result<T, Refusal>, Fault> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Error::Refused(refusal)) => Ok(Err(refusal)),
        Err(Error::Fault(fault)) => Err(fault),
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<codec::Error> for Error {
    fn from(error: codec::Error) -> Self {
        Self::Fault(error.into())
    }
}

impl From<NameError> for Refusal {
    fn from(error: NameError) -> Self {
        Self::new(error.code(), error.to_string())
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        Self {
            failures: refusal.failures.into(),
            missing_chunks: refusal.missing_chunks.into(),
            current_version_id: refusal.current_version.map(Box::new),
            ..Self::new(refusal.code, refusal.detail)
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => refusal.into(),
            Error::Fault(fault) => Self::new(Code::Internal, fault.to_string()),
        }
    }
}
