//! Request bodies as small trees, and text for replies. What is read here may be stored and sent to
//! others, so it is checked to be well-formed, and written anew.

use std::fmt::Write;

use quick_xml::escape::{resolve_xml_entity, unescape};
use quick_xml::events::{BytesStart, Event};
use quick_xml::name::{LocalName, ResolveResult};
use quick_xml::{NsReader, XmlVersion};
use tidemark_protocol::{Code, Problem, limits};
use tidemark_storage::namespace::dav::PropertyName as Name;

use super::invalid;
use crate::service::{Body, Result};

pub(super) const DAV: &str = "DAV:";
const XML: &str = "http://www.w3.org/XML/1998/namespace";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Element {
    pub(super) name: Name,
    attributes: Vec<(Name, String)>,
    content: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq)]
enum Node {
    Element(Element),
    Text(String),
}

/// None if the body is empty. Otherwise it must be this element of WebDAV's.
pub(super) async fn read(mut body: Body, expected: &str) -> Result<Option<Element>> {
    let bytes = body.read(limits::XML_BODY_BYTES + 1).await?;
    if bytes.len() > limits::XML_BODY_BYTES {
        return Err(too_large(format!("has at most {} bytes", limits::XML_BODY_BYTES)));
    }
    // A byte order mark may make it UTF-16.
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    if is_garbled {
        return Err(bad("it is neither UTF-8 nor UTF-16"));
    }
    if text.trim().is_empty() {
        return Ok(None);
    }
    let root = parse(&text)?;
    if root.is(expected) {
        Ok(Some(root))
    } else {
        Err(bad(format!("it must be a DAV:{expected}")))
    }
}

fn bad(cause: impl std::fmt::Display) -> Problem {
    invalid(format!("bad XML: {cause}"))
}

pub(super) fn too_large(limit: String) -> Problem {
    Problem::new(Code::TooLarge, format!("an XML body {limit}"))
}

fn parse(text: &str) -> Result<Element> {
    let (mut reader, mut open, mut root) = (NsReader::from_str(text), Vec::new(), None);
    reader.config_mut().expand_empty_elements = true;
    loop {
        let text = match reader.read_event().map_err(bad)? {
            Event::Start(_) if root.is_some() => return Err(bad("it has two roots")),
            Event::Start(_) if open.len() == limits::XML_DEPTH => {
                return Err(too_large(format!("is at most {} deep", limits::XML_DEPTH)));
            }
            Event::Start(start) => {
                open.push(Element::start(&reader, &start)?);
                continue;
            }
            Event::End(_) => {
                match (open.pop(), open.last_mut()) {
                    (Some(child), Some(parent)) => parent.content.push(Node::Element(child)),
                    (closed, _) => root = closed,
                }
                continue;
            }
            Event::Text(text) => text.xml10_content().into_owned(),
            Event::CData(text) => text.xml10_content().into_owned(),
            Event::GeneralRef(entity) => match entity.resolve_char_ref().map_err(bad)? {
                Some(character) => character.to_string(),
                None => resolve_xml_entity(&entity).ok_or_else(|| bad("an unknown entity"))?.into(),
            },
            Event::DocType(_) => return Err(bad("a DOCTYPE is not allowed")),
            Event::Eof => return root.ok_or_else(|| bad("it ends too soon")),
            _ => continue,
        };
        match open.last_mut().map(|parent| &mut parent.content) {
            Some(content) => match content.last_mut() {
                Some(Node::Text(before)) => before.push_str(checked(&text)?),
                _ => content.push(Node::Text(checked(&text)?.into())),
            },
            None if text.trim().is_empty() => {}
            None => return Err(bad("it has text outside its root")),
        }
    }
}

fn is_allowed(character: char) -> bool {
    matches!(character, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..)
}

fn checked(text: &str) -> Result<&str> {
    if text.chars().all(is_allowed) { Ok(text) } else { Err(bad("it has a control character")) }
}

/// Parsers differ on which other letters a name may have, and one that met such a property would
/// fail on its whole folder.
fn is_name(name: &str) -> bool {
    let starts = |c| matches!(c, 'A'..='Z' | '_' | 'a'..='z' | 'À'..='Ö' | 'Ø'..='ö' | 'ø'..='ÿ');
    name.starts_with(starts)
        && name.chars().all(|c| starts(c) || matches!(c, '0'..='9' | '-' | '.'))
}

fn resolved((space, local): (ResolveResult, LocalName)) -> Result<Name> {
    let local = local.into_inner();
    let space = match space {
        ResolveResult::Bound(space) => space.0,
        ResolveResult::Unbound => "",
        ResolveResult::Unknown(prefix) => return Err(bad(format!("{prefix:?} is not declared"))),
    };
    if space.len().max(local.len()) > limits::XML_NAME_BYTES {
        return Err(too_large(format!("has names of at most {} bytes", limits::XML_NAME_BYTES)));
    }
    let space = unescape(space).map_err(bad)?;
    if !is_name(local) || space == "http://www.w3.org/2000/xmlns/" {
        return Err(bad(format!("{local:?} is not allowed as a name")));
    }
    Ok(Name { space: checked(&space)?.into(), local: local.into() })
}

impl Element {
    fn start(reader: &NsReader<&[u8]>, start: &BytesStart) -> Result<Self> {
        let name = resolved(reader.resolver().resolve_element(start.name()))?;
        if name.space == XML {
            return Err(bad("no element is in the namespace of XML itself"));
        }
        let mut attributes: Vec<(Name, String)> = Vec::new();
        for attribute in start.attributes() {
            let attribute = attribute.map_err(bad)?;
            if attribute.key.as_namespace_binding().is_some() {
                continue;
            }
            let name = resolved(reader.resolver().resolve_attribute(attribute.key))?;
            if attributes.len() == limits::XML_ATTRIBUTES {
                let limit = limits::XML_ATTRIBUTES;
                return Err(too_large(format!("has at most {limit} attributes on an element")));
            }
            if attributes.iter().any(|(other, _)| *other == name) {
                return Err(bad(format!("the attribute {:?} is there twice", name.local)));
            }
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(bad)?;
            attributes.push((name, checked(&value)?.into()));
        }
        Ok(Self { name, attributes, content: Vec::new() })
    }

    /// Whether it is this element of WebDAV's.
    pub(super) fn is(&self, local: &str) -> bool {
        self.name.space == DAV && self.name.local == local
    }

    pub(super) fn children(&self) -> impl Iterator<Item = &Element> {
        self.content
            .iter()
            .filter_map(|it| if let Node::Element(it) = it { Some(it) } else { None })
    }

    pub(super) fn child(&self, local: &str) -> Option<&Element> {
        self.children().find(|child| child.is(local))
    }

    /// Its own, without its children's.
    pub(super) fn text(&self) -> String {
        let texts = self.content.iter();
        texts.filter_map(|it| if let Node::Text(it) = it { Some(&**it) } else { None }).collect()
    }

    /// As XML that means the same anywhere. It takes its language from `around`, the nearest first.
    pub(super) fn to_xml(&self, around: &[&Element]) -> String {
        let attributes = [self].into_iter().chain(around.iter().copied());
        let language = attributes
            .flat_map(|element| &element.attributes)
            .find(|(name, _)| name.space == XML && name.local == "lang");
        let mut xml = String::new();
        self.write(&mut xml, None, language.filter(|it| !self.attributes.contains(it)));
        xml
    }

    fn write(&self, xml: &mut String, default: Option<&str>, more: Option<&(Name, String)>) {
        let Name { space, local } = &self.name;
        _ = write!(xml, "<{local}");
        if default != Some(space) {
            _ = write!(xml, " xmlns=\"{}\"", escape(space));
        }
        for (index, (name, value)) in self.attributes.iter().chain(more).enumerate() {
            _ = match name.space.as_str() {
                "" => write!(xml, " "),
                XML => write!(xml, " xml:"),
                space => write!(xml, " xmlns:a{index}=\"{}\" a{index}:", escape(space)),
            };
            _ = write!(xml, "{}=\"{}\"", name.local, escape(value));
        }
        xml.push('>');
        for node in &self.content {
            match node {
                Node::Element(child) => child.write(xml, Some(space), None),
                Node::Text(text) => xml.push_str(&escape(text)),
            }
        }
        _ = write!(xml, "</{local}>");
    }
}

/// For text or an attribute. A character that XML cannot hold is shown as U+FFFD.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            '\t' | '\n' | '\r' => _ = write!(escaped, "&#{};", u32::from(character)),
            _ => escaped.push(if is_allowed(character) { character } else { '\u{fffd}' }),
        }
    }
    escaped
}

/// An element with this name and nothing in it.
pub(super) fn empty(Name { space, local }: &Name) -> String {
    match space.as_str() {
        DAV => format!("<D:{local}/>"),
        _ => format!("<{local} xmlns=\"{}\"/>", escape(space)),
    }
}

#[cfg(test)]
mod tests {
    use tidemark_testbed::mutants;

    use super::*;

    const SAMPLE: &str = "<a:p xmlns:a='u&amp;v' xmlns='d' xml:lang='en' a:k='1&#10;'>\
        x &lt; <![CDATA[<y>]]>&#x10000;<q><r xmlns=''/></q></a:p>";

    #[test]
    fn a_value_keeps_its_meaning_without_its_surroundings() {
        let root = parse(SAMPLE).unwrap();
        assert_eq!(root.text(), "x < <y>\u{10000}");
        let child = root.children().next().unwrap().to_xml(&[&root]);
        assert_eq!(child, r#"<q xmlns="d" xml:lang="en"><r xmlns=""></r></q>"#);
    }

    #[test]
    fn what_is_not_well_formed_is_refused() {
        let deep = "<a>".repeat(33) + &"</a>".repeat(33);
        for text in [
            "<a>",
            "<a></b>",
            "<a/><a/>",
            "<a/>b",
            "<x:a/>",
            "<x:a xmlns:x=''/>",
            "<a&b/>",
            "<a>&#1;</a>",
            "<a>&b;</a>",
            "<!DOCTYPE a><a/>",
            "<a xmlns:x='u' xmlns:y='u' x:k='' y:k=''/>",
            &deep,
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn fuzz_what_is_read_is_written_so_that_it_reads_the_same() {
        let mut accepted = 0;
        for bytes in mutants([SAMPLE], 3000) {
            if let Ok(root) = parse(&String::from_utf8_lossy(&bytes)) {
                assert_eq!(parse(&root.to_xml(&[])).map(|it| it.to_xml(&[])), Ok(root.to_xml(&[])));
                accepted += 1;
            }
        }
        assert!(accepted > 0);
    }
}
