//! How a command fails: what went wrong, and then what to do about it.

use std::process::ExitCode;

use serde::Serialize;
use tidemark_client::{Error, Trouble};
use tidemark_protocol::Code;

use super::output::{ClosedPipe, Output, note};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Failure {
    message: String,
    /// The server's, if it was the server that refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<Code>,
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<String>,
}

impl Failure {
    pub(super) fn new(error: &anyhow::Error) -> Self {
        let cause = error.downcast_ref::<Error>();
        Self {
            message: format!("{error:#}"),
            code: cause.and_then(Error::code),
            advice: cause.and_then(advice),
        }
    }

    pub(super) fn print(&self) {
        note(format_args!("tidemark: {}", self.message));
        if let Some(advice) = &self.advice {
            note(format_args!("  {advice}"));
        }
    }
}

pub(super) fn report(error: &anyhow::Error, out: Output) -> ExitCode {
    if error.is::<ClosedPipe>() {
        return ExitCode::SUCCESS;
    }
    let failure = Failure::new(error);
    if out.is_json() {
        note(serde_json::json!({ "error": failure }));
    } else {
        failure.print();
    }
    ExitCode::FAILURE
}

fn advice(error: &Error) -> Option<String> {
    let advice = match error {
        Error::Certificate { url, fingerprint, .. } => {
            return Some(format!(
                "Ask the server's operator whether that fingerprint is right. If it is, run: \
                tidemark login {url} --fingerprint {fingerprint}"
            ));
        }
        Error::Exposed(_) => {
            "Use https://. On a network that you trust, pass --allow-http to `tidemark login`, or \
            set TIDEMARK_ALLOW_HTTP=true."
        }
        Error::Transport { trouble: Trouble::Unreachable, .. } => {
            "Check that the server is running, and the URL with its http:// or https://."
        }
        Error::Transport { .. } => {
            "Check the URL with its http:// or https://, and the network. A change that you asked \
            for may have been made. Running a transfer again moves only what is missing."
        }
        _ if error.is_outcome_unknown() => {
            "A change that you asked for may have been made. Look, then run the command again."
        }
        _ if error.code() == Some(Code::RateLimited) => return None,
        _ if error.is_retryable() => "Run the command again later; the server's log says more.",
        _ => match error.code()? {
            Code::Unauthorized => "Run `tidemark login URL` again, or correct TIDEMARK_TOKEN.",
            Code::Forbidden => {
                "Log in with an account and a token that may; `admin` commands need an admin."
            }
            Code::AlreadyExists => "Choose another name, or remove what has this one.",
            Code::Conflict => "It changed meanwhile. Look at it, then run the command again.",
            Code::ChunksMissing => "Run the command again.",
            Code::ChunkDamaged => "Tell the server's operator; its log names the chunk.",
            _ => return None,
        },
    };
    Some(advice.to_owned())
}
