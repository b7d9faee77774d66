//! Runs the server's own reader of documents. A page has written them, so they are parsed in a sandbox.

use std::time::Duration;

use glovebox_api::{Error, FilePath, RequestId};
use glovebox_platform::access::AuthorizedSession;
use glovebox_platform::clock;
use glovebox_policy::Isolation;
use glovebox_policy::review::Language;
use glovebox_policy::tiers::Level;
use serde_json::Value;

use super::Runs;
use crate::environment::EnvironmentRequest;
use crate::scopes::RunScopes;
use crate::spec::{PageUse, RunSpec, ToolCall};

/// The reader is a tool's handler, and the audit log knows it by this name.
const TOOL: &str = "read_document";
const READER: &str = include_str!("../../documents/read_document.py");

/// The reader imports these modules from its working folder.
const MODULES: [(&str, &str); 5] = [
    ("drawing.py", include_str!("../../documents/drawing.py")),
    ("pages.py", include_str!("../../documents/pages.py")),
    ("pdf_pages.py", include_str!("../../documents/pdf_pages.py")),
    ("word_pages.py", include_str!("../../documents/word_pages.py")),
    ("workbook_pages.py", include_str!("../../documents/workbook_pages.py")),
];

/// The name of the document in the reader's working folder.
const INPUT: &str = "document";

const TIMEOUT_S: u32 = 60;

impl Runs {
    /// Passes `arguments` to the reader of documents, in a new sandbox that has only `bytes` and no
    /// network, and returns its result.
    pub async fn read_document(
        &self,
        session: &AuthorizedSession,
        bytes: Vec<u8>,
        arguments: Value,
        request_id: RequestId,
    ) -> Result<Value, Error> {
        let caller = session.key_for_own_code();
        let wanted = EnvironmentRequest {
            level: Some(Level::Medium),
            min_isolation: Some(Isolation::Jail),
            is_from_operator: true,
            ..EnvironmentRequest::default()
        };
        let environment = self.services.pool.resolve(&caller.rules(), Language::Python, &wanted)?;
        let mut files = vec![(FilePath::parse(INPUT)?, bytes)];
        for (name, source) in MODULES {
            files.push((FilePath::parse(name)?, source.into()));
        }
        let spec = RunSpec {
            timeout: clock::seconds(TIMEOUT_S),
            code: READER.into(),
            stdin: arguments.to_string(),
            files,
            tool: Some(ToolCall { name: TOOL.into(), keeps_payloads: false }),
            min_isolation: wanted.min_isolation,
            network: None,
            scopes: RunScopes::default(),
            review: Vec::new(),
            kernel: None,
            session: None,
            secrets: Vec::new(),
            granted_tools: Vec::new(),
            page_use: PageUse::Unused,
            original: None,
            wait: Duration::ZERO,
            caller,
            environment,
            request_id,
        };
        let mut run = self.spawn(spec).await?.finish().await;
        // The copy of the document would otherwise stay for as long as a run's files do.
        self.services
            .registry
            .get(session.tenant(), &run.id)?
            .folder
            .remove(&FilePath::parse(INPUT)?)?;
        let result = run.results.pop().and_then(|mut last| last.remove("application/json"));
        result.filter(|_| run.outcome.success).ok_or_else(|| {
            let cause = run.outcome.detail.unwrap_or("its text is too long".into());
            Error::UnreadableDocument(glovebox_api::page::quote(&cause))
        })
    }
}
