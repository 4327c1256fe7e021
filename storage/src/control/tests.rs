//! What a running server cannot be brought to in a test: races, leaps of the clock and full tables.

use tidemark_protocol::wire::{AuditKind, MemberRole, Role};
use tidemark_protocol::{Case, Hash, Time, TokenId};
use tidemark_raft::GroupId;

use super::*;
use crate::Paging;
use crate::content::{Key, Purpose};

const HOUR: Duration = Duration::from_secs(3600);
const ANN: AccountId = AccountId(1);
const BOB: AccountId = AccountId(2);

#[derive(Default)]
struct World {
    control: Control,
    state: kv::Memory,
    hours: i64,
}

fn namespace(id: u64, owner: AccountId) -> Namespace {
    let (id, key) = (NamespaceId(id), Key::from_bytes([1; 32]));
    let key = key.wrap(Purpose::NamespaceKey(id), &key);
    Namespace { id, name: id.to_string(), owner, shard: GroupId(1), case: Case::default(), key }
}

fn token(id: u64, account: AccountId) -> Token {
    let (created_at, bounds, device) = Default::default();
    Token { id: TokenId(id), hash: Hash([0; 32]), account, device, created_at, bounds }
}

impl World {
    /// Each account's first token and its home have its own number.
    fn new() -> Self {
        let mut world = Self::default();
        for id in [ANN, BOB] {
            let (home, name, role) = (namespace(id.0, id), id.to_string(), Role::User);
            let (created_at, disabled, deleted_at) = Default::default();
            let account =
                Account { id, name, role, home: home.id, created_at, disabled, deleted_at };
            let (token, password) = (token(id.0, id), Some(Password("old".into())));
            world.run(Command::AddAccount { account, home, token, password }).unwrap();
        }
        world
    }

    fn run(&mut self, command: Command) -> Result<Done, Code> {
        let stamp = Stamp { time_ms: self.hours * 3_600_000, era: 1 };
        let reply = self.control.apply(&mut self.state, stamp, command).unwrap();
        self.control.applied(std::slice::from_ref(&reply));
        reply.map_err(|refusal| refusal.code)
    }

    fn change(&mut self, warrant: Warrant, change: Change) -> Result<(), Code> {
        self.run(Command::ChangeAccount(ANN, warrant, change)).map(drop)
    }

    fn purge_at(&mut self, hours: i64) -> Result<(), Code> {
        self.hours = hours;
        let (namespaces, retention) = (vec![NamespaceId(1), NamespaceId(2)], 10 * HOUR);
        self.run(Command::PurgeAccount { id: ANN, namespaces, retention, grace: 5 * HOUR })
            .map(drop)
    }

    fn read(&self) -> Reader<'_> {
        Reader(&self.state)
    }
}

#[test]
fn a_purge_waits_for_the_window_and_a_steady_clock_and_takes_only_the_accounts_keys() {
    let mut world = World::new();
    assert_eq!(world.purge_at(20), Err(Code::Conflict));
    world.change(Warrant::Admin, Change::Delete).unwrap();
    assert_eq!(world.purge_at(29), Err(Code::Conflict));
    assert_eq!(world.purge_at(5000), Err(Code::Conflict));
    assert_eq!(world.purge_at(5004), Err(Code::Conflict));
    assert_eq!(world.purge_at(5005), Ok(()));

    let is_listed = |id| world.read().namespace(NamespaceId(id)).unwrap().is_some();
    assert_eq!((is_listed(1), is_listed(2)), (false, true));
    assert!(world.read().password(ANN).unwrap().is_none());
    assert_eq!(world.change(Warrant::Admin, Change::Undelete), Err(Code::NotFound));
}

#[test]
fn a_token_is_not_made_on_the_strength_of_what_has_just_been_revoked() {
    let mut world = World::new();
    let warrants = [Warrant::Token(TokenId(1)), Warrant::Password(Password("old".into()))];
    let mint = |world: &mut World| {
        warrants.clone().map(|warrant| world.change(warrant, Change::AddToken(token(9, ANN))))
    };
    assert_eq!(mint(&mut world), [Ok(()); 2]);
    let reset = Change::SetPassword { password: Password("new".into()), revoke_tokens: true };
    world.change(Warrant::Admin, reset).unwrap();
    assert_eq!(mint(&mut world), [Err(Code::Unauthorized); 2]);
}

#[test]
fn a_change_to_one_account_leaves_what_is_cached_of_others() {
    let mut world = World::new();
    let marks = |world: &World| {
        let revision = &world.control.revision;
        [revision.of_account(ANN), revision.of_account(BOB), revision.of_namespaces()]
    };
    world.change(Warrant::Admin, Change::AddToken(token(9, ANN))).unwrap();
    world.run(Command::Audit(Vec::new())).unwrap();
    assert_eq!(marks(&world), [0; 3]);
    world.change(Warrant::Admin, Change::RevokeToken(TokenId(9))).unwrap();
    assert_eq!(marks(&world), [world.control.revision.get(), 0, 0]);
    world.control.replaced();
    assert_eq!(marks(&world), [world.control.revision.get(); 3]);
}

#[test]
fn a_change_of_members_wakes_only_the_one_whom_it_concerns() {
    let mut world = World::new();
    let (team, name) = (namespace(8, ANN), BOB.to_string());
    world.run(Command::AddNamespace { namespace: team.clone(), claim: None }).unwrap();
    let set = |role| RosterChange::Set { name: name.clone(), role };
    world.run(Command::ChangeRoster(team.id, ANN, set(MemberRole::Editor))).unwrap();
    let (remove, untouched) =
        (RosterChange::Remove { name: name.clone() }, world.control.revision.of_account(ANN));
    for (by, change) in [(BOB, RosterChange::Accept), (ANN, set(MemberRole::Viewer)), (ANN, remove)]
    {
        world.run(Command::ChangeRoster(team.id, by, change)).unwrap();
        let revision = &world.control.revision;
        assert_eq!([revision.of_account(BOB), revision.of_namespaces()], [revision.get(); 2]);
        assert_eq!(revision.of_account(ANN), untouched);
    }
}

#[test]
fn an_account_has_only_so_many_namespaces() {
    let mut world = World::new();
    keys::owned(ANN).put(&mut world.state, &(limits::ACCOUNT_NAMESPACES - 1)).unwrap();
    let mut add =
        |id| world.run(Command::AddNamespace { namespace: namespace(id, ANN), claim: None });
    assert!(add(8).is_ok());
    assert_eq!(add(9), Err(Code::TooLarge));
}

#[test]
fn a_flood_of_one_kind_of_event_pushes_out_only_its_own_oldest() {
    let mut world = World::new();
    let event = |kind, number: u64| AuditEvent::new(Time::default(), kind, &number.to_string(), "");
    let flood = (0..limits::AUDIT_EVENTS + 2).map(|number| event(AuditKind::Refused, number));
    world.run(Command::Audit(vec![event(AuditKind::Admin, 0); 2])).unwrap();
    world.run(Command::Audit(flood.collect())).unwrap();

    let all = world.read().audit(&AuditKind::ALL, &Paging::first(1 << 20)).unwrap().records;
    let repeated = AuditEvent { count: 2, ..event(AuditKind::Admin, 0) };
    assert_eq!(all[limits::AUDIT_EVENTS as usize - 1..], [event(AuditKind::Refused, 2), repeated]);
}

#[test]
fn a_note_of_a_tail_is_redone_once_and_lists_a_namespace_whatever_has_become_of_its_owner() {
    let mut world = World::new();
    let mut redo = |number, redo: Redo| {
        let mut mark = Mark::default();
        mark.number = number;
        world.run(Command::Redo(mark, redo.into())).unwrap()
    };
    let change = |change| Redo::Command(Command::ChangeAccount(ANN, Warrant::Admin, change));
    for (number, is_disabled) in [(1, true), (2, false), (1, true)] {
        redo(number, change(Change::SetDisabled(is_disabled)));
    }
    redo(3, change(Change::Delete));
    redo(4, Redo::Share(Namespace { name: NamespaceId(1).to_string(), ..namespace(7, ANN) }));
    assert!(matches!(redo(5, Redo::Share(namespace(8, AccountId(9)))), Done::PassedOver(_)));
    assert!(!world.read().account(ANN).unwrap().disabled);
    assert!(world.read().namespace(NamespaceId(7)).unwrap().unwrap().name.ends_with("1 (2)"));
}
