//! Keeps the values of sealed hosts' HttpOnly cookies, and gives the browser placeholders for them.
//!
//! A placeholder is random, and means something only to the proxy of the session that it was made for.

mod masking;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use glovebox_policy::network::{Destination, Pattern};
use http::request::Parts;
use http::{HeaderValue, Response, header};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use self::masking::{Scrubbers, Values, is_credential};
use crate::error::ProxyError;
use crate::responses::BoxedBody;
use crate::scrubbing;

const PREFIX: &str = "sealed-";

/// The most values that are kept. A browser has room for fewer cookies.
const MAX_VALUES: usize = 4096;

/// A browser ignores a cookie whose name and value are longer.
const MAX_COOKIE_BYTES: usize = 4096;

/// The most bytes of values in one request. Servers refuse so long a header.
const MAX_SENT_BYTES: usize = 64 << 10;

/// A response is scrubbed of the values that its request had, and of others up to this many bytes.
const MAX_UNSENT_BYTES: usize = 16 << 10;

/// The sealed cookies of one sandbox.
pub struct SealedCookies {
    hosts: Vec<Pattern>,
    state: Mutex<State>,
    scrubbers: Scrubbers,
}

/// What a value is tied to. Its placeholder is worthless in any other cookie.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CookieIdentity {
    /// The cookie's name.
    pub name: String,
    /// The cookie's domain. A leading dot includes the hosts below it.
    pub domain: String,
    /// Whether the cookie goes only over TLS.
    pub is_secure: bool,
}

/// One value, and its placeholder.
#[derive(Clone, Serialize, Deserialize)]
pub struct SealedCookie {
    /// The cookie that the value belongs to.
    pub identity: CookieIdentity,
    /// The value that the host has set.
    pub value: Vec<u8>,
    placeholder: String,
    /// The time of the value's last use, by the state's own clock.
    #[serde(skip)]
    used_at: u64,
}

#[derive(Default)]
struct State {
    by_placeholder: HashMap<String, SealedCookie>,
    clock: u64,
}

/// One request to a sealed host, and its reply.
pub(crate) struct Exchange<'a> {
    cookies: &'a SealedCookies,
    to: &'a Destination,
    is_tls: bool,
    /// The values in the request that are credentials.
    sent: Values,
    sent_bytes: usize,
}

impl SealedCookies {
    /// Seals the cookies of `hosts`. Returns `None` if there are no such hosts.
    pub fn new(hosts: Vec<Pattern>) -> Option<Arc<Self>> {
        let cookies = Self { hosts, state: Mutex::default(), scrubbers: Scrubbers::default() };
        (!cookies.hosts.is_empty()).then(|| Arc::new(cookies))
    }

    /// Returns every value, to store while the sandbox is paused on disk.
    pub fn export(&self) -> Vec<SealedCookie> {
        self.state.lock().by_placeholder.values().cloned().collect()
    }

    /// Takes back what [`export`](Self::export) returned.
    pub fn import(&self, cookies: Vec<SealedCookie>) {
        let entries = cookies.into_iter().map(|cookie| (cookie.placeholder.clone(), cookie));
        self.state.lock().by_placeholder.extend(entries);
    }

    /// Returns the placeholder of a stored HttpOnly cookie that is about to be given to the browser, or
    /// `None` if no sealed host gets that cookie.
    pub fn seal(&self, identity: CookieIdentity, value: &[u8]) -> Option<String> {
        let is_sealed = self.hosts.iter().any(|host| host.receives_cookies_of(&identity.domain));
        is_sealed.then(|| self.state.lock().insert(identity, value))
    }

    /// Returns what a cookie of the browser's stands for, if its value is its own placeholder.
    pub fn unseal(&self, name: &str, domain: &str, placeholder: &str) -> Option<SealedCookie> {
        let state = self.state.lock();
        let cookie = state.by_placeholder.get(placeholder)?;
        let own_domain = cookie.identity.domain.trim_start_matches('.');
        let is_own = cookie.identity.name == name
            && own_domain.eq_ignore_ascii_case(domain.trim_start_matches('.'));
        is_own.then(|| cookie.clone())
    }

    pub(crate) fn covers(&self, to: &Destination) -> bool {
        self.hosts.iter().any(|host| host.matches(to))
    }

    /// Puts the values into a request to a sealed host.
    pub(crate) fn begin<'a>(
        &'a self,
        head: &mut Parts,
        to: &'a Destination,
        is_tls: bool,
    ) -> Exchange<'a> {
        scrubbing::ask_for_plain_reply(head);
        let mut exchange = Exchange { cookies: self, to, is_tls, sent: Vec::new(), sent_bytes: 0 };
        if !scrubbing::is_echo(head)
            && let Some(header) = head.headers.get_mut(header::COOKIE)
        {
            let pairs = header.as_bytes().split(|byte| *byte == b';');
            let pairs: Vec<_> = pairs.map(|pair| exchange.swap_in(pair)).collect();
            if let Ok(swapped) = HeaderValue::from_bytes(&pairs.join(&b';')) {
                *header = swapped;
            }
        }
        exchange
    }
}

impl Exchange<'_> {
    /// Returns one pair of a `Cookie` header, with its value in place of a placeholder that belongs there.
    fn swap_in(&mut self, pair: &[u8]) -> Vec<u8> {
        let mut state = self.cookies.state.lock();
        let used_at = state.tick();
        let (name, value) = split_pair(pair);
        let belongs = |cookie: &&mut SealedCookie| {
            let CookieIdentity { name: own_name, domain, is_secure } = &cookie.identity;
            *own_name == String::from_utf8_lossy(name)
                && self.to.receives_cookies_of(domain)
                && (self.is_tls || !is_secure || self.to.is_loopback())
                && self.sent_bytes + cookie.value.len() <= MAX_SENT_BYTES
        };
        let known =
            str::from_utf8(value).ok().and_then(|value| state.by_placeholder.get_mut(value));
        let Some(cookie) = known.filter(belongs) else { return pair.into() };
        cookie.used_at = used_at;
        self.sent_bytes += cookie.value.len();
        self.sent.extend(cookie.credential());
        let pair = pair.trim_ascii_end();
        [&pair[..pair.len() - value.len()], &cookie.value].concat()
    }

    /// Takes the values out of the host's response.
    pub async fn reply(
        self,
        mut response: Response<BoxedBody>,
    ) -> Result<Response<BoxedBody>, ProxyError> {
        if let header::Entry::Occupied(mut headers) =
            response.headers_mut().entry(header::SET_COOKIE)
        {
            for header in headers.iter_mut() {
                if let Some(sealed) = self.cookies.state.lock().swap_out(header.as_bytes(), self.to)
                {
                    *header = HeaderValue::try_from(sealed).unwrap_or(HeaderValue::from_static(""));
                }
            }
        }
        let mut values = self.sent;
        values.extend(self.cookies.state.lock().latest_credentials(self.to));
        values.sort_by(|one, other| one.as_slice().cmp(other));
        values.dedup();
        Ok(match self.cookies.scrubbers.get(values).await? {
            Some(scrubber) => scrubbing::scrub(response, scrubber),
            None => response,
        })
    }
}

impl SealedCookie {
    /// Returns the value, if it must be masked.
    fn credential(&self) -> Option<Zeroizing<Vec<u8>>> {
        is_credential(&self.identity.name, &self.value).then(|| self.value.clone().into())
    }
}

impl State {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    /// Returns the placeholder of a value, which stays the same for as long as the value does.
    fn insert(&mut self, identity: CookieIdentity, value: &[u8]) -> String {
        let used_at = self.tick();
        let is_same =
            |known: &&mut SealedCookie| known.identity == identity && known.value == value;
        if let Some(known) = self.by_placeholder.values_mut().find(is_same) {
            known.used_at = used_at;
            return known.placeholder.clone();
        }
        if self.by_placeholder.len() >= MAX_VALUES {
            self.evict();
        }
        let mut random = [0; 16];
        getrandom::fill(&mut random).expect("the system has randomness");
        let placeholder = format!("{PREFIX}{}", hex::encode(random));
        let cookie = SealedCookie {
            identity,
            value: value.into(),
            placeholder: placeholder.clone(),
            used_at,
        };
        self.by_placeholder.insert(placeholder.clone(), cookie);
        placeholder
    }

    /// Drops the oldest value of the cookie that has most, so that one which changes with every response
    /// does not push out a login.
    fn evict(&mut self) {
        let mut counts = HashMap::<_, usize>::new();
        for cookie in self.by_placeholder.values() {
            *counts.entry(&cookie.identity).or_default() += 1;
        }
        let rank = |cookie: &&SealedCookie| (counts[&cookie.identity], u64::MAX - cookie.used_at);
        let oldest = self.by_placeholder.values().max_by_key(rank);
        if let Some(placeholder) = oldest.map(|cookie| cookie.placeholder.clone()) {
            self.by_placeholder.remove(&placeholder);
        }
    }

    /// Returns a `Set-Cookie` header with a placeholder in place of its value, if it is HttpOnly or
    /// has been.
    fn swap_out(&mut self, header: &[u8], from: &Destination) -> Option<Vec<u8>> {
        let mut parts = header.split(|byte| *byte == b';');
        let pair = parts.next()?;
        let (name, value) = split_pair(pair);
        let mut identity = CookieIdentity {
            name: String::from_utf8_lossy(name).into(),
            domain: from.host().to_string(),
            is_secure: false,
        };
        let mut is_http_only = false;
        for attribute in parts {
            let attribute = String::from_utf8_lossy(attribute).to_ascii_lowercase();
            let (key, argument) = attribute.split_once('=').unwrap_or((&attribute, ""));
            let domain = format!(".{}", argument.trim().trim_start_matches('.'));
            match key.trim() {
                "httponly" => is_http_only = true,
                "secure" => identity.is_secure = true,
                "domain" if from.receives_cookies_of(&domain) => identity.domain = domain,
                _ => {}
            }
        }
        let is_same = |known: &SealedCookie| {
            known.identity.name == identity.name
                && known.value == value
                && is_credential(&identity.name, value)
        };
        if value.is_empty() || !(is_http_only || self.by_placeholder.values().any(is_same)) {
            return None;
        }
        // A placeholder would make the browser take a cookie that it must ignore.
        if name.len() + value.len() > MAX_COOKIE_BYTES {
            return Some(Vec::new());
        }
        let before = &pair[..pair.trim_ascii_end().len() - value.len()];
        Some([before, self.insert(identity, value).as_bytes(), &header[pair.len()..]].concat())
    }

    /// Returns the present value of each credential that `to` gets, the latest used first.
    fn latest_credentials(&self, to: &Destination) -> Values {
        let is_for_host = |cookie: &&SealedCookie| to.receives_cookies_of(&cookie.identity.domain);
        let mut cookies: Vec<_> = self.by_placeholder.values().filter(is_for_host).collect();
        cookies.sort_by_key(|cookie| Reverse(cookie.used_at));
        let mut identities = HashSet::new();
        let mut bytes = 0;
        let latest = cookies.into_iter().filter(|cookie| identities.insert(&cookie.identity));
        let within_limit = latest.take_while(|cookie| {
            bytes += cookie.value.len();
            bytes <= MAX_UNSENT_BYTES
        });
        within_limit.filter_map(SealedCookie::credential).collect()
    }
}

/// Splits `name=value`. Without an equals sign, all of it is the value of a cookie that has no name.
fn split_pair(pair: &[u8]) -> (&[u8], &[u8]) {
    match pair.iter().position(|byte| *byte == b'=') {
        Some(at) => (pair[..at].trim_ascii(), pair[at + 1..].trim_ascii()),
        None => (&[], pair.trim_ascii()),
    }
}
