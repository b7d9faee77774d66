//! Does for MCP calls what only the user's own machine can: it prints a link for watching, and copies
//! files between the session and the folder of `--files`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Context;
use glovebox_api::page::quote;
use glovebox_client::Client;
use glovebox_gateway::SESSION_META;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::shared_folder::SharedFolder;

/// The most names of local files that go to a model.
const MAX_LISTED: usize = 100;

pub struct Companion {
    client: Client,
    folder: Option<SharedFolder>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    session_id: Option<String>,
    /// The size of each of the session's files that needs no copying, by path.
    known_files: HashMap<String, u64>,
    /// The ids of the calls that list files and have not been answered.
    listings: HashSet<String>,
}

impl Companion {
    pub fn new(client: Client, folder: Option<SharedFolder>) -> Self {
        Self { client, folder, state: Mutex::default() }
    }

    /// Runs `work`, whose requests and file operations block, on another thread.
    pub async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> anyhow::Result<T> {
        let companion = Arc::clone(self);
        Ok(tokio::task::spawn_blocking(move || work(&companion)).await?)
    }

    /// Begins with a session that existed before, and whose earlier files are not to be copied.
    pub fn attach(&self, id: &str) {
        self.note_session(id);
        self.state.lock().known_files = self.list_files(id).unwrap_or_default();
    }

    /// Gives the session the local files that a call names. Returns the message to send, or else the
    /// answer that refuses it.
    pub fn before_call(&self, message: Vec<u8>) -> Result<Vec<u8>, String> {
        let Some(folder) = &self.folder else { return Ok(message) };
        let Ok(mut call @ Value::Object(_)) = serde_json::from_slice(&message) else {
            return Ok(message);
        };
        let id = call["id"].clone();
        let tool = call["params"]["name"].as_str().unwrap_or_default().to_owned();
        let arguments = &call["params"]["arguments"];
        let is_write = !arguments["text"].is_null() || !arguments["base64"].is_null();
        let paths: Vec<_> = match tool.as_str() {
            "browser_files" if arguments["path"].is_null() => {
                self.state.lock().listings.insert(id.to_string());
                return Ok(message);
            }
            "browser_files" | "browser_read_document" if !is_write => {
                call.pointer_mut("/params/arguments/path").into_iter().collect()
            }
            "browser_file_upload" => {
                let paths =
                    call.pointer_mut("/params/arguments/paths").and_then(Value::as_array_mut);
                paths.into_iter().flatten().collect()
            }
            _ => return Ok(message),
        };
        for path in paths {
            if let Err(error) = self.send_file(folder, path) {
                let content =
                    [json!({"type": "text", "text": format!("invalid_request: {error:#}")})];
                let result = json!({"content": content, "isError": true});
                return Err(json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string());
            }
        }
        Ok(call.to_string().into())
    }

    /// Copies the files that a call has made, and returns its answer with their local paths added.
    pub fn after_call(&self, line: &str) -> String {
        let Ok(mut answer) = serde_json::from_str::<Value>(line) else { return line.into() };
        let Some(id) = answer["result"]["_meta"][SESSION_META].as_str() else { return line.into() };
        self.note_session(id);
        let mut notes = self.fetch_new_files();
        if let Some(folder) = &self.folder
            && self.state.lock().listings.remove(&answer["id"].to_string())
        {
            notes.push(describe_folder(folder));
        }
        match answer["result"]["content"].as_array_mut() {
            Some(content) if !notes.is_empty() => {
                content.push(json!({"type": "text", "text": notes.join("\n")}));
                answer.to_string()
            }
            _ => line.into(),
        }
    }

    /// Copies the session's new files to the folder, and returns a note on each.
    pub fn fetch_new_files(&self) -> Vec<String> {
        let mut state = self.state.lock();
        let Some((folder, id)) = self.folder.as_ref().zip(state.session_id.clone()) else {
            return Vec::new();
        };
        let files = match self.list_files(&id) {
            Ok(files) => files,
            Err(error) => return vec![format!("New files could not be copied: {error:#}")],
        };
        let mut notes = Vec::new();
        for (path, size) in files {
            if state.known_files.insert(path.clone(), size) == Some(size) {
                continue;
            }
            let copy = || folder.receive(&path, self.client.get_file(&id, &path)?);
            notes.push(match copy() {
                Ok(local) => format!("Copied to the user's {}.", quote(&local.to_string_lossy())),
                Err(error) => {
                    format!("{} could not be copied to the user: {error:#}", quote(&path))
                }
            });
        }
        notes
    }

    fn note_session(&self, id: &str) {
        let mut state = self.state.lock();
        if state.session_id.as_deref() == Some(id) {
            return;
        }
        state.session_id = Some(id.into());
        state.known_files.clear();
        match self.client.create_view_link(id) {
            Ok(url) => eprintln!("Watch the browser at {url}"),
            Err(error) => eprintln!("There is no link for watching the browser: {error}"),
        }
    }

    /// If `path` names a local file, stores that in the session and replaces `path` with its name there.
    fn send_file(&self, folder: &SharedFolder, path: &mut Value) -> anyhow::Result<()> {
        let Some(local) = folder.find(path.as_str().unwrap_or_default())? else { return Ok(()) };
        let mut state = self.state.lock();
        let id = state.session_id.as_ref().context("open a page first")?;
        let size = local.file.metadata()?.len();
        self.client.put_file(id, &local.name, local.file)?;
        *path = local.name.as_str().into();
        state.known_files.insert(local.name, size);
        Ok(())
    }

    fn list_files(&self, id: &str) -> anyhow::Result<HashMap<String, u64>> {
        let listing = self.client.list_files(id)?;
        let entry = |file: &Value| Some((file["path"].as_str()?.into(), file["size"].as_u64()?));
        Ok(listing["items"].as_array().into_iter().flatten().filter_map(entry).collect())
    }
}

fn describe_folder(folder: &SharedFolder) -> String {
    let names = match folder.list() {
        Ok(names) => names,
        Err(error) => return format!("The user's folder could not be listed: {error}"),
    };
    let mut lines = vec!["The user's folder has these, which can be read or uploaded:".to_owned()];
    lines.extend(names.iter().take(MAX_LISTED).map(|name| format!("- {}", quote(name))));
    if names.len() > MAX_LISTED {
        lines.push(format!("- [{} more]", names.len() - MAX_LISTED));
    }
    lines.join("\n")
}
