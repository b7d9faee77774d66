//! Refuses a query or a body on a route that takes none, so that no option is ignored.
//!
//! The OpenAPI document says which routes those are, so a new route is covered without a thought.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::HttpBody;
use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use utoipa::openapi::path::{Operation, Parameter, ParameterIn};
use utoipa::openapi::{OpenApi, RefOr};

use crate::input::{self, NoParams, Params};
use crate::markers::Identified;
use crate::problem::Problem;

/// What each documented route takes, by its path and then its method.
#[derive(Clone)]
pub struct RouteInputs(Arc<HashMap<String, HashMap<Method, Inputs>>>);

#[derive(Clone, Copy)]
struct Inputs {
    has_query: bool,
    has_body: bool,
}

impl RouteInputs {
    pub fn new(document: &OpenApi) -> Self {
        let routes = document.paths.paths.iter().map(|(path, item)| {
            let operations = [
                (Method::GET, &item.get),
                (Method::HEAD, &item.get),
                (Method::POST, &item.post),
                (Method::PUT, &item.put),
                (Method::DELETE, &item.delete),
            ];
            let inputs = operations
                .into_iter()
                .filter_map(|(method, operation)| Some((method, Inputs::of(operation.as_ref()?))));
            (path.clone(), inputs.collect())
        });
        Self(Arc::new(routes.collect()))
    }

    fn of(&self, request: &Request) -> Option<Inputs> {
        let route = request.extensions().get::<MatchedPath>()?;
        self.0.get(route.as_str())?.get(request.method()).copied()
    }
}

impl Inputs {
    fn of(operation: &Operation) -> Self {
        let mut parameters = operation.parameters.iter().flatten();
        Self { has_query: parameters.any(is_in_query), has_body: operation.request_body.is_some() }
    }
}

fn is_in_query(parameter: &RefOr<Parameter>) -> bool {
    matches!(parameter, RefOr::T(parameter) if parameter.parameter_in == ParameterIn::Query)
}

pub async fn refuse_unknown_input(
    State(routes): State<RouteInputs>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    // Someone without a credential is told that first, and no body of theirs is waited for.
    let inputs = routes.of(&request).filter(|_| request.extensions().get::<Identified>().is_some());
    let Some(inputs) = inputs else { return Ok(next.run(request).await) };

    let (mut parts, mut body) = request.into_parts();
    if !inputs.has_query {
        Params::<NoParams>::from_request_parts(&mut parts, &()).await?;
    }
    if !inputs.has_body && !body.is_end_stream() {
        let sent = input::read(Request::new(body)).await?;
        input::parse::<NoParams>(&sent)?;
        body = sent.into();
    }
    Ok(next.run(Request::from_parts(parts, body)).await)
}
