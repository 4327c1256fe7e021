//! What kind of file a name promises, for the `type:` filter. Content is not consulted.

use serde::{Deserialize, Serialize};

const MAX_EXTENSION_BYTES: usize = 16;

/// The letters and digits after a name's last dot, in lower case. `.profile` has none.
pub fn extension(name: &str) -> Option<String> {
    let (stem, extension) = name.trim_end().rsplit_once('.')?;
    let plausible = (1..=MAX_EXTENSION_BYTES).contains(&extension.len())
        && extension.chars().all(char::is_alphanumeric);
    (plausible && !stem.is_empty()).then(|| extension.to_lowercase())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Category {
    Document,
    Spreadsheet,
    Presentation,
    Pdf,
    Text,
    Code,
    Image,
    Video,
    Audio,
    Archive,
}

/// Each category, its name and its extensions, in the order of the enum.
const CATEGORIES: [(Category, &str, &str); 10] = [
    (Category::Document, "document", "doc docm docx dot dotx epub odt ott pages rtf"),
    (Category::Spreadsheet, "spreadsheet", "csv numbers ods ots tsv xls xlsb xlsm xlsx xltx"),
    (Category::Presentation, "presentation", "key odp otp potx pps ppsx ppt pptm pptx"),
    (Category::Pdf, "pdf", "pdf"),
    (Category::Text, "text", "adoc log markdown md org rst tex text txt"),
    (
        Category::Code,
        "code",
        "asm bash bat c cc clj cmake cpp cs css cxx dart dts dtsi el erl ex go h hpp hs htm html \
         ini ipynb java jl js json jsx kt lua m mjs mk ml php pl proto ps1 py r rb rs s scala scss \
         sh sql swift toml ts tsx vue xhtml xml yaml yml zig zsh",
    ),
    (
        Category::Image,
        "image",
        "arw avif bmp cr2 cr3 dng gif heic heif ico jpeg jpg jxl nef png psd svg tif tiff webp",
    ),
    (Category::Video, "video", "3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts webm wmv"),
    (Category::Audio, "audio", "aac aif aiff flac m4a mid mp3 oga ogg opus wav wma"),
    (Category::Archive, "archive", "7z bz2 dmg gz iso rar tar tgz xz zip zst"),
];

impl Category {
    pub fn of(name: &str) -> Option<Category> {
        let extension = extension(name)?;
        let lists = |extensions: &str| extensions.split(' ').any(|known| known == extension);
        CATEGORIES.iter().find(|row| lists(row.2)).map(|row| row.0)
    }

    /// As it is typed after `type:`.
    pub fn name(self) -> &'static str {
        CATEGORIES[self as usize].1
    }

    pub(crate) fn named(name: &str) -> Option<Category> {
        CATEGORIES.iter().find(|row| row.1 == name).map(|row| row.0)
    }
}
