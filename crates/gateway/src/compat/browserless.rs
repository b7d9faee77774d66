//! Browserless's routes.

use axum::routing::{get, post};

use super::rendering;
use crate::cdp::connect_to_create;
use crate::playwright::connect_playwright;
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
        routes = routes
            .undocumented(ServedBy::NodeWithRoom, prefix, get(connect_to_create))
            .undocumented(
                ServedBy::NodeWithRoom,
                &format!("{prefix}/playwright"),
                get(connect_playwright),
            );
    }
    routes
}
