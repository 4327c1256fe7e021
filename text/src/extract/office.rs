//! Office Open XML and OpenDocument: zip archives of XML parts, read as streams.

use std::io::{BufReader, Cursor, Read};

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use super::{ExtractError, Output};

/// For all the parts that are read, together.
const MAX_INFLATED_BYTES: u64 = 256 << 20;

/// A second copy for older readers, phonetic guides, and text that was deleted or moved away.
const SKIPPED: [&str; 4] = ["Fallback", "rPh", "moveFrom", "tracked-changes"];

pub(super) fn read_docx(bytes: &[u8], output: &mut Output) -> Result<(), ExtractError> {
    let others = ["word/footnotes", "word/endnotes", "word/comments", "word/header", "word/footer"];
    let mut package = Package::open(bytes, "word/document")?;
    package.read_runs(&["word/document"], output)?;
    package.read_runs(&others, output)?;
    package.read_runs(&["word/diagrams/data"], output)
}

pub(super) fn read_pptx(bytes: &[u8], output: &mut Output) -> Result<(), ExtractError> {
    let parts = ["ppt/slides/slide", "ppt/notesSlides/notesSlide", "ppt/diagrams/data"];
    Package::open(bytes, "ppt/presentation")?.read_runs(&parts, output)
}

pub(super) fn read_xlsx(bytes: &[u8], output: &mut Output) -> Result<(), ExtractError> {
    let mut package = Package::open(bytes, "xl/workbook")?;
    let mut strings = Vec::<String>::new();
    package.walk(&["xl/sharedStrings"], output, |node, _| match (node, strings.last_mut()) {
        (Node::Open("si", _), _) => strings.push(String::new()),
        (Node::Text("t", text), Some(string)) => string.push_str(text),
        _ => {}
    })?;
    let mut is_shared = false;
    package.walk(&["xl/worksheets/sheet"], output, |node, output| match node {
        Node::Open("c", cell) => {
            is_shared = matches!(cell.try_get_attribute("t"), Ok(Some(kind)) if kind.value == "s");
            output.separate();
        }
        Node::Text("v", index) if is_shared => {
            let string = index.trim().parse().ok().and_then(|index: usize| strings.get(index));
            output.push(string.map_or("", String::as_str));
        }
        Node::Text("v" | "t", text) => output.push(text),
        _ => {}
    })?;
    package.read_runs(&["xl/comments", "xl/drawings/drawing"], output)
}

pub(super) fn read_open_document(bytes: &[u8], output: &mut Output) -> Result<(), ExtractError> {
    let mut paragraphs = 0_usize;
    // The styles hold headers and footers.
    Package::open(bytes, "content")?.walk(&["content", "styles"], output, |node, output| match node
    {
        Node::Open("p" | "h", _) => {
            paragraphs += 1;
            output.separate();
        }
        Node::Close("p" | "h") => {
            paragraphs = paragraphs.saturating_sub(1);
            output.separate();
        }
        Node::Open("s" | "tab" | "line-break" | "note" | "creator" | "date", _) => {
            output.separate()
        }
        Node::Text(_, text) if paragraphs > 0 => output.push(text),
        _ => {}
    })
}

/// Elements go by their local names.
enum Node<'a> {
    Open(&'a str, &'a BytesStart<'a>),
    Close(&'a str),
    /// The element that has just opened, or nothing after a close; then a piece of text.
    Text(&'a str, &'a str),
}

struct Package<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    bytes_left: u64,
}

impl<'a> Package<'a> {
    fn open(bytes: &'a [u8], main_part: &str) -> Result<Self, ExtractError> {
        // Office wraps an encrypted document in the container of its older formats.
        if bytes.starts_with(b"\xd0\xcf\x11\xe0") {
            return Err(unreadable("it has a password, or is in an older Office format"));
        }
        let archive = ZipArchive::new(Cursor::new(bytes)).map_err(unreadable)?;
        let package = Package { archive, bytes_left: MAX_INFLATED_BYTES };
        if package.parts(main_part).is_empty() {
            return Err(unreadable(format!("the archive has no {main_part}.xml")));
        }
        Ok(package)
    }

    /// The indexes of `STEM.xml`, `STEM1.xml` and so on, in the order of their numbers.
    fn parts(&self, stem: &str) -> Vec<usize> {
        let number = |name: &str| match name.strip_prefix(stem)?.strip_suffix(".xml")? {
            "" => Some(0),
            digits => digits.parse::<u32>().ok(),
        };
        let mut parts: Vec<_> = (0..self.archive.len())
            .filter_map(|index| Some((number(&self.archive.name_for_index(index)?.ok()?)?, index)))
            .collect();
        parts.sort_unstable();
        parts.into_iter().map(|(_, index)| index).collect()
    }

    /// Paragraphs made of runs, as Word, PowerPoint and Excel's comments all write them.
    fn read_runs(&mut self, stems: &[&str], output: &mut Output) -> Result<(), ExtractError> {
        self.walk(stems, output, |node, output| match node {
            Node::Open("p" | "br" | "cr" | "tab" | "ptab" | "comment", _) | Node::Close("p") => {
                output.separate();
            }
            Node::Open("noBreakHyphen", _) => output.push("-"),
            Node::Text("t", text) => output.push(text),
            _ => {}
        })
    }

    /// Visits the nodes of the parts until the output is full.
    fn walk(
        &mut self,
        stems: &[&str],
        output: &mut Output,
        mut visit: impl FnMut(Node, &mut Output),
    ) -> Result<(), ExtractError> {
        for index in stems.iter().flat_map(|stem| self.parts(stem)).collect::<Vec<_>>() {
            let mut part = self.archive.by_index(index).map_err(unreadable)?.take(self.bytes_left);
            let outcome = walk_xml(&mut part, output, &mut visit);
            self.bytes_left = part.limit();
            if self.bytes_left == 0 {
                let mebibytes = MAX_INFLATED_BYTES >> 20;
                return Err(ExtractError::Limit(format!("it inflates to over {mebibytes} MiB")));
            }
            outcome?;
        }
        Ok(())
    }
}

fn walk_xml(
    xml: impl Read,
    output: &mut Output,
    visit: &mut impl FnMut(Node, &mut Output),
) -> Result<(), ExtractError> {
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(xml));
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut element) = (Vec::new(), String::new());
    while !output.is_full {
        buffer.clear();
        match reader.read_event_into(&mut buffer).map_err(unreadable)? {
            Event::Start(tag) if SKIPPED.contains(&tag.local_name().as_ref()) => {
                reader.read_to_end_into(tag.name(), &mut Vec::new()).map_err(unreadable)?;
            }
            Event::Start(tag) => {
                element.replace_range(.., tag.local_name().as_ref());
                visit(Node::Open(&element, &tag), output);
            }
            Event::End(tag) => {
                element.clear();
                visit(Node::Close(tag.local_name().as_ref()), output);
            }
            Event::Text(text) => visit(Node::Text(&element, &text), output),
            Event::CData(text) => visit(Node::Text(&element, &text), output),
            Event::GeneralRef(name) => {
                let mut utf8 = [0; 4];
                let text = match name.resolve_char_ref().map_err(unreadable)? {
                    Some(c) => &*c.encode_utf8(&mut utf8),
                    None => resolve_xml_entity(&name)
                        .ok_or_else(|| unreadable("it uses XML entities of its own"))?,
                };
                visit(Node::Text(&element, text), output);
            }
            Event::Eof => break,
            _ => {}
        }
    }
    output.separate();
    Ok(())
}

fn unreadable(cause: impl ToString) -> ExtractError {
    ExtractError::Unreadable(cause.to_string())
}
