//! Which URL a request goes to: one of the settings', or one in the service's other region.
//!
//! The client asks each server where the other region is, and trusts its answer as it trusts the
//! server. So it can follow a redirect, and can go on when the first region is lost. An admin's
//! requests are about one cluster, and leave the settings' URLs only when they are redirected.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use reqwest::redirect;
use tokio::time::Instant;

use crate::client::root_cause;
use crate::request::{Request, Target};
use crate::{Config, Error, Fingerprint, Result, ServerUrl, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE: Duration = Duration::from_secs(15);

const ASK_EVERY: Duration = Duration::from_secs(10);

/// Of URLs that were learned, and of namespaces whose home is remembered.
const LEARNED: usize = 6;
const HOMES: usize = 10_000;

pub(crate) struct Endpoint {
    pub(crate) url: ServerUrl,
    pub(crate) pool: reqwest::Client,
    /// As the server listed it. None for one from the settings.
    learned: Option<String>,
}

pub(crate) struct Endpoints(Mutex<State>);

struct State {
    /// Those of the settings first.
    all: Vec<Arc<Endpoint>>,
    own: usize,
    /// These count through all, and for admins' requests through those of the settings.
    turn: usize,
    admin_turn: usize,
    /// By the digits of a namespace's id.
    homes: HashMap<String, Arc<Endpoint>>,
    asked_at: Option<Instant>,
}

impl Endpoint {
    fn new(url: ServerUrl, pins: Vec<Fingerprint>, learned: Option<String>) -> Result<Arc<Self>> {
        let builder = reqwest::Client::builder()
            .user_agent(concat!("tidemark/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(tls::config(pins))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_keepalive(KEEPALIVE)
            .tcp_nodelay(true);
        // A proxy from the environment would carry a plain request for this host off it.
        let builder = if url.is_loopback() { builder.no_proxy() } else { builder };
        let pool = builder.build().map_err(|error| Error::Invalid(root_cause(&error)))?;
        Ok(Arc::new(Self { url, pool, learned }))
    }

    fn learn(listed: &str, config: &Config) -> Option<Arc<Self>> {
        let mut words = listed.split_whitespace();
        let url: ServerUrl = words.next()?.parse().ok()?;
        let pins = words.map(str::parse).collect::<Result<_>>().ok()?;
        let is_safe = config.allow_http || !url.is_exposed();
        // A far server's own loopback is some other program here.
        let is_safe =
            is_safe && (!url.is_loopback() || config.urls.iter().all(ServerUrl::is_loopback));
        let is_fit = config.follow_regions && is_safe && !config.urls.contains(&url);
        Self::new(url, pins, Some(listed.to_owned())).ok().filter(|_| is_fit)
    }

    fn serves(&self, url: &str) -> bool {
        url.strip_prefix(&self.url.to_string()).is_some_and(|rest| rest.starts_with('/'))
    }
}

impl Request {
    fn is_admins(&self) -> bool {
        matches!(&self.target, Target::Route(route) if route.starts_with("/v1/admin/"))
    }

    /// Every id that has a namespace begins with that namespace's digits.
    fn namespace(&self) -> Option<&str> {
        let (Target::Route(route), false) = (&self.target, self.is_admins()) else { return None };
        let digits = route.split_once('_')?.1.get(..16)?;
        digits.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(digits)
    }
}

impl Endpoints {
    pub(crate) fn new(config: &Config) -> Result<Self> {
        let own = config
            .urls
            .iter()
            .map(|url| Endpoint::new(url.clone(), config.fingerprints.clone(), None));
        let mut all = own.collect::<Result<Vec<_>>>()?;
        let remembered = config.memory.as_ref().and_then(|file| std::fs::read_to_string(file).ok());
        let listed = remembered.iter().flat_map(|text| text.lines()).take(LEARNED);
        all.extend(listed.filter_map(|listed| Endpoint::learn(listed, config)));
        let (own, homes) = (config.urls.len(), HashMap::new());
        Ok(Self(Mutex::new(State { all, own, turn: 0, admin_turn: 0, homes, asked_at: None })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn count(&self) -> usize {
        self.state().all.len()
    }

    pub(crate) fn current(&self) -> Arc<Endpoint> {
        let state = self.state();
        state.all[state.turn % state.all.len()].clone()
    }

    pub(crate) fn choose(&self, request: &Request) -> Arc<Endpoint> {
        let known = match &request.target {
            Target::Signed(url) => self.serving(url),
            Target::Route(_) if request.is_admins() => {
                let state = self.state();
                Some(state.all[state.admin_turn % state.own].clone())
            }
            Target::Route(_) => {
                request.namespace().and_then(|it| self.state().homes.get(it).cloned())
            }
        };
        known.unwrap_or_else(|| self.current())
    }

    fn serving(&self, url: &str) -> Option<Arc<Endpoint>> {
        self.state().all.iter().find(|endpoint| endpoint.serves(url)).cloned()
    }

    /// None unless the client knows that place.
    pub(crate) fn redirected(&self, request: &Request, location: &str) -> Option<Arc<Endpoint>> {
        let (home, mut state) = (self.serving(location)?, self.state());
        if state.homes.len() >= HOMES {
            state.homes.clear();
        }
        state.homes.extend(request.namespace().map(|digits| (digits.to_owned(), home.clone())));
        Some(home)
    }

    /// Requests that fail together move the client on once, not once each.
    pub(crate) fn abandon(&self, failed: &Arc<Endpoint>) {
        let state = &mut *self.state();
        state.homes.retain(|_, home| !Arc::ptr_eq(home, failed));
        for (turn, count) in
            [(&mut state.turn, state.all.len()), (&mut state.admin_turn, state.own)]
        {
            if Arc::ptr_eq(&state.all[*turn % count], failed) {
                *turn = (*turn + 1) % count;
            }
        }
    }

    /// Whether it is time to ask where the other region is.
    pub(crate) fn is_curious(&self) -> bool {
        self.state().asked_at.is_none_or(|at| at.elapsed() > ASK_EVERY)
    }

    /// What a server of the settings says replaces all that was learned. What a learned one says is
    /// added, since it speaks of a region that is not its own.
    pub(crate) fn learn(&self, from: &Endpoint, listed: &str, config: &Config) {
        let state = &mut *self.state();
        state.asked_at = Some(Instant::now());
        let (current, before) =
            (state.all[state.turn % state.all.len()].clone(), state.all.split_off(state.own));
        let mut listed =
            Vec::from_iter(listed.split(',').map(str::trim).filter(|it| !it.is_empty()));
        listed.sort_unstable();
        let known =
            |listed| before.iter().find(|it| it.learned.as_deref() == Some(listed)).cloned();
        let mut now = Vec::from_iter(
            listed.into_iter().filter_map(|it| known(it).or_else(|| Endpoint::learn(it, config))),
        );
        if from.learned.is_some() {
            let kept = before.iter().filter(|old| now.iter().all(|new| new.url != old.url));
            now.extend(Vec::from_iter(kept.cloned()));
        }
        now.truncate(LEARNED);
        let text = |all: &[Arc<Endpoint>]| {
            String::from_iter(
                all.iter().flat_map(|it| &it.learned).map(|listed| format!("{listed}\n")),
            )
        };
        if let Some(file) = config.memory.as_ref().filter(|_| text(&now) != text(&before)) {
            // It is a few lines, and seldom. If it fails, the next run only has to ask again.
            file.parent().map(std::fs::create_dir_all);
            std::fs::write(file, text(&now)).ok();
        }
        state.all.extend(now);
        state.turn = state.all.iter().position(|it| Arc::ptr_eq(it, &current)).unwrap_or(0);
    }
}
