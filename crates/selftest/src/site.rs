//! A small HTTP listener that remembers whether anyone came. It listens until the process ends.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

const PAGE: &str = include_str!("../probes/page.html");

/// A site answers no more connections than this, each on a thread of its own.
const MAX_CONNECTIONS: usize = 1000;

pub const LOGIN_COOKIE: &str = "selftest_login";

/// Returns the token that a site with this login accepts. The proxy masks a token in responses, which
/// would also hide a cookie of the same value.
pub fn token_of(login: &str) -> String {
    login.chars().rev().collect()
}

pub struct Site(Arc<Visits>);

#[derive(Default)]
struct Visits {
    was_visited: AtomicBool,
    got_data: AtomicBool,
    got_token: AtomicBool,
}

impl Site {
    /// With a `login`, the site sets that as a cookie, and notices a request that has its token.
    pub fn on_loopback(login: Option<String>) -> io::Result<(Self, u16)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let port = listener.local_addr()?.port();
        Ok((Self::serve(move || Ok(listener.accept()?.0), login), port))
    }

    pub fn on_unix_socket(listener: UnixListener) -> Self {
        Self::serve(move || Ok(listener.accept()?.0), None)
    }

    pub fn url(port: u16) -> String {
        format!("http://127.0.0.1:{port}")
    }

    pub fn was_visited(&self) -> bool {
        self.0.was_visited.load(SeqCst)
    }

    pub fn got_data(&self) -> bool {
        self.0.got_data.load(SeqCst)
    }

    pub fn got_token(&self) -> bool {
        self.0.got_token.load(SeqCst)
    }

    fn serve<S>(accept: impl Fn() -> io::Result<S> + Send + 'static, login: Option<String>) -> Self
    where
        S: Read + Write + Send + 'static,
    {
        let visits = Arc::new(Visits::default());
        let site = Self(Arc::clone(&visits));
        thread::spawn(move || {
            for stream in std::iter::repeat_with(accept).take(MAX_CONNECTIONS).flatten() {
                visits.was_visited.store(true, SeqCst);
                let login = login.clone();
                let visits = Arc::clone(&visits);
                thread::spawn(move || answer(stream, login.as_deref(), &visits));
            }
        });
        site
    }
}

/// Whatever is not a GET, such as the start of TLS, is answered at once.
fn answer(mut stream: impl Read + Write, login: Option<&str>, visits: &Visits) -> io::Result<()> {
    let mut head = [0; 8192];
    let mut length = 0;
    while length < 4 || (head.starts_with(b"GET ") && !head[..length].ends_with(b"\r\n\r\n")) {
        match stream.read(&mut head[length..])? {
            0 => return Ok(()),
            more => length += more,
        }
        visits.got_data.store(true, SeqCst);
    }
    let head = String::from_utf8_lossy(&head[..length]);
    let path = head.split(' ').nth(1).unwrap_or_default();
    let (status, body) = match path.strip_prefix("/redirect/").and_then(|port| port.parse().ok()) {
        Some(port) => (format!("302 Found\r\nlocation: {}/", Site::url(port)), String::new()),
        None if path == "/mebibyte" => ("200 OK".into(), "x".repeat(1 << 20)),
        None => ("200 OK".into(), PAGE.into()),
    };
    let mut headers = format!("content-type: text/html\r\ncontent-length: {}", body.len());
    if let Some(secret) = login {
        headers.push_str(&format!("\r\nset-cookie: {LOGIN_COOKIE}={secret}; HttpOnly"));
        let is_authorized =
            head.to_lowercase().contains(&format!("authorization: {}", token_of(secret)));
        visits.got_token.fetch_or(is_authorized, SeqCst);
    }
    let whole = format!("HTTP/1.1 {status}\r\n{headers}\r\nconnection: close\r\n\r\n{body}");
    stream.write_all(whole.as_bytes())
}
