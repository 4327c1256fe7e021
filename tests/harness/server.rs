//! One node: `tidemark serve` on a folder and a port of its own.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use tempfile::TempDir;
use tidemark_client::{Client, Config};
use tidemark_protocol::NamespaceId;

use super::{Api, Device, Exit, Garage, Port, Process, tidemark, wait_for};

#[derive(Clone, Default)]
pub struct ServerBuilder {
    token: String,
    args: Vec<String>,
    env: BTreeMap<String, String>,
}

impl ServerBuilder {
    /// A setting, such as `TIDEMARK_RETENTION`.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn flag(mut self, flag: &str, value: &str) -> Self {
        self.args.extend([flag.to_owned(), value.to_owned()]);
        self
    }

    /// The admin's, for a node that joins and so makes none.
    pub fn token(self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self }
    }

    /// Keeps content in Garage's bucket. A later `env` may point `AWS_ENDPOINT` at a proxy.
    pub fn store(self, garage: &Garage) -> Self {
        let builder = self.flag("--store", &garage.store_url());
        garage.env().iter().fold(builder, |builder, (name, value)| builder.env(name, value))
    }

    pub async fn start(self) -> Server {
        let mut server = self.stopped();
        server.restart().await;
        server
    }

    /// A server that has not run yet.
    pub fn stopped(self) -> Server {
        let (url, token) = (String::new(), self.token.clone());
        Server {
            runs: Vec::new(),
            port: None,
            settings: self,
            home: TempDir::new().unwrap(),
            url,
            token,
        }
    }
}

pub struct Server {
    /// The last is the current one. The others are kept for their logs.
    runs: Vec<Process>,
    /// Held from the first stop, so that no other test takes it before a restart.
    port: Option<Port>,
    settings: ServerBuilder,
    home: TempDir,
    url: String,
    token: String,
}

impl Server {
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    /// With the defaults, and ready.
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn address(&self) -> SocketAddr {
        self.url.split_once("://").expect("the server has started").1.parse().unwrap()
    }

    /// The admin's.
    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn data_dir(&self) -> PathBuf {
        self.home.path().join("data")
    }

    pub fn process(&mut self) -> &mut Process {
        self.runs.last_mut().expect("the server has started")
    }

    /// Of all its runs.
    pub fn log(&self) -> String {
        self.runs.iter().map(Process::log).collect()
    }

    /// Changes a setting from the next start on.
    pub fn set_env(&mut self, name: &str, value: &str) {
        self.settings.env.insert(name.to_owned(), value.to_owned());
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process().kill();
        self.keep_port();
    }

    /// SIGTERM, and then waits.
    pub async fn terminate(&mut self) -> Exit {
        let exit = self.process().terminate().await;
        self.keep_port();
        exit
    }

    fn keep_port(&mut self) {
        let address = self.address();
        self.port.get_or_insert_with(|| Port::keep(address));
    }

    /// Starts a stopped server, on the same data and port, and waits until it is ready.
    pub async fn restart(&mut self) {
        let url_file = self.data_dir().join("url");
        _ = fs::remove_file(&url_file);
        let process = self.launch();
        self.url = wait_for("the server to be ready", async || {
            assert!(process.is_running(), "the server ended before it was ready");
            Some(fs::read_to_string(&url_file).ok()?.strip_suffix('\n')?.to_owned())
        })
        .await;
        if let Ok(token) = fs::read_to_string(self.data_dir().join("admin.token")) {
            self.token = token.trim().to_owned();
        }
    }

    /// Starts a stopped server and does not wait, as when it is expected to refuse.
    pub fn launch(&mut self) -> &mut Process {
        assert!(!self.runs.last_mut().is_some_and(Process::is_running), "stop the server first");
        let port = self.port.as_ref().map_or(0, |port| port.address().port());
        let mut command = tidemark();
        command.env("HOME", self.home.path()).envs(&self.settings.env);
        command.arg("serve").arg("--data").arg(self.data_dir());
        command.args(["--listen", &format!("127.0.0.1:{port}")]).args(&self.settings.args);
        self.runs.push(Process::spawn(&mut command));
        self.process()
    }

    /// Raw HTTP, as the admin.
    pub fn api(&self) -> Api {
        Api::new(&self.url, Some(&self.token))
    }

    /// The SDK, as the admin.
    pub fn client(&self) -> Client {
        Client::new(self.config(&[&self.url])).unwrap()
    }

    /// The SDK's settings for the admin, by way of these URLs.
    pub fn config(&self, urls: &[&str]) -> Config {
        Config::new(urls.iter().map(|url| url.parse().unwrap()).collect(), &self.token)
    }

    /// The command line, as the admin.
    pub fn device(&self) -> Device {
        Device::default().env("TIDEMARK_URL", &self.url).env("TIDEMARK_TOKEN", &self.token)
    }

    /// The admin's own drive.
    pub async fn home(&self) -> NamespaceId {
        let me = self.api().get("/v1/me").await.ok();
        me["homeNamespaceId"].as_str().unwrap().parse().unwrap()
    }

    /// The sum of a metric's series that have all the `labels`, each written `name="value"`.
    /// `None` if there is no such series.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> Option<f64> {
        let reply = self.api().get("/metrics").await;
        assert_eq!(reply.status, 200, "{}", reply.text());
        let value = |line: &str| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let is_named = series.is_empty() || series.starts_with('{');
            let is_labelled = labels.iter().all(|label| series.contains(label));
            (is_named && is_labelled).then(|| value.parse::<f64>().unwrap())
        };
        reply.text().lines().filter_map(value).reduce(|sum, value| sum + value)
    }
}
