//! The usual settings of an S3 client.

use std::collections::BTreeMap;

/// This process's `AWS_` variables.
pub(crate) fn variables() -> BTreeMap<String, String> {
    let texts = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    texts.filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty()).collect()
}
