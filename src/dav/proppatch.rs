//! PROPPATCH: all of its changes, or none.

use axum::http::StatusCode;
use axum::response::Response;
use tidemark_storage::namespace::dav::{PropertyName, Verb};

use super::propfind::{AVAILABLE, LIVE, USED, check_count};
use super::xml::{self, DAV};
use super::{Call, invalid, reply};
use crate::api::headers::parse_mtime;
use crate::service::{Body, Result};

/// How ownCloud's clients and Explorer set a file's mtime. Kept as dead properties, these would go
/// stale with the next change from elsewhere.
pub(super) fn is_mtime(PropertyName { space, local }: &PropertyName) -> bool {
    matches!(
        (space.as_str(), local.as_str()),
        (DAV, "lastmodified") | ("urn:schemas-microsoft-com:", "Win32LastModifiedTime")
    )
}

fn is_protected(PropertyName { space, local }: &PropertyName) -> bool {
    let mut live = LIVE.into_iter().chain([AVAILABLE, USED]);
    space == DAV && local != "displayname" && live.any(|name| name == local)
}

impl Call {
    pub(super) async fn proppatch(self, body: Body) -> Result<Response> {
        let update = xml::read(body, "propertyupdate").await?;
        let update = update.ok_or_else(|| invalid("send a propertyupdate"))?;
        let (mut changes, mut mtime, mut verdicts) = (Vec::new(), None, Vec::new());
        for action in update.children().filter(|action| action.is("set") || action.is("remove")) {
            let list =
                action.child("prop").ok_or_else(|| invalid("a set or a remove has a prop"))?;
            for property in list.children() {
                check_count(verdicts.len() + 1)?;
                let (name, is_set) = (&property.name, action.is("set"));
                let mut refusal = None;
                if is_protected(name) || (is_mtime(name) && !is_set) {
                    refusal = Some(StatusCode::FORBIDDEN);
                } else if is_mtime(name) {
                    mtime = parse_mtime(&property.text()).ok();
                    refusal = mtime.is_none().then_some(StatusCode::CONFLICT);
                } else {
                    let value = is_set.then(|| property.to_xml(&[list, action, &update]));
                    changes.push((name.clone(), value));
                }
                verdicts.push((xml::empty(name), refusal));
            }
        }
        if verdicts.is_empty() {
            return Err(invalid("a propertyupdate sets or removes at least one property"));
        }

        let rest = if verdicts.iter().any(|(_, refusal)| refusal.is_some()) {
            self.drive.look(&self.path).await?;
            StatusCode::FAILED_DEPENDENCY
        } else {
            self.drive.change(&self.path, self.guard, Verb::Patch { changes, mtime }).await?;
            StatusCode::OK
        };
        let mut xml =
            format!("<D:response><D:href>{}</D:href>", self.root.href(self.path.as_str()));
        for status in [StatusCode::FORBIDDEN, StatusCode::CONFLICT, rest] {
            let named = verdicts.iter().filter(|(_, refusal)| refusal.unwrap_or(rest) == status);
            let names: String = named.map(|(name, _)| name.as_str()).collect();
            if !names.is_empty() {
                reply::propstat(&mut xml, &names, status);
            }
        }
        Ok(reply::multistatus(&(xml + "</D:response>")))
    }
}
