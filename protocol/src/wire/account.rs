use crate::{AccountId, Case, Cursor, EntryId, NamespaceId, Time, TokenId};

json! {
    /// `GET /v1/me`
    pub struct Me {
        pub account_id: AccountId,
        pub name: String,
        /// For a token that is held to one namespace, that one.
        pub home_namespace_id: NamespaceId,
        pub role: Role,
        pub has_password: bool,
        /// The one that made this request.
        pub token_id: TokenId,
    }

    #[derive(Copy, Default)]
    pub enum Role {
        Admin,
        #[default]
        User,
    }

    /// `POST /v1/namespaces`, which gives a `Namespace`. Names are unique for each owner.
    pub struct NewNamespace {
        pub name: String,
        #[serde(default)]
        pub case: Case,
        pub idempotency_key: Option<String>,
    }

    /// `GET /v1/namespaces/{ns}`
    pub struct Namespace {
        pub namespace_id: NamespaceId,
        pub name: String,
        pub case: Case,
        pub root_id: EntryId,
        /// If not, no path in it leads to another namespace.
        pub may_have_mounts: bool,
        /// The total size of its current files.
        pub size: u64,
        /// Just after its latest event.
        pub cursor: Cursor,
    }

    /// `GET /v1/namespaces`
    pub struct Namespaces {
        pub namespaces: Vec<Namespace>,
        /// Pass as `page` for the rest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
    }

    /// `POST /v1/admin/users`, which gives a `Credential`.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct NewAccount {
        pub name: String,
        #[serde(default)]
        pub role: Role,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub password: Option<String>,
    }

    pub struct Account {
        pub account_id: AccountId,
        pub name: String,
        pub role: Role,
        pub created_at: Time,
        pub disabled: bool,
        /// If it has been deleted: when its keys will be destroyed, at the earliest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub purge_at: Option<Time>,
    }

    /// `PUT /v1/admin/users/{name}/role`
    pub struct RoleChange {
        pub role: Role,
    }

    /// `POST /v1/login`, which gives a `Credential` with no bounds.
    #[serde(deny_unknown_fields)]
    pub struct SignIn {
        pub name: String,
        pub password: String,
        /// Names the new token.
        pub device: String,
    }

    /// `POST /v1/session`, which gives a `BrowserSession` and its cookie. It takes `name` and
    /// `password`; or a `token` with no bounds; or `setupCode` and the `password` to set.
    #[serde(deny_unknown_fields)]
    pub struct NewSession {
        /// Names the session's token.
        pub device: String,
        pub name: Option<String>,
        pub password: Option<String>,
        pub token: Option<String>,
        /// From the link that a new server prints.
        pub setup_code: Option<String>,
    }

    /// `GET /v1/session`
    pub struct BrowserSession {
        /// Null if nobody is signed in.
        pub me: Option<Me>,
    }

    /// `PUT /v1/me/password`
    #[serde(deny_unknown_fields)]
    pub struct PasswordChange {
        /// Needed if the account has one.
        pub current_password: Option<String>,
        pub password: String,
        /// Revoke all the account's tokens but the one in use.
        #[serde(default)]
        pub revoke_tokens: bool,
    }

    /// `PUT /v1/admin/users/{name}/password`
    #[serde(deny_unknown_fields)]
    pub struct PasswordReset {
        pub password: String,
        /// Revoke all the account's tokens.
        #[serde(default)]
        pub revoke_tokens: bool,
    }

    /// `GET /v1/admin/users`
    pub struct Accounts {
        pub accounts: Vec<Account>,
        /// Pass as `page` for the rest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
    }

    /// `POST /v1/me/tokens` and `/v1/admin/users/{name}/tokens`, which give a `Credential`. A token
    /// with any bound cannot manage tokens or passwords, or do an admin's work.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct NewToken {
        /// Names the token, and its conflicted copies.
        pub device: String,
        #[serde(default)]
        pub read_only: bool,
        /// The only namespace that it reaches.
        pub namespace_id: Option<NamespaceId>,
        /// Seconds until it stops working.
        pub expires_in: Option<u64>,
    }

    /// A new token. The server keeps only its hash, so this is the one sight of it.
    pub struct Credential {
        pub account_id: AccountId,
        pub token_id: TokenId,
        pub token: String,
    }

    pub struct Token {
        pub token_id: TokenId,
        pub device: String,
        pub created_at: Time,
        pub read_only: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub namespace_id: Option<NamespaceId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub expires_at: Option<Time>,
    }

    /// `GET /v1/me/tokens` and `/v1/admin/users/{name}/tokens`. Oldest first.
    pub struct Tokens {
        pub tokens: Vec<Token>,
    }
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::User => "user",
        }
    }
}
