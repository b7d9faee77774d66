//! Keeps the latest requests of the tabs that an agent has used. It does no I/O.
//!
//! Credentials are removed as each event arrives. Response bodies stay in the browser.

use std::collections::VecDeque;

use glovebox_api::page::{HttpHeader, NetworkRequest, quote};
use serde_json::Value;

use crate::address::{scrub_header, without_credentials};
use crate::bounded::{shorten, text};
use crate::cdp::Event;

/// The most requests that are kept, and the most bytes of their headers and bodies.
const MAX_REQUESTS: usize = 1000;
const MAX_BYTES: usize = 8 << 20;

const MAX_HEADERS: usize = 100;
const MAX_URL: usize = 2000;
const MAX_HEADER_VALUE: usize = 4000;

/// The longest request body that is kept here. A longer one is fetched from the browser.
pub const MAX_KEPT_BODY: usize = 64 << 10;

#[derive(Default)]
pub struct Traffic {
    requests: VecDeque<LoggedRequest>,
    bytes: usize,
    /// How many requests there have been.
    count: u64,
}

#[derive(Clone)]
pub struct LoggedRequest {
    pub summary: NetworkRequest,
    /// The CDP session that has seen the request, and the browser's id for it.
    pub session: String,
    pub id: String,
    /// When the request began, in seconds since 1970.
    pub wall_time: f64,
    /// When it began and ended, in seconds on the browser's own clock.
    began: f64,
    ended: Option<f64>,
    pub headers: Vec<HttpHeader>,
    pub has_body: bool,
    /// The body as it was sent, with any credentials in it.
    pub body: Option<String>,
    pub response: Option<LoggedResponse>,
}

#[derive(Clone)]
pub struct LoggedResponse {
    pub status_text: String,
    pub protocol: String,
    pub media_type: String,
    pub headers: Vec<HttpHeader>,
    /// A redirect shares its id with the next request, so its body cannot be asked for.
    pub is_redirect: bool,
}

impl Traffic {
    pub fn on_event(&mut self, Event { method, params, session }: &Event) {
        let id = text(&params["requestId"], 128);
        match method.as_str() {
            "Network.requestWillBeSent" => {
                if params["redirectResponse"].is_object() {
                    self.update(&id, |earlier| {
                        earlier.respond(&params["redirectResponse"], true);
                        earlier.ended = params["timestamp"].as_f64();
                    });
                }
                self.count += 1;
                let request = LoggedRequest::new(self.count, session, params);
                self.bytes += request.size();
                self.requests.push_back(request);
            }
            "Network.responseReceived" => {
                self.update(&id, |request| request.respond(&params["response"], false))
            }
            "Network.loadingFinished" | "Network.loadingFailed" => self.update(&id, |request| {
                request.ended = params["timestamp"].as_f64();
                request.summary.error = params.get("errorText").map(|error| text(error, 200));
            }),
            _ => return,
        }
        while self.requests.len() > MAX_REQUESTS || self.bytes > MAX_BYTES {
            let Some(oldest) = self.requests.pop_front() else { break };
            self.bytes -= oldest.size();
        }
    }

    /// Marks all requests so far as older than a tab's latest navigation.
    pub fn begin_navigation(&mut self) {
        self.requests.iter_mut().for_each(|request| request.summary.is_since_navigation = false);
    }

    /// Returns the index of the latest request.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Returns how many requests have been let go.
    pub fn dropped(&self) -> u64 {
        self.count - self.requests.len() as u64
    }

    /// Returns the requests that are kept, oldest first.
    pub fn requests(&self) -> impl DoubleEndedIterator<Item = &LoggedRequest> {
        self.requests.iter()
    }

    /// Returns the requests' summaries, and how many older requests were let go.
    pub fn summaries(&self) -> (Vec<NetworkRequest>, u64) {
        (self.requests().map(|request| request.summary.clone()).collect(), self.dropped())
    }

    fn update(&mut self, id: &str, change: impl FnOnce(&mut LoggedRequest)) {
        if let Some(request) = self.requests.iter_mut().rfind(|request| request.id == id) {
            self.bytes -= request.size();
            change(request);
            self.bytes += request.size();
        }
    }
}

impl LoggedRequest {
    fn new(index: u64, session: &str, params: &Value) -> Self {
        let request = &params["request"];
        let body = request["postData"].as_str().filter(|body| body.len() <= MAX_KEPT_BODY);
        Self {
            summary: NetworkRequest {
                index,
                method: text(&request["method"], 20),
                url: without_credentials(&text(&request["url"], MAX_URL)),
                r#type: text(&params["type"], 20),
                status: None,
                error: None,
                is_since_navigation: true,
            },
            session: session.into(),
            id: text(&params["requestId"], 128),
            wall_time: params["wallTime"].as_f64().unwrap_or_default(),
            began: params["timestamp"].as_f64().unwrap_or_default(),
            ended: None,
            headers: headers(&request["headers"]),
            has_body: request["hasPostData"] == true,
            body: body.map(Into::into),
            response: None,
        }
    }

    /// Returns whether a script of the page has made the request.
    pub fn is_scripted(&self) -> bool {
        ["Fetch", "XHR"].contains(&self.summary.r#type.as_str())
    }

    pub fn is_unanswered(&self) -> bool {
        self.response.is_none() && self.ended.is_none()
    }

    pub fn duration_ms(&self) -> Option<f64> {
        self.ended.map(|ended| ((ended - self.began) * 1000.0).max(0.0))
    }

    /// Returns the request's method and URL, quoted.
    pub fn label(&self) -> String {
        quote(&format!("{} {}", self.summary.method, shorten(&self.summary.url, 200)))
    }

    fn respond(&mut self, response: &Value, is_redirect: bool) {
        self.summary.status = response["status"].as_u64().and_then(|code| code.try_into().ok());
        self.response = Some(LoggedResponse {
            status_text: text(&response["statusText"], 100),
            protocol: text(&response["protocol"], 20),
            media_type: text(&response["mimeType"], 200),
            headers: headers(&response["headers"]),
            is_redirect,
        });
    }

    fn size(&self) -> usize {
        let response_headers = self.response.iter().flat_map(|response| &response.headers);
        let headers = self.headers.iter().chain(response_headers);
        let header_bytes: usize = headers.map(|one| one.name.len() + one.value.len()).sum();
        header_bytes + self.body.as_ref().map_or(0, String::len)
    }
}

/// CDP joins the values of a repeated header with line breaks.
fn headers(headers: &Value) -> Vec<HttpHeader> {
    let lines = headers.as_object().into_iter().flatten().flat_map(|(name, values)| {
        values.as_str().unwrap_or_default().split('\n').map(move |value| HttpHeader {
            name: shorten(name, 200),
            value: shorten(&scrub_header(name, value), MAX_HEADER_VALUE),
        })
    });
    lines.take(MAX_HEADERS).collect()
}
