//! The URLs that the server hands out, each with its token.

use glovebox_api::{Link, Origin, Session, StateName};
use glovebox_platform::access::AuthorizedSession;

use crate::App;

impl App {
    pub fn cdp_url(&self, origin: &Origin, session: &AuthorizedSession) -> String {
        let token = self.service.tokens.for_session(session);
        origin.websocket(&format!("/v1/sessions/{}/cdp?token={token}", session.id()))
    }

    /// Adds to a session the URLs that the caller may have, and the people who are in it.
    pub fn with_urls(
        &self,
        origin: &Origin,
        proof: &AuthorizedSession,
        session: Session,
    ) -> Session {
        let viewing = &self.service.viewing;
        let has_cdp = session.state != StateName::Ended && may_use_cdp(proof, &session);
        let viewer_token = viewing.main_link_token(proof).or(session.remote.viewer_token.clone());
        let recording_url =
            |token| format!("{origin}/v1/sessions/{}/recording?token={token}", proof.id());
        Session {
            cdp_url: has_cdp.then(|| self.cdp_url(origin, proof)),
            viewer_url: viewer_token.map(|token| viewer_url(origin, proof, &token)),
            recording_url: viewing.recording_token(proof, &session).map(recording_url),
            presence: viewing.presence(proof).or(session.presence),
            ..session
        }
    }

    /// Adds its URL to a link.
    pub fn with_url(&self, origin: &Origin, session: &AuthorizedSession, link: Link) -> Link {
        Link {
            url: viewer_url(origin, session, &self.service.tokens.for_link(session, &link.id)),
            ..link
        }
    }
}

/// The token is in the fragment, which no browser sends to a server or names as a referrer.
fn viewer_url(origin: &Origin, session: &AuthorizedSession, token: &str) -> String {
    format!("{origin}/view#session={}&token={token}", session.id())
}

/// Returns whether both the caller's key and the session's scopes permit raw CDP.
pub fn may_use_cdp(proof: &AuthorizedSession, session: &Session) -> bool {
    session.spec.scopes.permit_cdp() && proof.key().check_cdp().is_ok()
}
