//! Collects routes. Each one declares which node of a fleet serves it.

use axum::middleware::from_fn_with_state;
use axum::routing::MethodRouter;
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter, UtoipaMethodRouterExt};

use crate::App;
pub use crate::fleet::{ServedBy, Target};

/// Routes, and the OpenAPI description of those that have one.
#[derive(Default)]
pub struct Routes(pub OpenApiRouter<App>);

impl Routes {
    /// Adds a route that is in the OpenAPI file.
    pub fn documented(self, served_by: ServedBy, route: UtoipaMethodRouter<App>) -> Self {
        Self(self.0.routes(route.map(|handlers| dispatched(served_by, handlers))))
    }

    /// Adds a route that is not in the OpenAPI file.
    pub fn undocumented(
        self,
        served_by: ServedBy,
        path: &str,
        handlers: MethodRouter<App>,
    ) -> Self {
        Self(self.0.route(path, dispatched(served_by, handlers)))
    }

    pub fn merge(self, other: Self) -> Self {
        Self(self.0.merge(other.0))
    }
}

fn dispatched(served_by: ServedBy, handlers: MethodRouter<App>) -> MethodRouter<App> {
    match served_by {
        ServedBy::AnyNode => handlers,
        _ => handlers.route_layer(from_fn_with_state(served_by, crate::fleet::dispatch)),
    }
}
