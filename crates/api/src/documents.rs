//! Defines the requests and responses for reading PDF, Excel and Word files.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// Which document to read, and from which page. With neither `path` nor `ref`, it is the one that
/// the current tab shows.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DocumentQuery {
    /// One of the session's files, such as a download.
    pub path: Option<String>,
    /// The ref of a `document` line in a snapshot.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// The page to start at, counted from 1.
    #[param(minimum = 1)]
    pub page: Option<u32>,
    /// The approximate maximum number of tokens of text. The default is 10,000, and a page is never
    /// cut.
    #[param(minimum = 100, maximum = 1_000_000)]
    pub max_tokens: Option<u32>,
}

/// Some pages of a document. Their names and text are untrusted.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Document {
    /// The file's format.
    pub format: DocumentFormat,
    /// The number of pages in the whole document.
    pub page_count: u32,
    /// The pages that fit the budget.
    pub pages: Vec<DocumentPage>,
    /// The `page` that continues the document, if there is more.
    #[schema(required)]
    pub next_page: Option<u32>,
}

/// The format of a document.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum DocumentFormat {
    Pdf,
    Xlsx,
    Docx,
}

/// One page of a document.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DocumentPage {
    /// The page's number, counted from 1.
    pub number: u32,
    /// For a workbook, the name of the sheet that the page is a part of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    /// The page's text. A scanned page has none.
    pub text: String,
}
