//! Implements the actions that fill in forms.

use glovebox_api::page::{Error, Field};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::page::check_range;
use crate::page::element::{Element, wait_to_retry};
use crate::page::input::Click;
use crate::page::state::Chooser;
use crate::page::tabs::AttachedTab;
use crate::page::{PagesGuard, Uploads, keys};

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
        let text = revealed.as_deref().unwrap_or(text);
        let typed = json!({"text": text, "slowly": slowly});
        let prepared =
            self.query_until_ready(&element, "prepareTyping", typed.clone(), deadline).await?;
        self.agent.has_acted = true;
        match prepared["isDone"] == true {
            true => Ok(()),
            false if revealed.is_some() => {
                self.query_until_ready(&element, "insertSecret", typed, deadline).await.map(drop)
            }
            false => self.write(tab, text, slowly).await,
        }
    }

    pub(super) async fn press_in(
        &mut self,
        tab: &AttachedTab,
        key: &str,
        name: Option<&str>,
        deadline: Instant,
    ) -> Result<(), Error> {
        let chord = keys::chord(key)?;
        if let Some(name) = name {
            let element = self.element(name).await?;
            self.await_ready(&element, deadline).await?;
            self.query_until_ready(&element, "focus", Value::Null, deadline).await?;
        }
        self.agent.has_acted = true;
        self.press(tab, &chord).await
    }

    pub(super) async fn choose(
        &mut self,
        name: &str,
        values: &[String],
        deadline: Instant,
    ) -> Result<(), Error> {
        let element = self.element(name).await?;
        self.await_ready(&element, deadline).await?;
        self.agent.has_acted = true;
        self.query_until_ready(&element, "selectOptions", json!(values), deadline).await.map(drop)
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
        self.click_on(tab, &element, deadline).await?;
        // A mixed box goes to one of the two states, which may be the other one.
        if facts["checked"] == "mixed"
            && self.query_until_ready(&element, "facts", Value::Null, deadline).await?["checked"]
                == !wanted
        {
            self.click_on(tab, &element, deadline).await?;
        }
        loop {
            // A box that has gone with the click has done its work.
            match self.call_reader(&element.document, "facts", json!([element.number])).await {
                Ok(facts) if facts["checked"] == !wanted => {
                    wait_to_retry(&element, "did not change when clicked", deadline).await?
                }
                _ => return Ok(()),
            }
        }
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
                    self.choose(name, &values.iter().map(word).collect::<Vec<_>>(), deadline)
                        .await?
                }
                Value::Null | Value::Object(_) => return Err(unfit("text")),
                _ if facts["isSelect"] == true => {
                    self.choose(name, &[word(value)], deadline).await?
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
        self.chooser(tab).ok_or_else(|| {
            Error::NotActionable(element.describe_problem("opened no file chooser when clicked"))
        })
    }

    async fn await_ready(&mut self, element: &Element, deadline: Instant) -> Result<(), Error> {
        while let Err(problem) = self.locate(element, true).await? {
            wait_to_retry(element, &problem, deadline).await?;
        }
        Ok(())
    }

    fn chooser(&self, tab: &AttachedTab) -> Option<Chooser> {
        self.pages.state.borrow().tab(&tab.id)?.chooser.clone()
    }

    fn close_chooser(&self, tab: &AttachedTab) {
        self.pages.state.send_modify(|state| {
            state.tab_mut(&tab.id).into_iter().for_each(|tab| tab.chooser = None)
        });
    }

    async fn click_on(
        &mut self,
        tab: &AttachedTab,
        element: &Element,
        deadline: Instant,
    ) -> Result<(), Error> {
        let point = self.move_to(tab, element, true, deadline).await?;
        self.agent.has_acted = true;
        self.click(tab, point, Click::SINGLE).await
    }
}

fn is_box(facts: &Value) -> bool {
    ["checkbox", "radio", "switch", "menuitemcheckbox", "menuitemradio"]
        .iter()
        .any(|role| facts["role"] == *role)
}
