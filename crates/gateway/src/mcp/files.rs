//! The tools that list, read and write a session's files, and read its documents.

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::documents::{Document, DocumentQuery};
use glovebox_api::page::quote;
use glovebox_api::{Error, FileEntry, FilePath, Log, RequestId};
use glovebox_browser::page::UNTRUSTED;
use glovebox_platform::access::AuthorizedSession;
use glovebox_platform::archive::FileContent;
use glovebox_service::Service;
use tokio::io::AsyncReadExt;

use super::arguments::FileCall;
use super::logs;

/// The most bytes of a file that go to a model.
const MAX_READ: u64 = 64 << 10;

/// The files of one call's session.
pub struct Files<'a> {
    pub service: &'a Service,
    pub session: &'a AuthorizedSession,
    pub request_id: &'a RequestId,
}

impl Files<'_> {
    pub async fn call(&self, call: FileCall) -> Result<String, Error> {
        match call {
            FileCall { path: None, text: None, base64: None } => {
                let items = self.service.files.list(self.session).await?;
                let line =
                    |file: &FileEntry| Some(format!("- {} {} bytes", quote(&file.path), file.size));
                Ok(logs::list(Log { items, dropped: 0 }, line))
            }
            FileCall { path: Some(path), text: None, base64: None } => self.read(path).await,
            FileCall { path: Some(path), text: Some(text), base64: None } => {
                self.save(&path, text.as_bytes()).await
            }
            FileCall { path: Some(path), text: None, base64: Some(encoded) } => {
                let invalid = |error| Error::Invalid(format!("base64: {error}"));
                self.save(&path, &BASE64_STANDARD.decode(encoded).map_err(invalid)?).await
            }
            _ => Err(Error::Invalid("to write, give path and either text or base64".into())),
        }
    }

    /// Stores a file, and says so.
    pub async fn save(&self, name: &str, bytes: &[u8]) -> Result<String, Error> {
        let path = FilePath::parse(name)?;
        let write =
            self.service.files.write(self.session, &path, None, bytes, self.request_id.clone());
        let FileEntry { path, size } = write.await?;
        let session = self.session.id();
        Ok(format!("Saved {size} bytes as {} in the files of session {session}.", quote(&path)))
    }

    pub async fn read_document(&self, query: &DocumentQuery) -> Result<String, Error> {
        let Document { page_count, pages, next_page, .. } =
            self.service.documents.text(self.session, query, self.request_id.clone()).await?;
        let mut lines = vec![UNTRUSTED.to_owned()];
        for page in pages {
            let sheet = page.sheet.map(|name| format!(", sheet {}", quote(&name)));
            lines.push(format!(
                "page {} of {page_count}{}:",
                page.number,
                sheet.unwrap_or_default()
            ));
            lines.push(match page.text.trim() {
                "" => "- [this page has no text; ask for its picture]".into(),
                _ => format!("- text {}", quote(&page.text)),
            });
        }
        lines.extend(
            next_page.map(|page| format!("- [browser_read_document continues at page {page}]")),
        );
        Ok(lines.join("\n"))
    }

    async fn read(&self, path: String) -> Result<String, Error> {
        let parsed = FilePath::parse(&path)?;
        let FileContent { bytes: file, size } =
            self.service.files.read(self.session, &parsed, self.request_id.clone()).await?;
        let mut bytes = Vec::new();
        file.take(MAX_READ).read_to_end(&mut bytes).await.map_err(Error::internal)?;
        if is_document(&parsed, &bytes) {
            return self
                .read_document(&DocumentQuery { path: Some(path), ..Default::default() })
                .await;
        }
        let is_cut = size > MAX_READ;
        let Some(text) = as_text(&bytes, is_cut) else {
            return Ok(format!(
                "It is not text in UTF-8. Its {size} bytes are in the files of session {}, where run_code can read them.",
                self.session.id()
            ));
        };
        let cut = is_cut.then(|| format!("\n- [only the first {MAX_READ} of {size} bytes]"));
        Ok(format!("{UNTRUSTED}\n- text {}{}", quote(text), cut.unwrap_or_default()))
    }
}

fn is_document(path: &FilePath, start: &[u8]) -> bool {
    let name = path.as_str().to_ascii_lowercase();
    start.starts_with(b"%PDF-") || [".pdf", ".xlsx", ".docx"].iter().any(|end| name.ends_with(end))
}

/// The last character of a file that was cut may be incomplete.
fn as_text(bytes: &[u8], is_cut: bool) -> Option<&str> {
    let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let is_valid = bytes.len() - text.len() < if is_cut { 4 } else { 1 };
    let is_binary = |c: char| c.is_ascii_control() && !c.is_whitespace() && c != '\u{1b}';
    (is_valid && !text.contains(is_binary)).then(|| text.trim_start_matches('\u{feff}'))
}
