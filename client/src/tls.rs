//! Whom to trust: pinned certificates if there are any, and else the system's authorities.
//!
//! A pin stands in for the chain, the name and the dates. The server must still prove, by signing
//! the handshake, that it holds the certificate's key.

use std::error::Error as StdError;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use aws_lc_rs::digest::{SHA256, digest};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, OtherError, SignatureScheme};
use serde::{Deserialize, Serialize};

use crate::Error;

/// The SHA-256 of a certificate's DER, spelled `sha256:` and lower-case hex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub fn of(certificate_der: &[u8]) -> Self {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(digest(&SHA256, certificate_der).as_ref());
        Self(bytes)
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", hex::encode(self.0))
    }
}

/// Also takes upper case and colons, as browsers and `openssl` print them.
impl FromStr for Fingerprint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim().to_ascii_lowercase();
        let digits = text.strip_prefix("sha256:").unwrap_or(&text).replace([':', ' '], "");
        let mut bytes = [0; 32];
        hex::decode_to_slice(digits, &mut bytes).map_err(|_| {
            Error::Invalid("a fingerprint is sha256: and then 64 hex digits".to_owned())
        })?;
        Ok(Self(bytes))
    }
}

impl TryFrom<String> for Fingerprint {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Fingerprint> for String {
    fn from(fingerprint: Fingerprint) -> Self {
        fingerprint.to_string()
    }
}

pub(crate) fn config(pins: Vec<Fingerprint>) -> ClientConfig {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let verifier = Verifier { pins, provider: provider.clone(), system: OnceLock::new() };
    ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("the default provider speaks the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth()
}

/// Rides out of a failed handshake inside its error.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub(crate) struct Rejection {
    pub(crate) fingerprint: Fingerprint,
    pub(crate) reason: String,
}

impl Rejection {
    pub(crate) fn within<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a Self> {
        if let Some(rustls::Error::InvalidCertificate(CertificateError::Other(other))) =
            error.downcast_ref()
        {
            return other.0.downcast_ref();
        }
        // `source` on an I/O error skips the error that it wraps.
        match error.downcast_ref::<io::Error>() {
            Some(error) => Self::within(error.get_ref()?),
            None => Self::within(error.source()?),
        }
    }
}

#[derive(Debug)]
struct Verifier {
    pins: Vec<Fingerprint>,
    provider: Arc<CryptoProvider>,
    /// Loaded on first use: it takes longer than most commands, and a machine may have no roots.
    system: OnceLock<Result<rustls_platform_verifier::Verifier, rustls::Error>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let fingerprint = Fingerprint::of(certificate);
        let verdict = if self.pins.contains(&fingerprint) {
            Ok(ServerCertVerified::assertion())
        } else if self.pins.is_empty() {
            let load = || rustls_platform_verifier::Verifier::new(self.provider.clone());
            let system = self.system.get_or_init(load).as_ref().map_err(Clone::clone);
            system
                .and_then(|it| it.verify_server_cert(certificate, intermediates, name, ocsp, now))
                .map_err(|error| format!("this system does not vouch for it ({error})"))
        } else {
            Err("it is not the one that was pinned".to_owned())
        };
        verdict.map_err(|reason| {
            CertificateError::Other(OtherError(Arc::new(Rejection { fingerprint, reason }))).into()
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls12_signature(message, certificate, signed, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls13_signature(message, certificate, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_fingerprint_agree() {
        let digits = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        let fingerprint = Fingerprint::of(b"abc");
        assert_eq!(fingerprint.to_string(), format!("sha256:{digits}"));
        let pairs: Vec<_> = (0..64).step_by(2).map(|i| digits[i..i + 2].to_uppercase()).collect();
        for text in [digits.to_owned(), pairs.join(":"), format!(" SHA256:{}\r\n", pairs.join(":"))]
        {
            assert_eq!(text.parse::<Fingerprint>().unwrap(), fingerprint, "{text}");
        }
        assert!(digits[2..].parse::<Fingerprint>().is_err());
    }
}
