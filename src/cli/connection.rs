//! Which server, and as whom: the environment first, and then what `login` saved.
//!
//! What was saved (the token, the pins, the leave to use plain HTTP) serves only the URLs that it
//! was saved for.

use std::io::{self, Write};
use std::path::PathBuf;
use std::str::FromStr;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};
use tidemark_client::{Client, Config, Fingerprint, ServerUrl};

pub(super) fn client() -> Result<Client> {
    Ok(Client::new(config()?)?)
}

pub(super) fn config() -> Result<Config> {
    let urls = variable("TIDEMARK_URL", parse_list::<ServerUrl>)?;
    let token = token_variable()?;
    let saved = match Login::load() {
        Err(_) if urls.is_some() && token.is_some() => None,
        saved => saved?,
    };
    let urls = urls.or_else(|| Some(saved.as_ref()?.urls.clone())).context(
        "no server is set; run `tidemark login URL`, or set TIDEMARK_URL and TIDEMARK_TOKEN",
    )?;
    let saved = saved.filter(|saved| urls.iter().all(|url| saved.urls.contains(url)));
    let token = token.or_else(|| Some(saved.as_ref()?.token.clone())).context(
        "no login is saved for TIDEMARK_URL; set TIDEMARK_TOKEN, or run `tidemark login URL`",
    )?;
    let mut config = Config::new(urls, token);
    if let Some(saved) = saved {
        (config.fingerprints, config.allow_http) = (saved.fingerprints, saved.allow_http);
    }
    with_environment(config)
}

/// Applies the variables that say how to connect, as against where and as whom.
pub(super) fn with_environment(mut config: Config) -> Result<Config> {
    if let Some(fingerprints) = variable("TIDEMARK_FINGERPRINT", parse_list)? {
        config.fingerprints = fingerprints;
    }
    if let Some(allow_http) = variable("TIDEMARK_ALLOW_HTTP", parse_switch)? {
        config.allow_http = allow_http;
    }
    if let Some(patience) = variable("TIDEMARK_PATIENCE", |it| Ok(humantime::parse_duration(it)?))?
    {
        config.patience = patience;
    }
    config.accept_stale = variable("TIDEMARK_STALE", parse_switch)?.unwrap_or(false);
    let urls = Vec::from_iter(config.urls.iter().map(ToString::to_string)).join(",");
    let name = blake3::hash(urls.as_bytes()).to_hex();
    config.memory = regions_folder().ok().map(|folder| folder.join(&name[..32]));
    Ok(config)
}

/// Where the other region of each server is remembered.
pub(super) fn regions_folder() -> Result<PathBuf> {
    Ok(Login::path()?.with_file_name("regions"))
}

pub(super) fn token_variable() -> Result<Option<String>> {
    variable("TIDEMARK_TOKEN", parse_token)
}

/// An empty variable is an absent one.
fn variable<T>(name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
    let value = env::var_os(name).unwrap_or_default();
    let text = value.to_string_lossy();
    let text = Some(text.trim()).filter(|text| !text.is_empty());
    text.map(parse).transpose().with_context(|| name.to_owned())
}

pub(super) fn parse_list<T: FromStr<Err = tidemark_client::Error>>(text: &str) -> Result<Vec<T>> {
    let items = text.split(',').filter(|item| !item.trim().is_empty());
    let list = items.map(str::parse).collect::<Result<Vec<T>, _>>()?;
    ensure!(!list.is_empty(), "the list is empty");
    Ok(list)
}

fn parse_switch(text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => bail!("expected true or false"),
    }
}

/// Drops what editors and clipboards put around a token. An error never quotes it.
pub(super) fn parse_token(text: &str) -> Result<String> {
    let token =
        text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'));
    ensure!(!token.is_empty(), "the token is empty; a new server writes one to admin.token");
    ensure!(
        token.bytes().all(|byte| byte.is_ascii_graphic()),
        "a token is one word of ASCII; give it alone, and save a file that holds it as UTF-8"
    );
    Ok(token.to_owned())
}

/// What `login` saves. Has no `Debug`, so that the token stays out of logs.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Login {
    format: u32,
    pub(super) urls: Vec<ServerUrl>,
    token: String,
    #[serde(default)]
    pub(super) fingerprints: Vec<Fingerprint>,
    #[serde(default)]
    allow_http: bool,
}

impl Login {
    const FORMAT: u32 = 1;

    pub(super) fn path() -> Result<PathBuf> {
        let folders = etcetera::choose_base_strategy().context("no home folder; set HOME")?;
        Ok(folders.config_dir().join("tidemark").join("login.toml"))
    }

    pub(super) fn load() -> Result<Option<Self>> {
        let path = Self::path()?;
        let login = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text.map_err(anyhow::Error::new).and_then(|text| Self::parse(&text)),
        };
        login.map(Some).map_err(|error| {
            anyhow!("{}: {error:#}; correct it, or run `tidemark login URL` again", path.display())
        })
    }

    fn parse(text: &str) -> Result<Self> {
        // The parser's own rendering of an error quotes the line, which may hold the token.
        let login: Self = toml::from_str(text).map_err(|error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
            anyhow!("line {line}: {}", error.message())
        })?;
        ensure!(login.format == Self::FORMAT, "another version of tidemark wrote it");
        Ok(Self { token: parse_token(&login.token)?, ..login })
    }

    /// Replaces the file in one step. Only its owner can ever read it.
    pub(super) fn save(config: Config) -> Result<PathBuf> {
        let Config { urls, token, fingerprints, allow_http, .. } = config;
        let login = Self { format: Self::FORMAT, urls, token, fingerprints, allow_http };
        let path = Self::path()?;
        let write = || -> Result<()> {
            let folder = path.parent().expect("the path has a folder");
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(toml::to_string(&login)?.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot save {}", path.display()))?;
        Ok(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAVED: &str = "format = 1\nurls = [\"https://files.example\"]\ntoken = \"secret\"\n\
        fingerprints = []\nallow_http = false\n";

    #[test]
    fn a_saved_login_keeps_its_format_however_an_editor_saved_it() {
        for text in [SAVED.to_owned(), format!("\u{feff}{}", SAVED.replace('\n', " \r\n"))] {
            assert_eq!(toml::to_string(&Login::parse(&text).unwrap()).unwrap(), SAVED);
        }
    }

    #[test]
    fn an_error_names_the_line_and_not_the_token() {
        let error = Login::parse(&SAVED.replace("secret\"", "secret")).err().unwrap().to_string();
        assert!(error.starts_with("line 3:") && !error.contains("secret"), "{error}");
    }
}
