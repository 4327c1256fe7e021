//! The usual settings of an S3 client.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use url::Url;

/// This process's `AWS_` variables.
pub(crate) fn variables() -> BTreeMap<String, String> {
    variables_after("")
}

/// Those that have `prefix` in front of `AWS_`, named without it.
pub(crate) fn variables_after(prefix: &str) -> BTreeMap<String, String> {
    let texts = std::env::vars_os().filter_map(|(name, value)| {
        Some((name.to_str()?.strip_prefix(prefix)?.to_owned(), value.into_string().ok()?))
    });
    texts.filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty()).collect()
}

/// The text is never quoted back, in case somebody put keys in it.
pub(crate) fn store_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).context("expected file:///folder or s3://bucket/prefix")?;
    ensure!(
        url.username().is_empty() && url.password().is_none() && url.query().is_none(),
        "keys and options go in the AWS_ variables, not in the URL"
    );
    Ok(url)
}
