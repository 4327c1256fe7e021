//! Lets a browser show a user's file, without ever running it.
//!
//! The caller names the format, since the bytes can be anything whatever the file is called. Each
//! format here is safe with any bytes.

use axum::http::HeaderValue;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::Response;
use serde::Deserialize;
use tidemark_protocol::Code;
use utoipa::IntoParams;

use super::{Refused, Result};

const PDF: &str = "application/pdf";

const FORMATS: &[(&str, &[&str])] = &[
    ("image/jpeg", &["jpg", "jpeg"]),
    ("image/png", &["png"]),
    ("image/gif", &["gif"]),
    ("image/webp", &["webp"]),
    ("image/avif", &["avif"]),
    ("image/bmp", &["bmp"]),
    ("image/svg+xml", &["svg"]),
    ("video/mp4", &["mp4", "m4v", "mov", "3gp"]),
    ("video/webm", &["webm", "mkv"]),
    ("audio/mpeg", &["mp3"]),
    ("audio/mp4", &["m4a"]),
    ("audio/ogg", &["ogg", "opus"]),
    ("audio/flac", &["flac"]),
    ("audio/wav", &["wav"]),
    (PDF, &["pdf"]),
];

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Preview {
    /// The extension of an image, a video, a sound or a PDF. The reply then has that media type.
    preview: Option<String>,
}

impl Preview {
    /// All but a PDF stay sandboxed attachments. `<img>` and `<video>` show those, and run no
    /// script; opened by itself, as an SVG would need, such a reply is only saved.
    pub(super) fn apply(self, mut reply: Response) -> Result<Response> {
        let Some(extension) = self.preview else { return Ok(reply) };
        let format = FORMATS.iter().find(|format| format.1.contains(&extension.as_str()));
        let Some(&(media_type, _)) = format else {
            let detail = format!("there is no preview of {extension:?}; download it instead");
            return Err(Refused::new(Code::InvalidRequest, detail));
        };
        if !reply.status().is_success() {
            return Ok(reply);
        }
        let mut set =
            |name, value| reply.headers_mut().insert(name, HeaderValue::from_static(value));
        set(CONTENT_TYPE, media_type);
        if media_type == PDF {
            // A browser's own viewer shows it, in an origin of its own, and not in a sandbox.
            set(CONTENT_DISPOSITION, "inline");
            set(CONTENT_SECURITY_POLICY, "script-src 'none'; frame-ancestors 'self'");
        }
        Ok(reply)
    }
}
