use crate::{Time, TokenId};

json! {
    #[derive(Copy)]
    pub enum AuditKind {
        /// A sign-in that succeeded.
        SignIn,
        /// A sign-in or an admin's route that was refused.
        Refused,
        /// A user changed their own password or tokens.
        Account,
        Sharing,
        /// An admin, the operator or the server itself changed something.
        Admin,
        /// An admin looked at something.
        AdminRead,
    }

    pub struct AuditEvent {
        /// Of the first, if `count` is above 1.
        pub time: Time,
        pub kind: AuditKind,
        /// The name of the account that acted, if it is known.
        pub account: Option<String>,
        pub token_id: Option<TokenId>,
        /// Where the request came from.
        pub address: Option<String>,
        /// Such as `token.add`; for an admin's route, its method and path.
        pub action: String,
        /// For people.
        pub detail: String,
        /// What an admin's route or a sign-in was answered with.
        pub status: Option<u16>,
        /// How many times it happened.
        pub count: u64,
    }

    /// `GET /v1/admin/audit`. Newest first.
    pub struct AuditLog {
        pub events: Vec<AuditEvent>,
        /// Pass as `page` for the rest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
    }
}

impl AuditKind {
    pub const ALL: [Self; 6] =
        [Self::SignIn, Self::Refused, Self::Account, Self::Sharing, Self::Admin, Self::AdminRead];

    pub fn as_str(self) -> &'static str {
        ["signIn", "refused", "account", "sharing", "admin", "adminRead"][self as usize]
    }
}

impl AuditEvent {
    /// By nobody in particular.
    pub fn new(time: Time, kind: AuditKind, action: &str, detail: &str) -> Self {
        let (action, detail) = (action.to_owned(), detail.to_owned());
        let (account, token_id, address, status) = Default::default();
        Self { time, kind, account, token_id, address, action, detail, status, count: 1 }
    }

    /// Counts `other` in, if it is the same but for its time.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let is_repeat = *self == Self { time: self.time, count: self.count, ..other.clone() };
        if is_repeat {
            self.count += other.count;
        }
        is_repeat
    }
}
