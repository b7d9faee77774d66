//! Reads the documents of a session: it gets the bytes from the session, and has a run parse them.

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::documents::{Document, DocumentQuery};
use glovebox_api::page::{quote, remove_invisible};
use glovebox_api::{Error, FilePath, RequestId, check_range};
use glovebox_platform::access::AuthorizedSession;
use glovebox_platform::archive::FileContent;
use glovebox_runs::Runs;
use glovebox_sessions::{Browsing, SessionFiles};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

const MAX_BYTES: usize = 48 << 20;
const DEFAULT_TOKENS: u32 = 10_000;

/// Prose has about four bytes to a token, and tables of numbers have fewer.
const BYTES_PER_TOKEN: u32 = 3;

/// Reads PDF, Excel and Word files.
#[derive(Clone)]
pub struct Documents {
    pub(crate) browsing: Browsing,
    pub(crate) files: SessionFiles,
    pub(crate) runs: Runs,
}

impl Documents {
    /// Returns the text of some pages.
    pub async fn text(
        &self,
        session: &AuthorizedSession,
        query: &DocumentQuery,
        request_id: RequestId,
    ) -> Result<Document, Error> {
        let tokens =
            check_range("max_tokens", query.max_tokens.unwrap_or(DEFAULT_TOKENS), 100..=1_000_000)?;
        let budget = Some(tokens * BYTES_PER_TOKEN);
        let result = self.read(session, query, budget, request_id).await?;
        let mut document: Document = serde_json::from_value(result).map_err(|_| malformed())?;
        for page in &mut document.pages {
            remove_invisible(&mut page.text);
            if let Some(sheet) = &mut page.sheet {
                remove_invisible(sheet);
            }
        }
        Ok(document)
    }

    /// Returns a PNG picture of one page.
    pub async fn picture(
        &self,
        session: &AuthorizedSession,
        query: &DocumentQuery,
        request_id: RequestId,
    ) -> Result<Vec<u8>, Error> {
        if query.max_tokens.is_some() {
            return Err(Error::Invalid("max_tokens is only for text; leave it out".into()));
        }
        let result = self.read(session, query, None, request_id).await?;
        let picture = result["picture"].as_str().and_then(|png| BASE64_STANDARD.decode(png).ok());
        picture.ok_or_else(malformed)
    }

    async fn read(
        &self,
        session: &AuthorizedSession,
        query: &DocumentQuery,
        max_characters: Option<u32>,
        request_id: RequestId,
    ) -> Result<Value, Error> {
        let page = check_range("page", query.page.unwrap_or(1), 1..=u32::MAX)?;
        let bytes = match (&query.path, query.reference.as_deref()) {
            (Some(_), Some(_)) => return Err(Error::Invalid("give either path or ref".into())),
            (Some(path), None) => self.stored(session, path, request_id.clone()).await?,
            (None, name) => {
                self.browsing.shown_document(session, name, MAX_BYTES, request_id.clone()).await?
            }
        };
        let arguments = json!({"page": page, "max_characters": max_characters});
        let result =
            Box::pin(self.runs.read_document(session, bytes, arguments, request_id)).await?;
        match result["problem"].as_str() {
            Some(problem) => Err(Error::UnreadableDocument(quote(&format!("{problem:.300}")))),
            None => Ok(result),
        }
    }

    async fn stored(
        &self,
        session: &AuthorizedSession,
        path: &str,
        request_id: RequestId,
    ) -> Result<Vec<u8>, Error> {
        let path = FilePath::parse(path)?;
        let FileContent { mut bytes, size } = self.files.read(session, &path, request_id).await?;
        if size > MAX_BYTES as u64 {
            let limit = MAX_BYTES >> 20;
            return Err(Error::UnreadableDocument(format!("it is over the limit of {limit} MiB")));
        }
        let mut content = Vec::new();
        bytes.read_to_end(&mut content).await.map_err(Error::internal)?;
        Ok(content)
    }
}

fn malformed() -> Error {
    Error::UnreadableDocument("its reader gave no answer".into())
}
