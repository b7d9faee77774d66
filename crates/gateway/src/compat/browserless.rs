//! Browserless's routes.

use axum::Router;
use axum::routing::{get, post};

use super::rendering;
use crate::App;
use crate::auth::Key;
use crate::cdp::connect_to_create;
use crate::problem::Problem;

pub fn routes() -> Router<App> {
    let mut router = Router::new();
    for prefix in ["", "/chromium", "/chrome"] {
        router = router
            .route(&format!("{prefix}/screenshot"), post(rendering::screenshot))
            .route(&format!("{prefix}/pdf"), post(rendering::pdf))
            .route(&format!("{prefix}/content"), post(rendering::content));
    }
    for prefix in ["/chromium", "/chrome"] {
        let refuse = async |_: Key| {
            Problem::unsupported(
                "Playwright's own protocol; leave out /playwright, and use connectOverCDP",
            )
        };
        router = router
            .route(prefix, get(connect_to_create))
            .route(&format!("{prefix}/playwright"), get(refuse));
    }
    router
}
