use crate::{AccountId, Case, Cursor, EntryId, NamespaceId, Time, TokenId};

json! {
    /// `GET /v1/me`
    pub struct Me {
        pub account_id: AccountId,
        pub name: String,
        pub home_namespace_id: NamespaceId,
        pub role: Role,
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
    pub struct NewAccount {
        pub name: String,
        #[serde(default)]
        pub role: Role,
    }

    pub struct Account {
        pub account_id: AccountId,
        pub name: String,
        pub role: Role,
        pub created_at: Time,
    }

    /// `GET /v1/admin/users`
    pub struct Accounts {
        pub accounts: Vec<Account>,
        /// Pass as `page` for the rest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_page: Option<String>,
    }

    /// `POST /v1/admin/users/{name}/tokens`, which gives a `Credential`.
    pub struct NewToken {
        /// Names the token, and its conflicted copies.
        pub device: String,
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
    }

    /// `GET /v1/admin/users/{name}/tokens`. `DELETE /v1/admin/tokens/{id}` revokes one.
    pub struct Tokens {
        pub tokens: Vec<Token>,
    }
}
