//! TLS for clients. Off loopback there is no plain HTTP unless the operator says that a proxy does
//! the TLS. With no certificate of the operator's the server makes one, which `login` pins.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tidemark_client::Fingerprint;
use tokio_rustls::TlsAcceptor;

use super::Config;
use super::config::TlsMode;
use super::data::DataDir;

pub(super) struct Tls {
    config: Arc<ServerConfig>,
    /// Of a certificate that the server made, which no client will trust unaided.
    pub(super) own_fingerprint: Option<Fingerprint>,
}

impl Tls {
    /// None for plain HTTP.
    pub(super) fn prepare(config: &Config, data: &DataDir) -> Result<Option<Self>> {
        match (&config.certificate, config.tls) {
            (Some((chain, key)), _) => {
                Ok(Some(Self { own_fingerprint: None, ..Self::load(chain, key)? }))
            }
            (None, TlsMode::Proxy) => Ok(None),
            (None, TlsMode::Auto) if config.listen.ip().is_loopback() => Ok(None),
            (None, _) => {
                let path = data.certificate();
                if !path.exists() {
                    data.write(&path, &self_signed(config)?)?;
                }
                Self::load(&path, &path).map(Some)
            }
        }
    }

    fn load(chain: &Path, key: &Path) -> Result<Self> {
        let unreadable =
            |what, path: &Path| format!("cannot read a PEM {what} from {}", path.display());
        let certificates: Vec<_> = CertificateDer::pem_file_iter(chain)
            .and_then(Iterator::collect)
            .with_context(|| unreadable("certificate", chain))?;
        let fingerprint = Fingerprint::of(
            certificates.first().with_context(|| unreadable("certificate", chain))?,
        );
        let secret =
            PrivateKeyDer::from_pem_file(key).with_context(|| unreadable("private key", key))?;
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let builder =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = builder.with_no_client_auth().with_single_cert(certificates, secret);
        let mut config = config
            .with_context(|| format!("cannot use {} with {}", key.display(), chain.display()))?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self { config: config.into(), own_fingerprint: Some(fingerprint) })
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.config.clone().into()
    }
}

/// A pin ignores names. They are there for `curl --cacert` and its kind.
fn self_signed(config: &Config) -> Result<String> {
    let public = config.public_url.as_deref().and_then(|url| url::Url::parse(url).ok());
    let public =
        public.and_then(|url| url.host_str().map(|host| host.trim_matches(['[', ']']).to_owned()));
    let names = ["localhost".into(), "127.0.0.1".into(), config.listen.ip().to_string()]
        .into_iter()
        .chain(public);
    let made = rcgen::generate_simple_self_signed(Vec::from_iter(
        std::collections::BTreeSet::from_iter(names),
    ))?;
    Ok(made.cert.pem() + &made.signing_key.serialize_pem())
}
