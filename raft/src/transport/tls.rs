//! The cluster's own certificate authority.
//!
//! Its key follows from a secret that all members hold, so each signs its own certificate when it
//! starts, and there is nothing to store or renew. Certificates do not expire, since a wrong clock
//! must not cut a node off.

use std::io;
use std::sync::Arc;

use aws_lc_rs::signature::Ed25519KeyPair;
use rcgen::{
    CertificateParams, DnType, Issuer, KeyPair, PKCS_ED25519, PublicKeyData, SignatureAlgorithm,
};
use rustls::crypto::{CryptoProvider, aws_lc_rs::default_provider};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::version::TLS13;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, ServerConfig};
use serde::{Deserialize, Serialize};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::NodeId;

/// The name that every member answers to, for a node that knows none of them.
const ANY_MEMBER: &str = "join.tidemark";

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub struct Authority {
    key: KeyPair,
}

/// The authority's public key: all that is needed to recognise a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuthorityKey([u8; 32]);

pub struct Credentials {
    pub acceptor: TlsAcceptor,
    pub connector: TlsConnector,
}

impl Authority {
    pub fn from_secret(secret: &[u8; 32]) -> Self {
        let derive = || -> Result<KeyPair> {
            let pkcs8 = Ed25519KeyPair::from_seed_unchecked(secret)?.to_pkcs8v1()?;
            Ok(KeyPair::from_pkcs8_der_and_sign_algo(&pkcs8.as_ref().into(), &PKCS_ED25519)?)
        };
        Self { key: derive().expect("any 32 bytes are an Ed25519 seed") }
    }

    pub fn any_member() -> ServerName<'static> {
        ANY_MEMBER.try_into().expect("a valid name")
    }

    pub fn key(&self) -> AuthorityKey {
        AuthorityKey(self.key.public_key_raw().try_into().expect("an Ed25519 key has 32 bytes"))
    }

    /// The acceptor lets in those with no certificate too.
    pub fn certify(&self, node: NodeId) -> io::Result<Credentials> {
        self.credentials(node).map_err(io::Error::other)
    }

    fn credentials(&self, node: NodeId) -> Result<Credentials> {
        let key = KeyPair::generate_for(&PKCS_ED25519)?;
        let params =
            CertificateParams::new([format!("*.node-{node}.tidemark"), ANY_MEMBER.into()])?;
        let certificate = params.signed_by(&key, &Issuer::new(authority_params(), &self.key))?;
        let (chain, key) = (vec![certificate.der().clone()], PrivateKeyDer::from(key));

        let members = WebPkiClientVerifier::builder_with_provider(self.key().roots()?, provider());
        let server = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(members.allow_unauthenticated().build()?)
            .with_single_cert(chain.clone(), key.clone_key())?;
        let client = self.key().client()?.with_client_auth_cert(chain, key)?;
        Ok(Credentials { acceptor: Arc::new(server).into(), connector: Arc::new(client).into() })
    }
}

impl AuthorityKey {
    /// Connects to any member, with no certificate.
    pub fn stranger(self) -> io::Result<(TlsConnector, ServerName<'static>)> {
        let client = self.client().map_err(io::Error::other)?.with_no_client_auth();
        Ok((Arc::new(client).into(), Authority::any_member()))
    }

    fn client(self) -> Result<ConfigBuilder<ClientConfig, rustls::client::WantsClientCert>> {
        let builder = ClientConfig::builder_with_provider(provider());
        Ok(builder.with_protocol_versions(&[&TLS13])?.with_root_certificates(self.roots()?))
    }

    /// A root is trusted for its name and key alone, so it does not matter who signs it.
    fn roots(self) -> Result<Arc<RootCertStore>> {
        let anyone = Issuer::new(authority_params(), KeyPair::generate_for(&PKCS_ED25519)?);
        let mut roots = RootCertStore::empty();
        roots.add(authority_params().signed_by(&self, &anyone)?.into())?;
        Ok(Arc::new(roots))
    }
}

impl PublicKeyData for AuthorityKey {
    fn der_bytes(&self) -> &[u8] {
        &self.0
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &PKCS_ED25519
    }
}

/// The server name of a connection. It names both ends, so that a proxy can tell them apart.
pub(super) fn server_name(from: NodeId, to: NodeId) -> ServerName<'static> {
    format!("from-{from}.node-{to}.tidemark").try_into().expect("a valid name")
}

/// Whether a certificate that the handshake has verified is that of `node`.
pub(super) fn names(certificate: &CertificateDer<'_>, node: NodeId) -> bool {
    ParsedCertificate::try_from(certificate)
        .and_then(|parsed| rustls::client::verify_server_name(&parsed, &server_name(node, node)))
        .is_ok()
}

fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Tidemark cluster");
    params
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(default_provider())
}
