//! The REST routes of sessions.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use glovebox_service::model::{self, Event, EventQuery, NewSession, Page, Session, SessionQuery};
use glovebox_service::{AuthorizedSession, RequestId};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::auth::{ForSession, Key};
use crate::input::{Body, Params};
use crate::origin::Reached;
use crate::problem::Problem;
use crate::viewing::viewer_url;
use crate::{App, Origin};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(create_session, list_sessions))
        .routes(routes!(show_session, end_session))
        .routes(routes!(list_events))
}

/// Create a session
///
/// When every place is taken, the request waits briefly and is then answered 429.
#[utoipa::path(post, path = "/v1/sessions", tag = "sessions",
    request_body = Option<NewSession>, responses((status = 201, description = "It runs", body = Session)))]
async fn create_session(
    State(app): State<App>,
    Key(who): Key,
    Reached(origin): Reached,
    Extension(request_id): Extension<RequestId>,
    Body(request): Body<NewSession>,
) -> Result<(StatusCode, Json<Session>), Problem> {
    let session = app.service.create(&who, request, request_id).await?;
    Ok((StatusCode::CREATED, Json(app.with_urls(&origin, &who.session(&session.id)?, session))))
}

/// List sessions
#[utoipa::path(get, path = "/v1/sessions", tag = "sessions", params(SessionQuery),
    responses((status = 200, description = "Newest first", body = Page<Session>)))]
async fn list_sessions(
    State(app): State<App>,
    Key(who): Key,
    Reached(origin): Reached,
    Params(query): Params<SessionQuery>,
) -> Result<Json<Page<Session>>, Problem> {
    let Page { items, next_cursor } = app.service.sessions(&who, query).await?;
    let with_urls = |session: Session| {
        who.session(&session.id).map(|proof| app.with_urls(&origin, &proof, session))
    };
    Ok(Json(Page {
        items: items.into_iter().map(with_urls).collect::<Result<_, _>>()?,
        next_cursor,
    }))
}

/// Show a session
#[utoipa::path(get, path = "/v1/sessions/{id}", tag = "sessions", params(("id" = String, Path)),
    responses((status = 200, description = "Running or ended", body = Session)))]
async fn show_session(
    State(app): State<App>,
    ForSession(session): ForSession,
    Reached(origin): Reached,
) -> Result<Json<Session>, Problem> {
    Ok(Json(app.with_urls(&origin, &session, app.service.session(&session).await?)))
}

/// End a session
///
/// It is safe to repeat.
#[utoipa::path(delete, path = "/v1/sessions/{id}", tag = "sessions", params(("id" = String, Path)),
    responses((status = 204, description = "Everything of it is reclaimed")))]
async fn end_session(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
) -> Result<StatusCode, Problem> {
    app.service.end(&session, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List a session's events
#[utoipa::path(get, path = "/v1/sessions/{id}/events", tag = "sessions",
    params(("id" = String, Path), EventQuery),
    responses((status = 200, description = "Oldest first", body = Page<Event>)))]
async fn list_events(
    State(app): State<App>,
    ForSession(session): ForSession,
    Params(query): Params<EventQuery>,
) -> Result<Json<Page<Event>>, Problem> {
    Ok(Json(app.service.events(&session, query).await?))
}

impl App {
    pub fn cdp_url(&self, origin: &Origin, session: &AuthorizedSession) -> String {
        let (id, token) = (session.id(), self.service.token(session));
        origin.websocket(&format!("/v1/sessions/{id}/cdp?token={token}"))
    }

    pub fn with_urls(
        &self,
        origin: &Origin,
        proof: &AuthorizedSession,
        session: Session,
    ) -> Session {
        let cdp_url = (session.state != model::State::Ended && proof.may_use_cdp())
            .then(|| self.cdp_url(origin, proof));
        let viewer_url = self
            .service
            .main_link(proof)
            .map(|link| self.service.link_token(proof, &link))
            .or(session.afar.viewer_token.clone())
            .map(|token| viewer_url(origin, proof, &token));
        let recording =
            |token| format!("{origin}/v1/sessions/{}/recording?token={token}", proof.id());
        let recording_url = self.service.recording_token(proof, &session).map(recording);
        Session {
            cdp_url,
            viewer_url,
            recording_url,
            presence: self.service.presence(proof).or(session.presence),
            ..session
        }
    }
}
