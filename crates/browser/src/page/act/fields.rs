//! Implements the actions that fill in forms.

use glovebox_api::page::{Error, Field};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::page::check_range;
use crate::page::element::{Element, wait_to_retry};
use crate::page::input::Click;
use crate::page::line::Line;
use crate::page::state::Chooser;
use crate::page::tabs::AttachedTab;
use crate::page::{PagesGuard, Uploads};

const MAX_FIELDS: usize = 100;
const MAX_FILES: usize = 100;
const MAX_SLOW_CHARACTERS: usize = 2000;

impl PagesGuard<'_> {
    pub(super) async fn type_into(
        &mut self,
        tab: &AttachedTab,
        name: &str,
        text: &str,
        slowly: bool,
        deadline: Instant,
    ) -> Result<(), Error> {
        if slowly {
            check_range(
                "the length of text that is typed slowly",
                text.chars().count(),
                0,
                MAX_SLOW_CHARACTERS,
            )?;
        }
        let element = self.element(name).await?;
        self.agent.has_acted = false;
        self.await_ready(&element, deadline).await?;
        let typed_secrets = &self.pages.typed_secrets;
        let revealed = &mut None;
        if typed_secrets.is_placeholder(text) {
            let facts = self.query_until_ready(&element, "facts", Value::Null, deadline).await?;
            *revealed = Some(
                typed_secrets.reveal(text, facts["origin"].as_str().unwrap_or_default()).await?,
            );
        }
        let text = &with_unix_line_breaks(revealed.as_deref().unwrap_or(text));
        let typed = json!({"text": text, "slowly": slowly});
        let prepared =
            self.query_until_ready(&element, "prepareTyping", typed.clone(), deadline).await?;
        self.agent.has_acted = true;
        if prepared["isEditor"] == true {
            self.tap(tab, "Control+a").await?;
        }
        match prepared["isDone"] == true {
            true => {}
            false if revealed.is_some() => {
                self.query_until_ready(&element, "insertSecret", typed, deadline).await?;
            }
            false if text.is_empty() => self.tap(tab, "Delete").await?,
            false if !slowly && prepared["isCodeEditor"] == true => {
                self.paste(tab, &element, text).await?
            }
            false => self.write(tab, text, slowly).await?,
        }
        self.note_refused_edit(tab, &element).await;
        Ok(())
    }

    /// A code editor indents what is typed and closes its brackets, but takes pasted text as it is.
    async fn paste(
        &mut self,
        tab: &AttachedTab,
        editor: &Element,
        text: &str,
    ) -> Result<(), Error> {
        let was_taken =
            self.query(editor, "paste", json!(text)).await?.is_ok_and(|taken| taken == true);
        if was_taken { Ok(()) } else { self.write(tab, text, false).await }
    }

    /// Types as a keyboard does, so that a page which only listens for keys gets the text too.
    pub(super) async fn type_at_focus(
        &mut self,
        tab: &AttachedTab,
        text: &str,
        deadline: Instant,
    ) -> Result<(), Error> {
        if self.pages.typed_secrets.is_placeholder(text) {
            // A secret goes only into a field whose origin has been checked.
            let page = self.capture(tab, false).await?;
            let is_focused = |line: &&Line| line.states.iter().any(|state| state == "focused");
            let field = page.lines.iter().rfind(is_focused).ok_or_else(|| {
                Error::NotActionable("no field has the focus; click one first, or give ref".into())
            })?;
            let name = format!("e{}", field.reference);
            return self.type_into(tab, &name, text, false, deadline).await;
        }
        let top = self.top(tab).await?;
        if self.call_reader(&top, "hasFocusedElement", json!([])).await? == false {
            self.agent.notes.push("No element had the focus, so no field got the text.".into());
        }
        let text = with_unix_line_breaks(text);
        if text.chars().count() > MAX_SLOW_CHARACTERS {
            return self.write(tab, &text, false).await;
        }
        for (index, part) in text.split('\t').enumerate() {
            if index > 0 {
                self.tap(tab, "Tab").await?;
            }
            self.write(tab, part, true).await?;
        }
        Ok(())
    }

    /// Gives the focus to an element, if one is named.
    pub(super) async fn focus(
        &mut self,
        name: Option<&str>,
        deadline: Instant,
    ) -> Result<(), Error> {
        if let Some(name) = name {
            let element = self.element(name).await?;
            self.await_ready(&element, deadline).await?;
            self.query_until_ready(&element, "focus", Value::Null, deadline).await?;
        }
        self.agent.has_acted = true;
        Ok(())
    }

    pub(super) async fn choose(
        &mut self,
        tab: &AttachedTab,
        name: &str,
        values: &[String],
        deadline: Instant,
    ) -> Result<(), Error> {
        let element = self.element(name).await?;
        self.await_ready(&element, deadline).await?;
        self.agent.has_acted = true;
        self.query_until_ready(&element, "selectOptions", json!(values), deadline).await?;
        self.note_refused_edit(tab, &element).await;
        Ok(())
    }

    pub(super) async fn check(
        &mut self,
        tab: &AttachedTab,
        name: &str,
        wanted: bool,
        deadline: Instant,
    ) -> Result<(), Error> {
        let element = self.element(name).await?;
        let facts = self.query_until_ready(&element, "facts", Value::Null, deadline).await?;
        if !is_box(&facts) {
            return Err(Error::Invalid(
                element.describe_problem("is not a checkbox, radio button or switch; use click"),
            ));
        }
        if facts["checked"] == wanted {
            return Ok(());
        }
        self.toggle(tab, &element, &facts, deadline).await?;
        // A mixed box goes to one of the two states, which may be the other one.
        if facts["checked"] == "mixed"
            && self.query_until_ready(&element, "facts", Value::Null, deadline).await?["checked"]
                == !wanted
        {
            self.toggle(tab, &element, &facts, deadline).await?;
        }
        loop {
            match self.query(&element, "facts", Value::Null).await {
                Ok(Ok(facts)) if facts["checked"] == !wanted => {
                    wait_to_retry(&element, "did not change when clicked", deadline).await?
                }
                Err(Error::StaleRef(_)) => {
                    let doubt = "went away when it was clicked, so its state is not known.";
                    self.agent.notes.push(element.describe_problem(doubt));
                    return Ok(());
                }
                outcome => return outcome.map(drop),
            }
        }
    }

    /// Clicks a box. If all of its label is a link, a person would use the keyboard, and so does this.
    async fn toggle(
        &mut self,
        tab: &AttachedTab,
        element: &Element,
        facts: &Value,
        deadline: Instant,
    ) -> Result<(), Error> {
        if facts["isBehindLink"] != true {
            return self.click_on(tab, element, deadline).await;
        }
        self.query_until_ready(element, "focus", Value::Null, deadline).await?;
        self.agent.has_acted = true;
        self.tap(tab, "Space").await
    }

    pub(super) async fn fill(
        &mut self,
        tab: &AttachedTab,
        fields: &[Field],
        deadline: Instant,
    ) -> Result<(), Error> {
        check_range("the number of fields", fields.len(), 1, MAX_FIELDS)?;
        for (index, Field { r#ref: name, value }) in fields.iter().enumerate() {
            self.agent.has_more = index + 1 < fields.len();
            let element = self.element(name).await?;
            let facts = self.query_until_ready(&element, "facts", Value::Null, deadline).await?;
            let word =
                |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
            let unfit = |kind| {
                Error::Invalid(element.describe_problem(&format!("takes {kind} as its value")))
            };
            match value {
                _ if is_box(&facts) => {
                    self.check(
                        tab,
                        name,
                        word(value).parse().map_err(|_| unfit("true or false"))?,
                        deadline,
                    )
                    .await?
                }
                Value::Array(values) => {
                    self.choose(tab, name, &values.iter().map(word).collect::<Vec<_>>(), deadline)
                        .await?
                }
                Value::Null | Value::Object(_) => return Err(unfit("text")),
                _ if facts["isSelect"] == true => {
                    self.choose(tab, name, &[word(value)], deadline).await?
                }
                _ => self.type_into(tab, name, &word(value), false, deadline).await?,
            }
        }
        Ok(())
    }

    pub(super) async fn upload(
        &mut self,
        tab: &AttachedTab,
        name: Option<&str>,
        paths: &[String],
        uploads: &dyn Uploads,
        deadline: Instant,
    ) -> Result<(), Error> {
        check_range("the number of paths", paths.len(), usize::from(name.is_some()), MAX_FILES)?;
        let mut files = Vec::new();
        for path in paths {
            files.push(uploads.stage(path).await?);
        }
        let Chooser { session, node, takes_many } = match name {
            Some(name) => self.open_chooser(tab, name, deadline).await?,
            None => self
                .chooser(tab)
                .ok_or(Error::NothingToAnswer("no file chooser is open; give a ref"))?,
        };
        if files.len() > 1 && !takes_many {
            return Err(Error::Invalid("this input takes one file".into()));
        }
        self.close_chooser(tab);
        self.agent.has_acted = true;
        self.call(&session, "DOM.setFileInputFiles", json!({"backendNodeId": node, "files": files}))
            .await
            .map(drop)
    }

    async fn open_chooser(
        &mut self,
        tab: &AttachedTab,
        name: &str,
        deadline: Instant,
    ) -> Result<Chooser, Error> {
        let element = self.element(name).await?;
        let facts = self.query_until_ready(&element, "facts", Value::Null, deadline).await?;
        if facts["isFileInput"] == true
            && facts["isDisabled"] == false
            && let Some(input) = self.node(&element.document, "field", element.number).await?
        {
            let session = element.document.session.clone();
            let node = input["backendNodeId"].clone();
            return Ok(Chooser { session, node, takes_many: facts["takesMany"] == true });
        }
        self.close_chooser(tab);
        self.click_on(tab, &element, deadline).await?;
        let wait_until =
            deadline.min(Instant::now() + super::ELEMENT_TIMEOUT * self.pages.slowness);
        self.until(tab, wait_until, |tab| tab.chooser.is_some()).await;
        self.chooser(tab)
            .ok_or_else(|| element.not_actionable("opened no file chooser when clicked"))
    }

    async fn await_ready(&mut self, element: &Element, deadline: Instant) -> Result<(), Error> {
        while let Err(problem) = self.locate_with(element, "aimKeyboard", Value::Null).await? {
            wait_to_retry(element, &problem, deadline).await?;
        }
        Ok(())
    }

    fn chooser(&self, tab: &AttachedTab) -> Option<Chooser> {
        self.pages.state.borrow().tab(&tab.id)?.chooser.clone()
    }

    fn close_chooser(&self, tab: &AttachedTab) {
        self.pages.update_tab(&tab.id, |tab| tab.chooser = None);
    }

    async fn click_on(
        &mut self,
        tab: &AttachedTab,
        element: &Element,
        deadline: Instant,
    ) -> Result<(), Error> {
        self.move_to(tab, element, true, deadline).await?;
        self.agent.has_acted = true;
        self.click(tab, Click::SINGLE).await
    }
}

fn with_unix_line_breaks(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

fn is_box(facts: &Value) -> bool {
    ["checkbox", "radio", "switch", "menuitemcheckbox", "menuitemradio"]
        .iter()
        .any(|role| facts["role"] == *role)
}
