//! One method for each REST route that the programs of this project use.

use std::fs::File;
use std::io::BufRead;

use glovebox_api::approvals::Approval;
use glovebox_api::code::{Kernel, RunQuery};
use glovebox_api::scopes::ScopeSuggestion;
use glovebox_api::security::ApiKey;
use glovebox_api::transfers::Uploaded;
use glovebox_api::{Download, Event, EventQuery, NewSession, Page, Session, SessionQuery};
use jiff::Timestamp;
use serde_json::{Value, json};
use ureq::AsSendBody;
use ureq::http::Method;

use crate::Client;
use crate::answer::Answer;
use crate::error::{Error, Result};
use crate::http::{Deadline, encode, into_reader};

/// The parameters of a query. One without a value is left out.
type Query<'a> = &'a [(&'a str, Option<String>)];

/// One event of a run whose output is streamed.
pub struct RunEvent {
    /// The event's name, such as `stdout` or `result`.
    pub name: String,
    /// The event's content.
    pub data: Value,
}

/// Sessions.
impl Client {
    /// Starts a session.
    pub fn create_session(&self, options: &NewSession) -> Result<Answer<Session>> {
        // A `Value` would not hold the halves of characters that a page's storage may have.
        let body = serde_json::to_string(options).map_err(Error::unexpected)?;
        self.call(Method::POST, "/v1/sessions", body).map(Into::into)
    }

    /// Lists one page of sessions, newest first.
    pub fn list_sessions(&self, query: &SessionQuery) -> Result<Answer<Page<Session>>> {
        let query = [
            ("limit", text(query.limit)),
            ("q", query.q.clone()),
            ("state", text(query.state)),
            ("end_reason", text(query.end_reason)),
            ("since", text(query.since)),
            ("until", text(query.until)),
            ("cursor", query.cursor.clone()),
        ];
        self.get(&with_query("/v1/sessions", &query)).map(Into::into)
    }

    /// Describes a session.
    pub fn session(&self, id: &str) -> Result<Answer<Session>> {
        self.get(&format!("/v1/sessions/{id}")).map(Into::into)
    }

    /// Lists one page of a session's events, oldest first.
    pub fn session_events(&self, id: &str, query: &EventQuery) -> Result<Answer<Page<Event>>> {
        let query = [("limit", text(query.limit)), ("cursor", query.cursor.clone())];
        self.get(&with_query(&format!("/v1/sessions/{id}/events"), &query)).map(Into::into)
    }

    /// Returns the narrowest scope that would have let a session's requests through. With
    /// `asks_for_writes`, its writes need approval.
    pub fn suggest_scope(
        &self,
        id: &str,
        asks_for_writes: bool,
    ) -> Result<Answer<ScopeSuggestion>> {
        let query = [("writes", asks_for_writes.then(|| "ask".into()))];
        self.get(&with_query(&format!("/v1/sessions/{id}/scope/suggestion"), &query))
            .map(Into::into)
    }

    /// Returns a session's present scopes.
    pub fn session_scopes(&self, id: &str) -> Result<Value> {
        self.get(&format!("/v1/sessions/{id}/scope"))
    }

    /// Adds a scope to those of a session, and returns them all.
    pub fn narrow_session(&self, id: &str, scope: &Value) -> Result<Value> {
        self.post(&format!("/v1/sessions/{id}/scope"), &json!({"scope": scope}))
    }

    /// Lists the requests that wait for approval.
    pub fn list_approvals(&self) -> Result<Answer<Page<Approval>>> {
        self.get("/v1/approvals").map(Into::into)
    }

    /// Approves a request that waits, or refuses it.
    pub fn answer_approval(&self, id: &str, approve: bool) -> Result<()> {
        self.post(&format!("/v1/approvals/{id}"), &json!({"approve": approve})).map(drop)
    }

    /// Pauses a session.
    pub fn pause_session(&self, id: &str) -> Result<Answer<Session>> {
        self.call(Method::POST, &format!("/v1/sessions/{id}/pause"), ()).map(Into::into)
    }

    /// Resumes a paused session.
    pub fn resume_session(&self, id: &str) -> Result<Answer<Session>> {
        self.call(Method::POST, &format!("/v1/sessions/{id}/resume"), ()).map(Into::into)
    }

    /// Saves a session's storage, tabs and files, and describes the checkpoint.
    pub fn create_checkpoint(&self, id: &str) -> Result<Value> {
        self.call(Method::POST, &format!("/v1/sessions/{id}/checkpoints"), ())
    }

    /// Gives a session a new browser that is as a checkpoint was.
    pub fn roll_back(&self, id: &str, checkpoint_id: &str) -> Result<Answer<Session>> {
        let body = json!({"checkpoint_id": checkpoint_id});
        self.post(&format!("/v1/sessions/{id}/rollback"), &body).map(Into::into)
    }

    /// Makes a link by which a person can watch a session for as long as that lasts, and returns its URL.
    pub fn create_view_link(&self, id: &str) -> Result<String> {
        let request = json!({"access": "view", "timeout_s": u32::MAX});
        let link = self.post(&format!("/v1/sessions/{id}/links"), &request)?;
        link["url"].as_str().map(Into::into).ok_or_else(|| Error::unexpected("a link has no URL"))
    }

    /// Ends a session, and waits until it is reclaimed.
    pub fn end_session(&self, id: &str) -> Result<()> {
        self.delete(&format!("/v1/sessions/{id}"))
    }
}

/// A session's page and files.
impl Client {
    /// Runs one action, or a list of them.
    pub fn act(&self, id: &str, actions: &Value) -> Result<Value> {
        self.post(&format!("/v1/sessions/{id}/actions"), actions)
    }

    /// Describes the page as text.
    pub fn snapshot(&self, id: &str, query: Query) -> Result<Value> {
        self.get(&with_query(&format!("/v1/sessions/{id}/snapshot"), query))
    }

    /// Takes a screenshot.
    pub fn screenshot(&self, id: &str, query: Query) -> Result<impl BufRead + use<>> {
        let path = with_query(&format!("/v1/sessions/{id}/screenshot"), query);
        self.download(&path, Deadline::WholeAnswer)
    }

    /// Prints the page as a PDF.
    pub fn pdf(&self, id: &str) -> Result<impl BufRead + use<>> {
        self.download(&format!("/v1/sessions/{id}/pdf"), Deadline::WholeAnswer)
    }

    /// Lists a session's files.
    pub fn list_files(&self, id: &str) -> Result<Value> {
        self.get(&format!("/v1/sessions/{id}/files"))
    }

    /// Reads one of a session's files.
    pub fn get_file(&self, id: &str, path: &str) -> Result<impl BufRead + use<>> {
        self.download(&file_route(id, path), Deadline::StartOfAnswer)
    }

    /// Stores a file in a session.
    pub fn put_file(&self, id: &str, path: &str, content: impl AsSendBody) -> Result<()> {
        self.send(Method::PUT, &file_route(id, path), content, Deadline::WholeAnswer).map(drop)
    }
}

/// What a CDP client on another machine needs of its session.
impl Client {
    /// Gives a session's browser a file, without storing it.
    pub fn upload(&self, id: &str, path: &str, file: File) -> Result<Answer<Uploaded>> {
        let modified = file.metadata().and_then(|metadata| metadata.modified()).ok();
        let modified = modified.and_then(|time| Timestamp::try_from(time).ok());
        let route = format!("/v1/sessions/{id}/uploads/{}", encode(path));
        let route = with_query(&route, &[("modified", text(modified))]);
        self.call(Method::PUT, &route, file).map(Into::into)
    }

    /// Describes the download that CDP calls `guid`, once it has ended.
    pub fn find_download(&self, id: &str, guid: &str) -> Result<Answer<Download>> {
        self.get(&format!("/v1/sessions/{id}/downloads/{}", encode(guid))).map(Into::into)
    }

    /// Deletes one of a session's files.
    pub fn delete_file(&self, id: &str, path: &str) -> Result<()> {
        self.delete(&file_route(id, path))
    }

    /// Reads a session's cookies and storage as a `storageState`.
    pub fn session_storage(&self, id: &str) -> Result<impl BufRead + use<>> {
        self.download(&format!("/v1/sessions/{id}/storage"), Deadline::WholeAnswer)
    }

    /// Describes the server's default browser, as Chrome's `/json/version` does.
    pub fn browser_version(&self) -> Result<Value> {
        self.get("/json/version")
    }

    /// Sends a request to one of Chrome's `/json` routes, for a session. `target` may have a query.
    pub fn discover(&self, id: &str, method: Method, target: &str) -> Result<impl BufRead + use<>> {
        let separator = if target.contains('?') { '&' } else { '?' };
        let path = format!("{target}{separator}session_id={id}");
        self.send(method, &path, (), Deadline::WholeAnswer).map(into_reader)
    }
}

/// Runs, kernels and tools.
impl Client {
    /// Starts a run, which may still be running when this returns.
    pub fn start_run(&self, request: &Value) -> Result<Value> {
        self.post("/v1/exec", request)
    }

    /// Describes a run, after waiting for its end for as long as `query` says.
    pub fn run(&self, id: &str, query: &RunQuery) -> Result<Value> {
        self.get(&with_query(&format!("/v1/exec/{id}"), &[("wait_s", text(query.wait_s))]))
    }

    /// Starts a run, and yields its events as they happen. The last one is `result`.
    pub fn stream_run(
        &self,
        mut request: Value,
    ) -> Result<impl Iterator<Item = Result<RunEvent>> + use<>> {
        request["stream"] = true.into();
        let body = request.to_string();
        let response = self.send(Method::POST, "/v1/exec", body, Deadline::StartOfAnswer)?;
        Ok(server_sent_events(into_reader(response)))
    }

    /// Starts a kernel.
    pub fn create_kernel(&self, request: &Value) -> Result<Answer<Kernel>> {
        self.post("/v1/kernels", request).map(Into::into)
    }

    /// Registers a tool.
    pub fn create_tool(&self, definition: &Value) -> Result<Value> {
        self.post("/v1/tools", definition)
    }

    /// Describes a tool.
    pub fn tool(&self, name: &str) -> Result<Value> {
        self.get(&format!("/v1/tools/{name}"))
    }
}

/// Profiles.
impl Client {
    /// Lists the latest version of each profile.
    pub fn list_profiles(&self) -> Result<Value> {
        self.get("/v1/profiles")
    }

    /// Lists the versions of one profile.
    pub fn list_profile_versions(&self, name: &str) -> Result<Value> {
        self.get(&format!("/v1/profiles/{name}/versions"))
    }

    /// Stores a `storageState` or a list of cookies as a profile's next version.
    pub fn import_profile(&self, name: &str, content: impl AsSendBody) -> Result<()> {
        let path = format!("/v1/profiles/{name}");
        self.send(Method::PUT, &path, content, Deadline::WholeAnswer).map(drop)
    }

    /// Reads a profile as a `storageState`. Without a `version`, that is the latest.
    pub fn export_profile(&self, name: &str, version: Option<u32>) -> Result<impl BufRead + use<>> {
        let path = with_query(&format!("/v1/profiles/{name}"), &[("version", text(version))]);
        self.download(&path, Deadline::WholeAnswer)
    }

    /// Deletes every version of a profile.
    pub fn delete_profile(&self, name: &str) -> Result<()> {
        self.delete(&format!("/v1/profiles/{name}"))
    }
}

/// Administration.
impl Client {
    /// Describes the server.
    pub fn status(&self) -> Result<Value> {
        self.get("/v1/status")
    }

    /// Makes an API key. Only this answer has the key itself.
    pub fn create_key(&self, request: &Value) -> Result<Value> {
        self.post("/v1/keys", request)
    }

    /// Lists API keys, oldest first.
    pub fn list_keys(&self) -> Result<Answer<Page<ApiKey>>> {
        self.get("/v1/keys").map(Into::into)
    }

    /// Revokes an API key, with its tokens and its connections.
    pub fn revoke_key(&self, id: &str) -> Result<()> {
        self.delete(&format!("/v1/keys/{id}"))
    }

    /// Stores a secret, and describes it without its value.
    pub fn put_secret(&self, name: &str, secret: &Value) -> Result<Value> {
        self.call(Method::PUT, &format!("/v1/secrets/{name}"), secret.to_string())
    }

    /// Lists secrets, without their values.
    pub fn list_secrets(&self) -> Result<Value> {
        self.get("/v1/secrets")
    }

    /// Deletes a secret.
    pub fn delete_secret(&self, name: &str) -> Result<()> {
        self.delete(&format!("/v1/secrets/{name}"))
    }

    /// Streams the audit log, one record to a line.
    pub fn export_audit(&self) -> Result<impl BufRead + use<>> {
        self.download("/v1/audit/export", Deadline::StartOfAnswer)
    }

    /// Repeats a recorded run or session, and reports what differs.
    pub fn replay(&self, id: &str, force: bool) -> Result<Value> {
        self.post("/v1/replays", &json!({"id": id, "force": force}))
    }
}

fn text(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}

fn with_query(path: &str, query: Query) -> String {
    let pairs = query.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    match url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish() {
        encoded if encoded.is_empty() => path.into(),
        encoded => format!("{path}?{encoded}"),
    }
}

fn file_route(id: &str, path: &str) -> String {
    format!("/v1/sessions/{id}/files/{}", encode(path))
}

fn server_sent_events(stream: impl BufRead) -> impl Iterator<Item = Result<RunEvent>> {
    let mut name = String::new();
    stream.lines().filter_map(move |line| {
        let line = match line {
            Ok(line) => line,
            Err(error) => return Some(Err(Error::unexpected(error))),
        };
        if let Some(next) = line.strip_prefix("event: ") {
            name = next.into();
        }
        let data = serde_json::from_str(line.strip_prefix("data: ")?).map_err(Error::unexpected);
        Some(data.map(|data| RunEvent { name: name.clone(), data }))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_has_only_the_parameters_that_are_set() {
        assert_eq!(with_query("/a", &[("x", None)]), "/a");
        assert_eq!(with_query("/a", &[("x", None), ("y", Some("b&c".into()))]), "/a?y=b%26c");
    }

    #[test]
    fn events_are_paired_with_their_names_and_comments_are_skipped() {
        let stream = "event: stdout\ndata: 1\n\n: keep-alive\n\nevent: result\ndata: 2\n\n";
        let events = server_sent_events(stream.as_bytes()).map(Result::unwrap);
        let events: Vec<_> = events.map(|event| format!("{} {}", event.name, event.data)).collect();
        assert_eq!(events, ["stdout 1", "result 2"]);
    }
}
