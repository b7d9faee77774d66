//! Browserless's routes.

use axum::routing::{get, post};

use super::rendering;
use crate::auth::Key;
use crate::cdp::connect_to_create;
use crate::problem::Problem;
use crate::routes::{Routes, ServedBy};

pub fn routes() -> Routes {
    let mut routes = Routes::default();
    for prefix in ["", "/chromium", "/chrome"] {
        routes = routes
            .undocumented(
                ServedBy::NodeWithRoom,
                &format!("{prefix}/screenshot"),
                post(rendering::screenshot),
            )
            .undocumented(ServedBy::NodeWithRoom, &format!("{prefix}/pdf"), post(rendering::pdf))
            .undocumented(
                ServedBy::NodeWithRoom,
                &format!("{prefix}/content"),
                post(rendering::content),
            );
    }
    for prefix in ["/chromium", "/chrome"] {
        let refuse = async |_: Key| {
            Problem::unsupported(
                "Playwright's own protocol; leave out /playwright, and use connectOverCDP",
            )
        };
        routes = routes
            .undocumented(ServedBy::NodeWithRoom, prefix, get(connect_to_create))
            .undocumented(ServedBy::AnyNode, &format!("{prefix}/playwright"), get(refuse));
    }
    routes
}
