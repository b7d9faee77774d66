//! Shows, narrows, stores and suggests the scopes of sessions.

use std::convert::Infallible;
use std::sync::Arc;

use glovebox_api::scopes::{
    NewScope, ScopeSuggestion, SessionScopes, SuggestionQuery, invalid_scope,
};
use glovebox_api::{Error, EventKind, RequestId, SessionSpec};
use glovebox_egress::{LiveScope, Observer};
use glovebox_platform::access::AuthorizedSession;
use glovebox_platform::audit::Record;
use glovebox_platform::secrets::SecretStore;
use glovebox_policy::scope::{self, Layer, Scope, Scopes, UsedRoute};
use serde_json::json;

use crate::context::SessionContext;
use crate::events::MAX_ROUTES;
use crate::records::SessionRecords;
use crate::registry::Registry;

/// A session's token can narrow it only up to this many scopes, so that there is room for a key's.
const MAX_SCOPES_FOR_TOKEN: usize = 16;

/// Shows, narrows and suggests the scopes of sessions.
#[derive(Clone)]
pub struct Scoping {
    /// The sessions that have not ended.
    pub registry: Registry,
    /// The sessions' stored scopes and routes.
    pub records: SessionRecords,
    /// The store of secrets, which knows whether browsers trust the proxy.
    pub secrets: SecretStore,
}

impl Scoping {
    /// Returns a session's present scopes, or the last that it had.
    pub async fn get(&self, session: &AuthorizedSession) -> Result<SessionScopes, Error> {
        let scopes = match self.registry.get(session) {
            Some(handle) => Scopes::clone(&handle.context.scope.current()),
            None => self.records.get(session).await?.spec.scopes,
        };
        Ok(SessionScopes { scopes })
    }

    /// Adds a scope to those of a session, for the rest of its life.
    pub async fn narrow(
        &self,
        session: &AuthorizedSession,
        request: NewScope,
        request_id: RequestId,
    ) -> Result<SessionScopes, Error> {
        let context = self.registry.open(session).await?.context;
        let scope = request.scope.resolve(&context.tenant.rules())?;
        self.check_can_add(session, &context.scope.current(), &scope)?;
        // The scope holds at once, even while the log or the database is failing.
        context.scope.narrow(scope.clone()).map_err(invalid_scope)?;
        self.records.replace_spec(&context.id, context.current_spec());
        context.events.record(&EventKind::ScopeNarrowed { request_id: request_id.to_string() });
        let record = session.audit().record(&request_id, Record::ScopeNarrowed);
        record.with_payload(json!({"scope": scope})).write().await?;
        self.records.flush().await;
        self.get(session).await
    }

    fn check_can_add(
        &self,
        session: &AuthorizedSession,
        present: &Scopes,
        scope: &Scope,
    ) -> Result<(), Error> {
        if present.layers().len() >= MAX_SCOPES_FOR_TOKEN {
            session.check_has_key("add so many scopes")?;
        }
        let sealed = present.sealed();
        if let Some(host) = scope.sealed.iter().find(|host| !sealed.contains(host)) {
            return Err(Error::Invalid(format!(
                "scope.sealed: the browser may have the cookies of {host} already; seal it when you create the session"
            )));
        }
        check_enforceable(&Scopes::from_iter([Layer::new(scope.clone())]), &self.secrets)
    }

    /// Writes the narrowest rules that would have let a session's requests through.
    pub async fn suggest(
        &self,
        session: &AuthorizedSession,
        query: SuggestionQuery,
    ) -> Result<ScopeSuggestion, Error> {
        let routes = self.records.used_routes(session).await?;
        let unread = routes.iter().filter(|route| route.method.is_none());
        let mut unread_hosts: Vec<_> = unread.map(|route| route.host.clone()).collect();
        unread_hosts.sort();
        Ok(ScopeSuggestion {
            scope: scope::suggest(&routes, query.writes.unwrap_or(scope::Action::Allow)),
            unread_hosts,
            is_complete: routes.len() < MAX_ROUTES,
        })
    }

    /// Returns the scopes that code has while it shares a session's files.
    pub async fn for_code(&self, session: &AuthorizedSession) -> Result<Arc<LiveScope>, Error> {
        if let Some(handle) = self.registry.get(session) {
            return Ok(Arc::clone(&handle.context.scope));
        }
        Ok(LiveScope::of_ended_session(self.records.get(session).await?.spec.scopes))
    }

    /// Adds a kind of request that a session's code has sent to the session's own.
    pub fn record_route(&self, session: &AuthorizedSession, route: UsedRoute) {
        if let Some(handle) = self.registry.get(session) {
            handle.context.events.used(route);
        }
    }
}

impl SessionContext {
    /// Returns the session's spec with its present scopes.
    pub fn current_spec(&self) -> SessionSpec {
        SessionSpec { scopes: Scopes::clone(&self.scope.current()), ..self.spec.clone() }
    }
}

/// Stores a session's scopes whenever they change, so that a later server finds them as they were.
pub async fn keep_stored(session: &SessionContext, records: &SessionRecords) -> Infallible {
    let mut stored = session.spec.scopes.clone();
    loop {
        session.scope.wait_for(|scopes| *scopes != stored).await;
        let spec = session.current_spec();
        stored = spec.scopes.clone();
        records.replace_spec(&session.id, spec);
    }
}

/// Fails if the proxy would have to open TLS for `scopes`, and browsers would refuse its certificates.
pub fn check_enforceable(scopes: &Scopes, secrets: &SecretStore) -> Result<(), Error> {
    match secrets.distrust().filter(|_| scopes.may_intercept()) {
        Some(why) => Err(invalid_scope(format!("the proxy cannot read requests here, as {why}"))),
        None => Ok(()),
    }
}
