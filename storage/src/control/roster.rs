//! Who belongs to a namespace besides its owner.
//!
//! Nothing is given to an account unasked: a member has accepted an invitation, and a new owner has
//! taken an offer. An invitation is kept whether or not its name is an account's, so that inviting
//! tells nobody who exists.

use serde::{Deserialize, Serialize};
use tidemark_protocol::wire::MemberRole;
use tidemark_protocol::{AccountId, Case, Code, NamespaceId, limits};
use tidemark_raft::{Fault, kv};

use super::records::keys;
use super::{Namespace, Reader, disown, own, quota};
use crate::error::{Result, refuse};
use crate::record::Key;
use crate::{Page, Paging};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Roster {
    pub members: Vec<Member>,
    /// The member to whom the namespace has been offered.
    pub heir: Option<AccountId>,
    /// A job is still filling it, and until then it is open to nobody.
    pub is_forming: bool,
    /// It is a drive that has had a mount. Other paths need not be checked for one.
    pub has_mounts: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    /// As it was typed.
    pub name: String,
    pub account: Option<AccountId>,
    /// Never `Owner`.
    pub role: MemberRole,
    pub has_accepted: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RosterChange {
    /// This and `Remove` are the owner's to make.
    Set {
        name: String,
        role: MemberRole,
    },
    Remove {
        name: String,
    },
    /// Ahead of each mount. For one who belongs already it only notes that.
    Accept,
    Leave,
    TakeOver,
}

fn roster(id: NamespaceId) -> Key<Roster> {
    Key::new(30).and(id.to_bytes())
}

/// Those that the account shares, belongs to, or is invited to.
fn shares(account: AccountId) -> Key<NamespaceId> {
    Key::new(31).and(account.to_bytes())
}

fn share(account: AccountId, id: NamespaceId) -> Key<NamespaceId> {
    shares(account).and(id.to_bytes())
}

impl Roster {
    pub fn member(&self, account: AccountId) -> Option<&Member> {
        self.members.iter().find(|member| member.account == Some(account))
    }

    /// None for one who is only invited.
    pub fn role_of(&self, namespace: &Namespace, account: AccountId) -> Option<MemberRole> {
        match namespace.owner == account {
            _ if self.is_forming => None,
            true => Some(MemberRole::Owner),
            false => self.member(account).filter(|it| it.has_accepted).map(|it| it.role),
        }
    }

    pub fn named(&self, name: &str) -> Option<&Member> {
        let fold = |name| Case::Insensitive.fold(name);
        self.members.iter().find(|member| fold(&member.name) == fold(name))
    }
}

pub(super) fn edit(
    state: &mut dyn kv::Write,
    id: NamespaceId,
    change: impl FnOnce(&mut Roster),
) -> Result<(), Fault> {
    let mut edited = roster(id).get(state)?.unwrap_or_default();
    change(&mut edited);
    roster(id).put(state, &edited)
}

pub(super) fn is_forming(state: &dyn kv::Read, id: NamespaceId) -> Result<bool, Fault> {
    Ok(roster(id).get(state)?.is_some_and(|roster| roster.is_forming))
}

/// Lists the namespace among the account's shares, and readies the account's drive for a mount.
pub(super) fn enrol(
    state: &mut dyn kv::Write,
    account: AccountId,
    id: NamespaceId,
) -> Result<(), Fault> {
    share(account, id).put(state, &id)?;
    let home = keys::account(account).require(state)?.home;
    edit(state, home, |home| home.has_mounts = true)
}

pub(super) fn dissolve(state: &mut dyn kv::Write, namespace: &Namespace) -> Result<(), Fault> {
    let members = roster(namespace.id).get(state)?.unwrap_or_default().members;
    for account in members.iter().filter_map(|member| member.account).chain([namespace.owner]) {
        share(account, namespace.id).delete(state);
    }
    roster(namespace.id).delete(state);
    Ok(())
}

/// With a number after its name, if its owner has another of that name.
pub(super) fn with_free_name(
    state: &dyn kv::Read,
    mut namespace: Namespace,
) -> Result<Namespace, Fault> {
    let stem: String = namespace.name.chars().take(limits::LABEL_LENGTH - 8).collect();
    let mut numbers = 2..;
    while keys::namespace_named(namespace.owner, &namespace.name).get(state)?.is_some() {
        namespace.name = format!("{stem} ({})", numbers.next().expect("the numbers have no end"));
    }
    Ok(namespace)
}

/// The one account whose access the change may alter. Ask before it is made.
pub(super) fn concerned(
    state: &dyn kv::Read,
    id: NamespaceId,
    by: AccountId,
    change: &RosterChange,
) -> Result<Option<AccountId>, Fault> {
    Ok(match change {
        RosterChange::Set { name, .. } | RosterChange::Remove { name } => {
            roster(id).get(state)?.and_then(|roster| roster.named(name)?.account)
        }
        RosterChange::Accept | RosterChange::Leave | RosterChange::TakeOver => Some(by),
    })
}

pub(super) fn change(
    state: &mut dyn kv::Write,
    id: NamespaceId,
    by: AccountId,
    change: RosterChange,
) -> Result<()> {
    let (namespace, roster) =
        (keys::namespace(id).get(state)?, roster(id).get(state)?.unwrap_or_default());
    let is_known =
        |it: &Namespace| !roster.is_forming && (it.owner == by || roster.member(by).is_some());
    let Some(namespace) = namespace.filter(is_known) else {
        return refuse(Code::NotFound, format!("there is no namespace {id}"));
    };
    if keys::account(namespace.owner).require(state)?.home == id {
        return refuse(
            Code::InvalidRequest,
            "a whole drive cannot be shared; share a folder in it",
        );
    }
    let mut editing = Editing { state, namespace, roster };
    match (change, editing.namespace.owner == by) {
        (RosterChange::Set { name, role }, true) => editing.set(name, role)?,
        (RosterChange::Remove { name }, true) => editing.remove(&name)?,
        (RosterChange::Set { .. } | RosterChange::Remove { .. }, false) => {
            return refuse(Code::Forbidden, "only the owner decides who the members are");
        }
        (RosterChange::Accept, _) => editing.accept(by)?,
        (RosterChange::Leave, true) => {
            return refuse(
                Code::InvalidRequest,
                "the owner cannot leave; offer it to a member first",
            );
        }
        (RosterChange::Leave, false) => editing.drop_where(|member| member.account == Some(by)),
        (RosterChange::TakeOver, true) => {}
        (RosterChange::TakeOver, false) => editing.take_over(by)?,
    }
    Ok(self::roster(id).put(editing.state, &editing.roster)?)
}

struct Editing<'a> {
    state: &'a mut dyn kv::Write,
    namespace: Namespace,
    roster: Roster,
}

impl Editing<'_> {
    fn set(&mut self, name: String, role: MemberRole) -> Result<()> {
        let Namespace { id, owner, .. } = self.namespace;
        let account = keys::account_named(&name).get(self.state)?;
        if account == Some(owner) {
            return refuse(Code::InvalidRequest, "that is you; to step down, offer it to a member");
        }
        // The name may have passed to another account since it was invited.
        let has_accepted =
            self.roster.named(&name).is_some_and(|it| it.account == account && it.has_accepted);
        if role == MemberRole::Owner && !has_accepted {
            let detail =
                format!("{name:?} must be invited and accept before it can be offered to them");
            return refuse(Code::InvalidRequest, detail);
        }
        if self.roster.named(&name).is_some() {
            self.remove(&name)?;
        }
        if self.roster.members.len() >= limits::MEMBERS {
            let detail =
                format!("a namespace has at most {} members; remove some", limits::MEMBERS);
            return refuse(Code::TooLarge, detail);
        }
        let role = match role {
            MemberRole::Owner => {
                self.roster.heir = account;
                MemberRole::Editor
            }
            role => role,
        };
        self.roster.members.push(Member { name, account, role, has_accepted });
        for account in account.into_iter().chain([owner]) {
            share(account, id).put(self.state, &id)?;
        }
        Ok(())
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        let Some(found) = self.roster.named(name).map(|member| member.name.clone()) else {
            return refuse(Code::NotFound, format!("{name:?} is not a member, and is not invited"));
        };
        self.drop_where(|member| member.name == found);
        Ok(())
    }

    fn drop_where(&mut self, is_it: impl Fn(&Member) -> bool) {
        let dropped = self.roster.members.extract_if(.., |member| is_it(member));
        for account in dropped.filter_map(|member| member.account) {
            share(account, self.namespace.id).delete(self.state);
            self.roster.heir.take_if(|heir| *heir == account);
        }
    }

    fn accept(&mut self, by: AccountId) -> Result<(), Fault> {
        if let Some(member) = self.roster.members.iter_mut().find(|it| it.account == Some(by)) {
            (member.name, member.has_accepted) =
                (keys::account(by).require(self.state)?.name, true);
        }
        enrol(self.state, by, self.namespace.id)
    }

    /// The old owner stays, as an editor.
    fn take_over(&mut self, by: AccountId) -> Result<()> {
        let old = keys::account(self.namespace.owner).require(self.state)?;
        let is_editor = self.roster.role_of(&self.namespace, by) == Some(MemberRole::Editor);
        if self.roster.heir != Some(by) && !(old.deleted_at.is_some() && is_editor) {
            return refuse(Code::Forbidden, "its owner has not offered it to you");
        }
        disown(self.state, &self.namespace)?;
        let namespace =
            with_free_name(self.state, Namespace { owner: by, ..self.namespace.clone() })?;
        own(self.state, &namespace)?;
        self.roster.heir = None;
        self.roster.members.retain(|member| member.account != Some(by));
        let (name, account, role) = (old.name, Some(old.id), MemberRole::Editor);
        self.roster.members.push(Member { name, account, role, has_accepted: true });
        quota::renew(self.state, old.id)?;
        quota::renew(self.state, by)?;
        Ok(())
    }
}

impl Reader<'_> {
    pub fn roster(self, id: NamespaceId) -> Result<Roster, Fault> {
        Ok(roster(id).get(self.0)?.unwrap_or_default())
    }

    pub fn shares_of(
        self,
        account: AccountId,
        paging: &Paging,
    ) -> Result<Page<NamespaceId>, Fault> {
        shares(account).scan(self.0, &paging.from, paging.limit)
    }

    /// The account's own by name, and then those that it has joined. A page may be short.
    pub fn namespaces_open_to(
        self,
        account: AccountId,
        paging: &Paging,
    ) -> Result<Page<NamespaceId>, Fault> {
        // A page's start is one of these, and then a place in that list.
        const OWN: u8 = 0;
        const JOINED: u8 = 1;
        let (&list, from) = paging.from.split_first().unwrap_or((&OWN, &[]));
        let lists = [(OWN, keys::namespace_named(account, "")), (JOINED, shares(account))];
        let (mut records, mut room) = (Vec::new(), paging.limit);
        for (this, key) in lists.into_iter().filter(|(this, _)| *this >= list) {
            let page = key.scan(self.0, if this == list { from } else { &[] }, room)?;
            room -= page.records.len();
            for id in page.records {
                let role = self.roster(id)?.role_of(&keys::namespace(id).require(self.0)?, account);
                if role.is_some_and(|role| (role == MemberRole::Owner) == (this == OWN)) {
                    records.push(id);
                }
            }
            if let Some(next) = page.next {
                return Ok(Page { records, next: Some([vec![this], next].concat()) });
            }
        }
        Ok(Page { records, next: None })
    }
}
