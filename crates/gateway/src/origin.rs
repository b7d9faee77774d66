//! Where clients reach this server, for the URLs that it hands out.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use glovebox_api::Origin;

use crate::App;
use crate::problem::Problem;

/// The origin of the current request.
pub struct RequestOrigin(pub Origin);

impl FromRequestParts<App> for RequestOrigin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let from_request = || Origin::of_request(&parts.headers, app.settings.tls.is_some());
        let origin = app.settings.public_url.clone().or_else(from_request);
        origin.map(Self).ok_or_else(|| Problem::invalid("the request needs a valid Host header"))
    }
}
