//! How an operator names a backup's place and gives its passphrase, to a command or to a server.

#[cfg(feature = "server")]
pub(crate) mod export;
#[cfg(feature = "server")]
pub(crate) mod metadata;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use tidemark_protocol::wire::Passphrase;
use url::Url;

use crate::aws;

/// Far more than a passphrase; a wrong file is not read to its end.
const PASSPHRASE_FILE_BYTES: usize = 4096;

/// A URL, or the path of a folder.
pub(crate) fn place(text: &str) -> Result<Url> {
    let text = text.trim();
    ensure!(!text.is_empty(), "the place is empty; name a folder or s3://bucket/prefix");
    // One letter before a colon is a drive.
    if Url::parse(text).is_ok_and(|url| url.scheme().len() > 1) {
        let url = aws::store_url(text)?;
        let is_place = match url.scheme() {
            "s3" => url.has_host(),
            scheme => scheme == "file" && !url.has_host(),
        };
        ensure!(is_place, "expected a folder, file:///folder or s3://bucket/prefix");
        return Ok(url);
    }
    let url = Url::from_file_path(std::path::absolute(text)?);
    aws::store_url(url.map_err(|()| anyhow!("{text:?} is not a folder's path"))?.as_str())
}

/// The `TIDEMARK_BACKUP_AWS_` variables if there are any, and else the `AWS_` ones. They are never
/// mixed, so that one bucket's keys do not go to another's endpoint.
pub(crate) fn aws_variables() -> BTreeMap<String, String> {
    Some(aws::variables_after("TIDEMARK_BACKUP_"))
        .filter(|own| !own.is_empty())
        .unwrap_or_else(aws::variables)
}

pub(crate) fn read_passphrase(path: &Path) -> Result<Passphrase> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(PASSPHRASE_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= PASSPHRASE_FILE_BYTES, "it is over {PASSPHRASE_FILE_BYTES} bytes");
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!malformed && !text.contains('\0'), "it is not text; save it as UTF-8");
        passphrase(&text)
    };
    read().with_context(|| format!("cannot read the passphrase in {}", path.display()))
}

pub(crate) fn passphrase(text: &str) -> Result<Passphrase> {
    let passphrase = Passphrase::from(text.to_owned());
    ensure!(!passphrase.reveal().is_empty(), "the passphrase is empty");
    ensure!(!passphrase.reveal().contains(['\r', '\n']), "a passphrase is one line");
    Ok(passphrase)
}
