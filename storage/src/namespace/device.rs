//! The cursors that a namespace's readers have reported. They decide nothing about access; they show
//! users who is behind, and let events be trimmed that everyone has read.

use serde::{Deserialize, Serialize};
use tidemark_protocol::{AccountId, Code, Cursor, Time, limits, wire};
use tidemark_raft::kv;

use super::log::Head;
use super::{Author, Reader};
use crate::Paging;
use crate::error::{Result, refuse};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub(super) id: String,
    pub(super) author: Author,
    pub(super) cursor: Cursor,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Device {
    pub(super) report: Report,
    pub(super) reported_at: Time,
}

pub(super) fn report(
    state: &mut dyn kv::Write,
    head: Head,
    now: Time,
    report: Report,
) -> Result<()> {
    head.check_ancestor(state, report.cursor)?;
    let key = head.keys().device(report.author.account, &report.id);
    if key.get(state)?.is_none() {
        if head.devices >= limits::DEVICES {
            let detail =
                format!("a namespace knows at most {} devices; forget some", limits::DEVICES);
            return refuse(Code::TooLarge, detail);
        }
        Head { devices: head.devices + 1, ..head }.save(state)?;
    }
    Ok(key.put(state, &Device { report, reported_at: now })?)
}

pub(super) fn forget(
    state: &mut dyn kv::Write,
    mut head: Head,
    account: AccountId,
    id: &str,
) -> Result<()> {
    if !forget_if(state, &mut head, (account, id), |_| true)? {
        return refuse(Code::NotFound, format!("you have no device {id:?} in this namespace"));
    }
    Ok(head.save(state)?)
}

/// Says whether it did. The caller saves the head.
pub(super) fn forget_if(
    state: &mut dyn kv::Write,
    head: &mut Head,
    (account, id): (AccountId, &str),
    condition: impl FnOnce(&Device) -> bool,
) -> Result<bool> {
    let key = head.keys().device(account, id);
    let holds = key.get(state)?.is_some_and(|device| condition(&device));
    if holds {
        key.delete(state);
        head.devices -= 1;
    }
    Ok(holds)
}

impl Reader<'_> {
    pub fn devices(&self, paging: &Paging) -> Result<wire::Devices> {
        let page = self.keys().devices().scan(self.state, &paging.from, paging.limit)?;
        let next_page = page.token();
        let devices = page.records.into_iter().map(|Device { report, reported_at }| wire::Device {
            device_id: report.id,
            device: report.author.device.to_string(),
            account_id: report.author.account,
            cursor: report.cursor,
            // It may be of a tail that a promotion cut off.
            behind: self.cursor().seq.0.saturating_sub(report.cursor.seq.0),
            reported_at,
        });
        Ok(wire::Devices { devices: devices.collect(), next_page })
    }
}
