//! The routes for accounts, tokens, namespaces and upkeep. Lists come whole, across their pages.

use serde::de::DeserializeOwned;
use tidemark_protocol::wire::{
    Account, Accounts, Credential, Me, MoveStore, Namespace, Namespaces, NewAccount, NewNamespace,
    NewToken, StoreMove, Token, Tokens,
};
use tidemark_protocol::{NamespaceId, TokenId};

use crate::request::Request;
use crate::users::user_route;
use crate::{Client, Result, idempotency_key};

impl Client {
    pub async fn me(&self) -> Result<Me> {
        self.call(Request::get("/v1/me")).await
    }

    pub async fn create_namespace(&self, mut new: NewNamespace) -> Result<Namespace> {
        new.idempotency_key.get_or_insert_with(idempotency_key);
        self.call(Request::post("/v1/namespaces").json(&new)).await
    }

    pub async fn namespace(&self, namespace: NamespaceId) -> Result<Namespace> {
        self.call(Request::get(format!("/v1/namespaces/{namespace}"))).await
    }

    pub async fn namespaces(&self) -> Result<Vec<Namespace>> {
        self.all_pages("/v1/namespaces", |page: Namespaces| (page.namespaces, page.next_page)).await
    }

    /// Not repeated once its outcome is unknown, since the token is shown only once.
    pub async fn create_account(&self, new: &NewAccount) -> Result<Credential> {
        self.call(Request::post("/v1/admin/users").json(new).unrepeatable()).await
    }

    pub async fn accounts(&self) -> Result<Vec<Account>> {
        self.all_pages("/v1/admin/users", |page: Accounts| (page.accounts, page.next_page)).await
    }

    /// Not repeated once its outcome is unknown, since that could make two.
    pub async fn create_token(&self, account_name: &str, new: &NewToken) -> Result<Credential> {
        self.call(Request::post(user_route(account_name, "/tokens")).json(new).unrepeatable()).await
    }

    pub async fn tokens(&self, account_name: &str) -> Result<Vec<Token>> {
        Ok(self.call::<Tokens>(Request::get(user_route(account_name, "/tokens"))).await?.tokens)
    }

    /// Not repeated once its outcome is unknown, since success would then read as `not_found`.
    pub async fn revoke_token(&self, token: TokenId) -> Result<()> {
        let request = Request::delete(format!("/v1/admin/tokens/{token}"));
        self.call_for_effect(request.unrepeatable()).await
    }

    /// Starts a move of the server's content, or says how far it is. Call it until it is done.
    pub async fn move_store(&self, request: &MoveStore) -> Result<StoreMove> {
        self.call(Request::post("/v1/admin/store/move").json(request)).await
    }

    pub(crate) async fn all_pages<P: DeserializeOwned, T>(
        &self,
        route: &str,
        open: impl Fn(P) -> (Vec<T>, Option<String>),
    ) -> Result<Vec<T>> {
        let (mut all, mut page) = (Vec::new(), None);
        loop {
            let (items, next) = open(self.call(Request::get(route).query("page", page)).await?);
            all.extend(items);
            page = next;
            if page.is_none() {
                return Ok(all);
            }
        }
    }
}
