//! Implements the actions that load a page, or wait for one.

use std::time::Duration;

use glovebox_api::page::{Error, LoadFailure, quote};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};

use crate::bounded::{shorten, text};
use crate::page::capture::describe_load_error;
use crate::page::state::Loading;
use crate::page::tabs::AttachedTab;
use crate::page::{Pages, PagesGuard, view};

/// The pause between two readings of a page that is waited on.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A page that does not answer within this is taken to be stuck in a script.
const PING_TIMEOUT: Duration = Duration::from_secs(1);

/// Chromium reports these errors although the server has answered.
const ANSWERED: [&str; 2] =
    ["net::ERR_INVALID_AUTH_CREDENTIALS", "net::ERR_HTTP_RESPONSE_CODE_FAILURE"];

impl PagesGuard<'_> {
    pub(super) async fn navigate(
        &mut self,
        tab: &AttachedTab,
        url: &str,
        deadline: Instant,
    ) -> Result<(), Error> {
        let url = complete_url(url.trim());
        self.make_current(&tab.id);
        let Ok(answer) =
            timeout_at(deadline, self.call(&tab.session, "Page.navigate", json!({"url": url})))
                .await
        else {
            self.pages.cdp.notify(&tab.session, "Page.stopLoading", json!({})).await;
            return Err(Error::Timeout(format!(
                "{} sent no page in time",
                quote(&shorten(&url, 200))
            )));
        };
        match answer {
            Err(error) if error.is_refusal() => {
                Err(Error::Invalid(format!("url {} is not valid", quote(&shorten(&url, 200)))))
            }
            // The snapshot that follows says that a login is asked for, or gives the status.
            Ok(answer) if ANSWERED.iter().any(|code| answer["errorText"] == *code) => Ok(()),
            // A download aborts its navigation. The proxy's denial counts as one too, but has another error.
            Ok(answer)
                if answer["isDownload"] == true && answer["errorText"] == "net::ERR_ABORTED" =>
            {
                Ok(())
            }
            Ok(answer) if answer["errorText"].is_string() => {
                let code = text(&answer["errorText"], 200);
                let failure = LoadFailure::from_code(&code);
                Err(Error::Navigation { failure, detail: describe_load_error(&code) })
            }
            outcome => outcome.map(drop),
        }
    }

    pub(super) async fn traverse(&self, tab: &AttachedTab, steps: i64) -> Result<(), Error> {
        let history = self.call(&tab.session, "Page.getNavigationHistory", json!({})).await?;
        let index = history["currentIndex"]
            .as_i64()
            .and_then(|at| usize::try_from(at.checked_add(steps)?).ok());
        let Some(entry) = index.and_then(|index| history["entries"].get(index)) else {
            return Err(Error::Invalid("the tab's history has no page in that direction".into()));
        };
        self.expect_document(tab);
        self.call(&tab.session, "Page.navigateToHistoryEntry", json!({"entryId": entry["id"]}))
            .await
            .map(drop)
    }

    pub(super) async fn reload(&self, tab: &AttachedTab) -> Result<(), Error> {
        self.expect_document(tab);
        self.call(&tab.session, "Page.reload", json!({})).await.map(drop)
    }

    /// Frees a tab that has crashed, is stuck in a script or waits for approval, so that it can load a
    /// page again.
    pub(super) async fn recover(&self, tab: &AttachedTab) -> Result<(), Error> {
        let blocking_error = self.pages.state.borrow().blocking_error(&tab.id);
        match blocking_error {
            Some(Error::Crashed) => self.pages.update_tab(&tab.id, |tab| tab.has_crashed = false),
            Some(Error::AwaitingApproval(_)) => {
                self.call(&tab.session, "Page.stopLoading", json!({})).await?;
                self.pages.update_tab(&tab.id, |tab| tab.page_request.is_unanswered = false);
            }
            Some(_) => {}
            None => {
                let ping = self.call(&tab.session, "Runtime.getIsolateId", json!({}));
                if let Err(Error::Unresponsive(_)) = self.pages.within(PING_TIMEOUT, ping).await {
                    self.pages
                        .cdp
                        .notify(&tab.session, "Runtime.terminateExecution", json!({}))
                        .await;
                }
            }
        }
        Ok(())
    }

    pub(super) async fn wait(
        &mut self,
        tab: &AttachedTab,
        time_ms: Option<u32>,
        shown: Option<&str>,
        gone: Option<&str>,
        url: Option<&str>,
        deadline: Instant,
    ) -> Result<(), Error> {
        if time_ms.is_none() && shown.or(gone).or(url).is_none() {
            return Err(Error::Invalid("wait needs time_ms, text, text_gone or url".into()));
        }
        let needle =
            |name, text: Option<&str>| text.map(|text| view::needle(name, text)).transpose();
        let needles = [needle("text", shown)?, needle("text_gone", gone)?];
        sleep(Duration::from_millis(time_ms.unwrap_or(0).into()).min(deadline - Instant::now()))
            .await;
        while shown.or(gone).or(url).is_some() {
            let page = self.capture(tab, false).await?;
            let has = |needle: &String| view::find(&page.lines, needle).contains(&true);
            let unmet = [
                shown.filter(|_| !needles[0].iter().all(has)).map(|text| (text, "did not appear")),
                gone.filter(|_| needles[1].iter().any(has)).map(|text| (text, "did not go")),
                url.filter(|part| !page.url.contains(part))
                    .map(|text| (text, "did not come into the address")),
            ];
            match unmet.into_iter().flatten().next() {
                None => break,
                Some((text, problem)) if Instant::now() >= deadline => {
                    return Err(Error::Timeout(format!("{} {problem} in time", quote(text))));
                }
                Some(_) => sleep(POLL_INTERVAL).await,
            }
        }
        Ok(())
    }

    /// These commands answer before the browser reports that loading has begun.
    fn expect_document(&self, tab: &AttachedTab) {
        self.pages.update_tab(&tab.id, |tab| tab.loading = Loading::Document);
    }
}

impl Pages {
    /// Waits until a tab's next page is held for approval, or until it is not.
    pub(super) async fn until_held(&self, tab: &str, is_held: bool) {
        let mut changes = self.state.subscribe();
        let _ = changes.wait_for(|state| state.held_page(tab).is_some() == is_held).await;
    }
}

/// Adds the scheme that an address bar would.
pub fn complete_url(url: &str) -> String {
    let (scheme, rest) = url.split_once(':').unwrap_or(("", url));
    let is_port =
        rest.split(['/', '?', '#']).next().is_some_and(|port| port.parse::<u16>().is_ok());
    if !scheme.is_empty() && scheme.chars().all(|c| c.is_ascii_alphabetic() || c == '-') && !is_port
    {
        return url.into();
    }
    let host = url.split(['/', ':']).next().unwrap_or_default();
    let is_local = host.rsplit('.').next() == Some("localhost")
        || host.starts_with('[')
        || host.parse::<std::net::Ipv4Addr>().is_ok();
    format!("{}://{url}", if is_local { "http" } else { "https" })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_bare_address_gets_its_usual_scheme() {
        let urls =
            ["a.test/x:y", "localhost:3000/", "127.0.0.1:80", "about:blank", "http://a.test"];
        let completed = [
            "https://a.test/x:y",
            "http://localhost:3000/",
            "http://127.0.0.1:80",
            "about:blank",
            "http://a.test",
        ];
        assert_eq!(urls.map(super::complete_url), completed);
        assert_eq!(super::complete_url("a.localhost"), "http://a.localhost");
        assert_eq!(super::complete_url("notlocalhost"), "https://notlocalhost");
    }
}
