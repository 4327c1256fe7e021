//! Which names a disk tells apart, and which it can hold at all.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use tidemark_protocol::{Case, Name};

/// Holds a root's state. It is never synced, at any depth, so that roots can nest.
pub const STATE_FOLDER: &str = ".tidemark";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Naming {
    /// `None` where a name is just bytes, so that two Unicode forms of it are two names.
    pub(super) folding: Option<Case>,
    /// Windows' rules, which FAT and exFAT disks follow everywhere.
    pub(super) windows: bool,
}

impl Naming {
    pub(super) fn fold(self, name: &str) -> Cow<'_, str> {
        self.folding.map_or(name.into(), |case| case.fold(name))
    }

    /// The nearest name that the disk can hold. It need not be reversible or unique: the trees
    /// remember which entry it stands for.
    pub(super) fn fit(self, name: &Name) -> Name {
        if self.windows {
            fit_windows(name)
        } else if name.as_str().len() > 255 {
            name.marked("")
        } else {
            name.clone()
        }
    }
}

/// Swaps what Windows forbids for Unicode's look-alikes.
fn fit_windows(name: &Name) -> Name {
    let shift = |c: char, by: u32| char::from_u32(c as u32 + by).expect("a printable character");
    let stem = name.as_str().split('.').next().unwrap_or_default();
    let is_device = is_windows_device(&stem.trim_end().to_ascii_uppercase());
    let last = name.as_str().len() - 1;
    let fitted = name.as_str().char_indices().map(|(at, c)| match c {
        '\\' | ':' | '*' | '?' | '"' | '<' | '>' | '|' => shift(c, FULL_WIDTH),
        '.' if at == last => shift(c, FULL_WIDTH),
        ' ' if at == last => shift(c, CONTROL_PICTURES),
        _ if c < ' ' => shift(c, CONTROL_PICTURES),
        _ if at == 0 && is_device => shift(c, FULL_WIDTH),
        _ => c,
    });
    String::from_iter(fitted).try_into().expect("as long as before, with no slash")
}

const FULL_WIDTH: u32 = 0xfee0;
const CONTROL_PICTURES: u32 = 0x2400;

fn is_windows_device(stem: &str) -> bool {
    match stem.strip_prefix("COM").or_else(|| stem.strip_prefix("LPT")) {
        Some(port) => port.chars().count() == 1 && "0123456789¹²³".contains(port),
        None => matches!(stem, "CON" | "PRN" | "AUX" | "NUL" | "CONIN$" | "CONOUT$"),
    }
}

pub(super) fn is_state_folder(name: &Name) -> bool {
    name.as_str().starts_with('.') && Case::Insensitive.fold(name.as_str()) == STATE_FOLDER
}

/// Some disks respell a name in another Unicode form, which nobody means as a rename.
pub(super) fn same_text(a: &Name, b: &Name) -> bool {
    a == b || Case::Sensitive.fold(a.as_str()) == Case::Sensitive.fold(b.as_str())
}

/// `name`, then `name (WHY)`, `name (WHY 2)` and so on, counting from 0.
pub(super) fn numbered(name: &Name, why: &str, number: u64) -> Name {
    match number {
        0 => name.clone(),
        1 => name.marked(&format!(" ({why})")),
        _ => name.marked(&format!(" ({why} {number})")),
    }
}

pub(super) fn is_conflicted_copy(name: &Name) -> bool {
    name.as_str().contains("'s conflicted copy ")
}

/// A path from the root, whose own path is empty.
pub(super) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { [folder, name].join("/") }
}

/// The folder and the last name of a path.
pub(super) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_windows_forbids_gets_a_look_alike() {
        let windows = Naming { folding: Some(Case::Insensitive), windows: true };
        for (name, fitted) in [
            ("a:b?.txt", "a：b？.txt"),
            ("..\\..\\up", "..＼..＼up"),
            ("end.", "end．"),
            ("end ", "end␠"),
            ("tab\t", "tab␉"),
            ("aux.c", "ａux.c"),
            ("COM1", "ＣOM1"),
            ("COM12", "COM12"),
            ("console.log", "console.log"),
        ] {
            assert_eq!(windows.fit(&name.parse().unwrap()).as_str(), fitted);
        }
    }

    #[test]
    fn a_name_of_too_many_bytes_is_trimmed_and_keeps_its_extension() {
        let name = format!("{}.txt", "語".repeat(200)).parse().unwrap();
        assert_eq!(Naming::default().fit(&name).as_str(), format!("{}.txt", "語".repeat(83)));
    }
}
