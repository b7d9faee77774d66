//! Fetches the PDF or Office file that a tab shows. Its bytes are passed on, and never parsed here.

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::page::{CallError, Error};
use serde_json::{Value, json};

use super::document::Document;
use super::element::Element;
use super::{Pages, PagesGuard, READ_TIMEOUT};

impl Pages {
    /// Returns the file behind a `document` line, or behind the current tab's only one.
    pub async fn shown_document(
        &self,
        name: Option<&str>,
        max_bytes: usize,
    ) -> Result<Vec<u8>, Error> {
        let mut guard = self.lock().await?;
        let element = match name {
            Some(name) => guard.element(name).await?,
            None => guard.only_document().await?,
        };
        let fetch = async {
            let source = guard.query(&element, "documentUrl", Value::Null).await?;
            let url = source.unwrap_or_default()["url"].take();
            if !url.is_string() {
                return Err(Error::Invalid(element.describe_problem("is not a document")));
            }
            let bytes = guard.fetch_file(&element.document, &url, max_bytes).await?;
            let limit = format!("is over the limit of {} MiB", max_bytes >> 20);
            bytes.ok_or_else(|| Error::Invalid(element.describe_problem(&limit)))
        };
        self.in_tab(&element.document.tab, 2 * READ_TIMEOUT, fetch).await
    }
}

impl PagesGuard<'_> {
    async fn only_document(&mut self) -> Result<Element, Error> {
        let tab = self.tab().await?;
        let page = self.capture(&tab, false).await?;
        let documents: Vec<_> = page.lines.iter().filter(|line| line.role == "document").collect();
        match documents[..] {
            [only] => self.element(&format!("e{}", only.reference)).await,
            _ => Err(Error::Invalid(format!(
                "this tab shows {} documents; give the ref of one, or the path of a download",
                documents.len()
            ))),
        }
    }

    /// Returns `None` if the file is over `max_bytes`. Only the page can fetch a `blob:` URL, and
    /// only the browser can fetch from another origin.
    async fn fetch_file(
        &self,
        document: &Document,
        url: &Value,
        max_bytes: usize,
    ) -> Result<Option<Vec<u8>>, Error> {
        match self.call_reader(document, "download", json!([url, max_bytes])).await {
            Ok(Value::String(encoded)) => return decode(&encoded).map(Some),
            Ok(_) => return Ok(None),
            Err(error) if error.is_refusal() => {}
            Err(error) => return Err(error),
        }
        let Document { session, frame, .. } = document;
        let options = json!({"disableCache": false, "includeCredentials": true});
        let params = json!({"frameId": frame, "url": url, "options": options});
        let resource =
            &self.call(session, "Network.loadNetworkResource", params).await?["resource"];
        if resource["success"] != true {
            let status = resource["httpStatusCode"].as_u64();
            let cause = status.map_or("no response".into(), |code| format!("HTTP {code}"));
            return Err(Error::Invalid(format!("the document could not be fetched: {cause}")));
        }
        let stream = json!({"handle": resource["stream"]});
        let bytes = self.read_stream(session, &stream, max_bytes).await;
        self.pages.cdp.notify(session, "IO.close", stream).await;
        bytes
    }

    async fn read_stream(
        &self,
        session: &str,
        stream: &Value,
        max_bytes: usize,
    ) -> Result<Option<Vec<u8>>, Error> {
        let mut bytes = Vec::new();
        while bytes.len() <= max_bytes {
            let chunk = self.call(session, "IO.read", stream.clone()).await?;
            let data = chunk["data"].as_str().unwrap_or_default();
            bytes.extend(if chunk["base64Encoded"] == true { decode(data)? } else { data.into() });
            if chunk["eof"] == true && bytes.len() <= max_bytes {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }
}

fn decode(encoded: &str) -> Result<Vec<u8>, Error> {
    BASE64_STANDARD.decode(encoded).map_err(|_| CallError::Refused("it sent no file".into()).into())
}
