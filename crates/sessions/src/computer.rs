//! Carries out the actions of computer-use models, and shows them the screen.

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::computer::{ComputerRequest, ComputerResult};
use glovebox_api::page::Bounds;
use glovebox_api::{Acted, Error, RequestId, Steps};
use glovebox_browser::computer::{Translation, translate};
use glovebox_browser::page::{Screen, largest_scale};
use glovebox_platform::access::AuthorizedSession;
use glovebox_platform::audit::Record;

use crate::browsing::Browsing;

/// The most that a zoom enlarges.
const MAX_ZOOM: f64 = 4.0;

impl Browsing {
    /// Does what a computer-use model has asked for, as ordinary actions, and takes a screenshot.
    pub async fn use_computer(
        &self,
        session: &AuthorizedSession,
        request: ComputerRequest,
        request_id: RequestId,
    ) -> Result<ComputerResult, Error> {
        let browser = self.registry.running(session).await?;
        let pages = browser.pages().await?;
        let Translation { steps, zoom } = translate(request, &browser.call(pages.screen()).await?)?;
        let acted = if steps.is_empty() {
            Acted { page: browser.call(pages.whereabouts()).await?, ..Acted::default() }
        } else {
            self.act(session, Steps::List(steps), request_id.clone()).await?
        };

        let Screen { size, scale, pointer, has_dialog } = browser.call(pages.screen()).await?;
        let mut screenshot = None;
        if !has_dialog {
            let part = zoom.unwrap_or(Bounds { x: 0.0, y: 0.0, width: size.x, height: size.y });
            let enlarged = |part: Bounds| largest_scale(part.width, part.height).min(MAX_ZOOM);
            let picture =
                browser.call(pages.picture_of(part, zoom.map_or(scale, enlarged))).await?;
            session.audit().record(&request_id, Record::ScreenshotTaken).write_or_refuse().await?;
            screenshot = Some(BASE64_STANDARD.encode(picture));
        }
        let pixels = |css: f64| (css * scale).round() as u32;
        Ok(ComputerResult {
            acted,
            screenshot,
            width: pixels(size.x),
            height: pixels(size.y),
            cursor: [pixels(pointer.x), pixels(pointer.y)],
        })
    }
}
