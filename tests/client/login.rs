use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tidemark_client::{Client, Config, Error, Fingerprint};
use tokio::net::TcpListener;

use crate::harness::{Device, Port, Proxy, Server};

const SAVED: &str = ".config/tidemark/login.toml";

async fn tls_server() -> Server {
    Server::builder().env("TIDEMARK_TLS", "always").start().await
}

/// As the server printed it when it last started.
fn fingerprint(server: &mut Server) -> String {
    let log = server.process().log();
    let start = log.find("sha256:").expect("the server prints its fingerprint");
    log[start..start + "sha256:".len() + 64].to_owned()
}

#[tokio::test]
async fn a_token_is_saved_privately_however_its_file_was_saved() {
    let server = Server::start().await;
    let (device, token) = (Device::default(), server.token());
    device.run(&["ls"]).await.failed_with("tidemark login URL");
    device.run_with_stdin(&["login", server.url()], "wrong").await.failed_with("unauthorized");
    device.run_with_stdin(&["login", server.url()], "\r\n").await.failed_with("token is empty");
    assert!(!device.path(SAVED).exists());

    let messy = format!("\u{feff} {token}\t\r\n\r\n");
    let said = device.run_with_stdin(&["login", &format!("{}/", server.url())], messy).await.ok();
    assert!(said.contains("as admin") && !said.contains(token), "{said}");
    assert_eq!(fs::metadata(device.path(SAVED)).unwrap().permissions().mode() & 0o777, 0o600);
    device.ok(&["mkdir", "made"]).await;

    let by_variable = Device::default().env("TIDEMARK_TOKEN", token);
    by_variable.ok(&["login", server.url()]).await;
    assert_eq!(by_variable.env("TIDEMARK_TOKEN", "").ok(&["ls"]).await, "made/\n");
}

#[tokio::test]
async fn a_saved_token_goes_to_no_other_url() {
    let server = Server::start().await;
    let other = Proxy::to(server.address()).await;
    let mut device = Device::default();
    device.run_with_stdin(&["login", server.url()], server.token()).await.ok();
    for urls in [other.url().to_owned(), format!("{},{}", other.url(), server.url())] {
        device = device.env("TIDEMARK_URL", &urls);
        device.run(&["ls"]).await.failed_with("no login is saved for TIDEMARK_URL");
    }
    assert!(other.exchanges("GET").is_empty());
    device.env("TIDEMARK_URL", server.url()).ok(&["ls"]).await;
}

#[tokio::test]
async fn a_command_passes_over_a_url_that_is_down_and_names_one_that_is_alone() {
    let server = Server::start().await;
    let port = Port::any();
    let down = format!("http://{}", port.address());
    server.device().env("TIDEMARK_URL", &format!("{down}, {}", server.url())).ok(&["ls"]).await;
    // With this patience, only giving up early on a URL that never answered ends the test.
    let device = server.device().env("TIDEMARK_URL", &down).env("TIDEMARK_PATIENCE", "1h");
    device.run(&["ls"]).await.failed_with(&format!("{down} cannot be reached"));
}

#[tokio::test]
async fn a_proxy_from_the_environment_never_sees_a_request_for_this_host() {
    let server = Server::start().await;
    let proxy = Proxy::to(server.address()).await;
    server.device().env("http_proxy", proxy.url()).ok(&["ls"]).await;
    assert!(proxy.exchanges("GET").is_empty());
}

#[test]
fn plain_http_to_another_host_needs_leave() {
    // Making a client connects to nothing.
    let config = Config::new(vec!["http://files.invalid".parse().unwrap()], "token");
    assert!(matches!(Client::new(config.clone()), Err(Error::Exposed(_))));
    assert!(Client::new(Config { allow_http: true, ..config }).is_ok());
}

#[tokio::test]
async fn a_certificate_is_pinned_at_login_and_a_change_is_refused() {
    let mut server = tls_server().await;
    let (device, url, pin) = (Device::default(), server.url().to_owned(), fingerprint(&mut server));
    let login = async |server: &Server, flags: &[&str]| {
        device.run_with_stdin(&[&["login", &url], flags].concat(), server.token()).await
    };
    login(&server, &[]).await.failed_with(&format!("--fingerprint {pin}"));
    login(&server, &["--fingerprint", &"0".repeat(64)]).await.failed_with("not the one that was");
    login(&server, &["--fingerprint", &pin.to_uppercase()]).await.ok();
    login(&server, &[]).await.ok();
    device.ok(&["ls"]).await;

    server.kill();
    fs::remove_dir_all(server.data_dir()).unwrap();
    server.restart().await;
    let new_pin = fingerprint(&mut server);
    let said = device.run(&["ls"]).await.failed_with("not the one that was pinned");
    assert!(said.contains(&new_pin), "{said}");
    login(&server, &[]).await.failed_with("it has changed since the last login");
    login(&server, &["--fingerprint", &new_pin]).await.ok();
    device.ok(&["ls"]).await;
}

#[tokio::test]
async fn any_of_several_pins_in_the_environment_will_do() {
    let mut server = tls_server().await;
    server.device().run(&["ls"]).await.failed_with("this system does not vouch for it");
    let pins = format!("{},{}", Fingerprint::of(b"another"), fingerprint(&mut server));
    server.device().env("TIDEMARK_FINGERPRINT", &pins).ok(&["ls"]).await;
}

/// Whether the SDK completes a handshake with a server that shows `certificate` and signs with `key`.
async fn shakes_hands(
    version: &'static rustls::SupportedProtocolVersion,
    certificate: &rcgen::Certificate,
    key: &rcgen::KeyPair,
) -> bool {
    let key = rustls::crypto::aws_lc_rs::sign::any_supported_type(
        &key.serialize_der().try_into().unwrap(),
    );
    let shown = CertifiedKey::new(vec![certificate.der().clone()], key.unwrap());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = rustls::ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[version])
        .unwrap()
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(shown)));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let mut config = Config::new(vec![url.parse().unwrap()], "token");
    config.fingerprints.push(Fingerprint::of(certificate.der()));
    config.patience = std::time::Duration::ZERO;
    let accept = async {
        let (stream, _) = listener.accept().await.unwrap();
        tokio_rustls::TlsAcceptor::from(Arc::new(tls)).accept(stream).await.is_ok()
    };
    let client = Client::new(config).unwrap();
    tokio::join!(accept, client.me()).0
}

#[tokio::test]
async fn a_pinned_certificate_without_its_key_is_refused() {
    let real = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    for version in rustls::ALL_VERSIONS {
        assert!(shakes_hands(version, &real.cert, &real.signing_key).await);
        assert!(!shakes_hands(version, &real.cert, &rcgen::KeyPair::generate().unwrap()).await);
    }
}
