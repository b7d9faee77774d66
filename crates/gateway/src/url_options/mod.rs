//! The session that a URL's query asks for.

mod browserless;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use glovebox_api::NewSession;

use crate::input::Params;
use crate::problem::Problem;

/// The session that a query asks for, with Glovebox's options or with Browserless's.
pub struct SessionFromUrl(pub NewSession);

impl<S: Sync> FromRequestParts<S> for SessionFromUrl {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let Params(pairs) = Params::from_request_parts(parts, state).await?;
        Ok(Self(NewSession::from_query(&browserless::translate(pairs)?)?))
    }
}
