//! Google Takeout's sidecars: a JSON file beside each photo, with the date that its own tags may lack.
//!
//! `a.jpg` has `a.jpg.supplemental-metadata.json`, or in older exports `a.jpg.json` or `a.json`.
//! What comes before `.json` is clipped to 46 characters. The second `a.jpg` in a folder is
//! `a(1).jpg`, and its sidecar has the `(1)` just before `.json`.

use serde::Deserialize;

use crate::{Kind, Taken};

const CLIPPED_CHARS: usize = 46;
const SUPPLEMENT: &str = "supplemental-metadata";
/// An edited copy has no sidecar of its own. The word is in the account's language.
const EDITED: [&str; 8] = [
    "edited",
    "bearbeitet",
    "modifié",
    "editado",
    "modificato",
    "bewerkt",
    "edytowane",
    "編集済み",
];

/// The names that a photo's sidecar may have, best first: at most nine.
pub fn sidecar_names(photo_name: &str) -> Vec<String> {
    let Some((stem, extension)) = photo_name.rsplit_once('.') else { return Vec::new() };
    let mut names = Vec::new();
    let mut add = |stem: &str, extension: &str, copy: &str, has_bare_form: bool| {
        let forms = [format!("{stem}.{extension}.{SUPPLEMENT}"), format!("{stem}.{extension}")];
        for form in forms.iter().map(String::as_str).chain(has_bare_form.then_some(stem)) {
            let clipped: String = form.chars().take(CLIPPED_CHARS).collect();
            let name = format!("{clipped}{copy}.json");
            if !names.contains(&name) {
                names.push(name);
            }
        }
    };
    let (first, copy) = split_copy(stem);
    let edited = first.rsplit_once('-').filter(|(_, word)| EDITED.contains(word));
    let original = edited.map_or(first, |(original, _)| original);
    // A clipped name that is the photo's own may belong to the first of several, so it comes second.
    if !copy.is_empty() {
        add(original, extension, copy, false);
    }
    add(stem, extension, "", true);
    if edited.is_some() && copy.is_empty() {
        add(original, extension, "", true);
    } else if edited.is_none() && Kind::of_name(photo_name) == Some(Kind::Video) {
        // The moving half of a live photo shares the still's sidecar.
        let is_lower = extension.starts_with(char::is_lowercase);
        for still in if is_lower { ["heic", "jpg"] } else { ["HEIC", "JPG"] } {
            add(original, still, copy, false);
        }
    }
    names
}

/// What the name of every photo that this sidecar may describe begins with. [`sidecar_names`] then
/// says which of them it does describe.
pub fn photo_prefix(sidecar_name: &str) -> Option<String> {
    let (stem, _) = sidecar_name.rsplit_once('.').filter(|it| it.1.eq_ignore_ascii_case("json"))?;
    let mut name = split_copy(stem).0;
    let is_clipped = name.chars().count() >= CLIPPED_CHARS;
    if let Some((rest, _)) = name.rsplit_once('.').filter(|it| SUPPLEMENT.starts_with(it.1)) {
        name = rest;
    }
    // Otherwise `frame.0001.json` would stand for every one of its series.
    let stem = match name.rsplit_once('.').filter(|it| !it.0.is_empty() && it.1.len() <= 4) {
        Some((rest, _)) if is_clipped || Kind::of_name(name).is_some() => rest,
        _ if is_clipped => name,
        _ => stem,
    };
    (!stem.is_empty()).then(|| stem.to_owned())
}

/// The capture time, which a sidecar gives in UTC. The time of the upload is not used.
pub fn taken(json: &[u8]) -> Option<Taken> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Sidecar {
        photo_taken_time: Time,
    }
    #[derive(Deserialize)]
    struct Time {
        timestamp: serde_json::Value,
    }
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    let seconds = serde_json::from_slice::<Sidecar>(json).ok()?.photo_taken_time.timestamp;
    Taken::utc(seconds.as_i64().or_else(|| seconds.as_str()?.parse().ok())?, 0)
}

/// `a(1)` is `a` and `(1)`.
fn split_copy(stem: &str) -> (&str, &str) {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let open =
        stem.rfind('(').filter(|&at| stem[at + 1..].strip_suffix(')').is_some_and(is_number));
    stem.split_at(open.unwrap_or(stem.len()))
}
