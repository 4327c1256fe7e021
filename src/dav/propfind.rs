//! PROPFIND, and the properties that the server works out itself.

use std::borrow::Cow;
use std::fmt::Write;

use axum::http::StatusCode;
use axum::response::Response;
use percent_encoding::utf8_percent_encode;
use tidemark_protocol::{Code, Problem, limits};
use tidemark_storage::namespace::dav::{PropertyName, Resource, Shape};

use super::content::content_type;
use super::header::{self, Depth, Root};
use super::xml::{self, DAV, Element, escape};
use super::{Call, invalid, lock, proppatch, reply};
use crate::api::headers::{IN_PATH, http_date};
use crate::service::{Body, Result, blocking_if};

/// What `allprop` gives, besides the dead ones.
pub(super) const LIVE: [&str; 8] = [
    "resourcetype",
    "displayname",
    "getcontentlength",
    "getcontenttype",
    "getetag",
    "getlastmodified",
    "supportedlock",
    "lockdiscovery",
];

/// These are given only when they are named (RFC 4331).
pub(super) const AVAILABLE: &str = "quota-available-bytes";
pub(super) const USED: &str = "quota-used-bytes";

/// More children than this are rendered on another thread.
const LIGHT_CHILDREN: usize = 32;

/// A longer listing counts as a download.
const LIGHT_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Named,
    All,
    AllNames,
}

/// What to say of each resource.
struct Report {
    extent: Extent,
    named: Vec<PropertyName>,
    root: Root,
    /// The address of the resource that was asked for. A folder's ends in a slash.
    href: String,
    available: Option<u64>,
}

pub(super) fn check_count(properties: usize) -> Result<()> {
    if properties > limits::NAMED_PROPERTIES {
        return Err(xml::too_large(format!(
            "names at most {} properties",
            limits::NAMED_PROPERTIES
        )));
    }
    Ok(())
}

fn wanted(request: Option<Element>) -> Result<(Extent, Vec<PropertyName>)> {
    let Some(request) = request else { return Ok((Extent::All, Vec::new())) };
    let (extent, list) = match ["prop", "allprop", "propname"].map(|name| request.child(name)) {
        [list @ Some(_), None, None] => (Extent::Named, list),
        [None, Some(_), None] => (Extent::All, request.child("include")),
        [None, None, Some(_)] => (Extent::AllNames, None),
        _ => return Err(invalid("a propfind has one of prop, allprop and propname")),
    };
    let named = list.into_iter().flat_map(Element::children).map(|it| it.name.clone());
    let mut named = Vec::from_iter(named);
    check_count(named.len())?;
    // A long value that is named a hundred times is still sent once.
    named.sort();
    named.dedup();
    // Each child's part of the reply repeats them.
    if named.iter().map(|name| xml::empty(name).len()).sum::<usize>() > limits::NAMED_BYTES {
        return Err(xml::too_large(format!(
            "asks for at most {} bytes of names",
            limits::NAMED_BYTES
        )));
    }
    Ok((extent, named))
}

impl Call {
    /// A listing of more than a page streams. If it cannot go on, its connection is cut before the
    /// document ends, so no client takes a part for the whole.
    pub(super) async fn propfind(self, body: Body) -> Result<Response> {
        let depth = header::depth(&self.headers)?;
        let (extent, named) = wanted(xml::read(body, "propfind").await?)?;
        self.check_if().await?;
        let (resource, mut folder) = self.drive.look(&self.path).await?;
        let is_folder = resource.shape != Shape::File;
        if is_folder && depth == Depth::Infinity {
            let problem = Problem::new(Code::Forbidden, "list a folder with a Depth of 0 or 1");
            return Ok(reply::refusal(problem, "<D:propfind-finite-depth/>"));
        }
        let asks_room = named.iter().any(|name| name.space == DAV && name.local == AVAILABLE);
        let available =
            if asks_room && is_folder { Box::pin(folder.available()).await? } else { None };
        // In the caller's spelling, since clients look for their own address in each child's.
        let slash = if is_folder && !self.path.is_empty() { "/" } else { "" };
        let href = self.root.href(self.path.as_str()) + slash;
        let report = Report { extent, named, root: self.root, href, available };

        let mut xml = reply::begin("multistatus");
        report.write(&mut xml, &report.href, &resource);
        let page = if depth == Depth::One { folder.next_page().await? } else { Vec::new() };
        let is_whole = depth != Depth::One || folder.is_read();
        let (xml, report) = blocking_if(page.len() > LIGHT_CHILDREN, move || {
            (xml + &report.page(&page, is_whole), report)
        })
        .await;
        if is_whole && (depth != Depth::One || xml.len() <= LIGHT_BYTES) {
            return Ok(reply::xml(StatusCode::MULTI_STATUS, xml));
        }
        let pieces = folder.stream(xml, move |page, is_last| report.page(page, is_last)).await?;
        Ok(reply::xml(StatusCode::MULTI_STATUS, axum::body::Body::from_stream(pieces)))
    }
}

impl Report {
    fn page(&self, children: &[Resource], is_last: bool) -> String {
        let mut xml = String::new();
        for child in children {
            let slash = if child.shape == Shape::File { "" } else { "/" };
            let href = format!("{}{}{slash}", self.href, utf8_percent_encode(name(child), IN_PATH));
            self.write(&mut xml, &href, child);
        }
        xml + if is_last { reply::MULTISTATUS_END } else { "" }
    }

    fn write(&self, xml: &mut String, href: &str, resource: &Resource) {
        let (mut found, mut absent) = (String::new(), String::new());
        let dead = |space: &str, local: &str| {
            resource.properties.iter().find(|it| it.name.space == space && it.name.local == local)
        };
        if self.extent != Extent::Named {
            let shows_values = self.extent == Extent::All;
            for local in LIVE.into_iter().filter(|local| dead(DAV, local).is_none()) {
                if let Some(value) = self.live(local, resource) {
                    let value = if shows_values { &*value } else { "" };
                    _ = write!(found, "<D:{local}>{value}</D:{local}>");
                }
            }
            for property in &resource.properties {
                match shows_values {
                    true => found += &property.xml,
                    false => found += &xml::empty(&property.name),
                }
            }
        }
        for name @ PropertyName { space, local } in &self.named {
            let (is_dav, dead) = (space == DAV, dead(space, local));
            if self.extent == Extent::All && (dead.is_some() || is_dav && LIVE.contains(&&**local))
            {
                continue;
            }
            if let Some(property) = dead {
                found += &property.xml;
            } else if let Some(value) = is_dav.then(|| self.live(local, resource)).flatten() {
                _ = write!(found, "<D:{local}>{value}</D:{local}>");
            } else if proppatch::is_mtime(name) {
                let date = http_date(resource.modified).unwrap_or_default();
                _ = write!(found, "<{local} xmlns=\"{space}\">{date}</{local}>");
            } else {
                absent += &xml::empty(name);
            }
        }
        _ = write!(xml, "<D:response><D:href>{href}</D:href>");
        // rclone reads only the first status.
        if !found.is_empty() || absent.is_empty() {
            reply::propstat(xml, &found, StatusCode::OK);
        }
        if !absent.is_empty() {
            reply::propstat(xml, &absent, StatusCode::NOT_FOUND);
        }
        xml.push_str("</D:response>\n");
    }

    /// As XML. None if the resource has no such property.
    fn live(&self, local: &str, resource: &Resource) -> Option<Cow<'static, str>> {
        let is_file = resource.shape == Shape::File;
        Some(match local {
            "resourcetype" => if is_file { "" } else { "<D:collection/>" }.into(),
            "displayname" => escape(name(resource)).into(),
            "getcontentlength" if is_file => resource.size.to_string().into(),
            "getcontenttype" if is_file => content_type(name(resource)).into(),
            "getetag" => format!("\"{}\"", resource.tag).into(),
            "getlastmodified" => http_date(resource.modified)?.into(),
            "supportedlock" => lock::SUPPORTED.into(),
            "lockdiscovery" => lock::discovery(&resource.locks, &self.root).into(),
            USED if !is_file => resource.size.to_string().into(),
            // A mount among the children has another owner's quota.
            AVAILABLE if resource.shape == Shape::Folder => self.available?.to_string().into(),
            _ => return None,
        })
    }
}

fn name(resource: &Resource) -> &str {
    resource.name.as_ref().map_or("", |name| name.as_str())
}
