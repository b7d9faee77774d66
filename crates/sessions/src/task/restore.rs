//! Starts the task of a session that an earlier server has paused on disk.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use glovebox_api::{Error, SessionSpec};
use glovebox_egress::{Observer, SealedCookie, SealedCookies, StoredAuthority};
use glovebox_platform::access::Tenant;
use glovebox_platform::audit::{Audit, AuditContext, Meter};
use glovebox_platform::lifecycle::Lifecycle;
use glovebox_platform::paused::{PausedRecord, Unresumable};
use glovebox_policy::scope::{Layer, Scope, Scopes};
use glovebox_sandbox::{ResourceLimits, Sandbox};
use parking_lot::Mutex;

use super::SessionTask;
use super::services::{NewContext, TaskServices};
use super::workload::{DetachedBrowser, SessionWorkload, StoredHostState};
use crate::context::SessionContext;
use crate::end::End;
use crate::handle::SessionHandle;

/// A session whose record cannot be read stays paused until it is deleted or its lifetime is over,
/// because another version of Glovebox may be able to resume it.
pub async fn restore_session(
    services: &Arc<TaskServices>,
    audit: &Audit,
    id: &str,
    tenant: Arc<Tenant>,
    record: Result<PausedRecord, &'static str>,
    sandbox: Arc<dyn Sandbox>,
) -> Result<(), Error> {
    // The session's files stay on this node even if nothing else of it can be read.
    services.archive.session_opened(id);
    let parsed = record.and_then(|record| Ok((record.host_state()?, record.subject)));
    let (state, subject) = match parsed {
        Ok(parsed) => parsed,
        Err(why) => {
            tracing::warn!(id, why, "a paused machine stays on disk, and cannot be resumed");
            let session = match services.records.find(&tenant.name, id).await {
                Ok(Some(session)) => session,
                Err(Error::DatabaseUnavailable) => return Err(Error::DatabaseUnavailable),
                // The session's own row is gone or unreadable too, so no request can name it.
                Ok(None) | Err(_) => return Ok(()),
            };
            let audit = audit.for_server(&tenant.name).about_session(id);
            let resources = services.pool.resources_for(tenant.rules().limits);
            let sandbox = Arc::new(Unresumable { why, snapshot: Some(sandbox) });
            start(detached_task(services, id, tenant, audit, session.spec, resources, sandbox))
                .await;
            return Ok(());
        }
    };
    let StoredHostState::Session {
        spec,
        resources,
        baseline,
        profile,
        storage,
        cdp_sessions,
        relay,
        authority,
        unread_notes,
        last_ref,
        typed_secrets,
        scopes,
        sealed_cookies,
        ends_with_connection,
    } = state;
    let audit = audit.context(&tenant.name, subject);
    let mut task = detached_task(services, id, tenant, audit, spec.into(), resources, sandbox);
    let session = Arc::clone(&task.workload.handle.context);
    session.last_ref.store(last_ref, Relaxed);
    session.secrets.add_typed_values(typed_secrets);
    session.notes.restore(unread_notes);
    session.is_profile_deleted.store(services.profiles.is_deleted_for_session(id).await?, Relaxed);
    if let Some(StoredAuthority(authority)) = authority {
        task.workload.authority = Some(authority);
    }
    restore_network(services, &session, &scopes, sealed_cookies).await?;
    let profile = services.profiles.restore(&session, profile, baseline).await;
    task.workload.saver = profile.map(|profile| services.profiles.saver(&session, profile));
    *task.workload.detached.get_mut() = Some(DetachedBrowser { cdp_sessions, relay, storage });
    if ends_with_connection {
        task.workload.handle.lifecycle.request_end(End::client_left());
    }
    start(task).await;
    Ok(())
}

/// Gives a session back its scopes, its sealed cookies and the hosts that it has reached.
async fn restore_network(
    services: &TaskServices,
    session: &SessionContext,
    scopes: &Scopes,
    sealed_cookies: Vec<SealedCookie>,
) -> Result<(), Error> {
    session.scope.restore(scopes).map_err(Error::internal)?;
    // The session's row also has what was narrowed while it was paused.
    let narrowed = match services.records.find(&session.tenant.name, &session.id).await {
        Ok(row) => row.map(|row| row.spec.scopes).unwrap_or_default(),
        Err(Error::DatabaseUnavailable) => return Err(Error::DatabaseUnavailable),
        // A newer server has written scopes that this one cannot read, so no request is allowed.
        Err(_) => Scopes::from_iter([Layer::new(Scope::read_only(Vec::new()))]),
    };
    session.scope.restore(&narrowed).map_err(Error::internal)?;
    if let Some(sealed) = &session.sealed {
        sealed.import(sealed_cookies);
    }
    for reached in services.records.stored_hosts(&session.id).await? {
        session.events.reached(&reached.host, reached.port);
    }
    Ok(())
}

fn detached_task(
    services: &Arc<TaskServices>,
    id: &str,
    tenant: Arc<Tenant>,
    audit: AuditContext,
    spec: SessionSpec,
    resources: ResourceLimits,
    sandbox: Arc<dyn Sandbox>,
) -> SessionTask {
    let slots = services.lifecycle.admission.restore(&tenant);
    let resumes_on_use = spec.pause_after_s.is_some();
    let (lifecycle, handle) =
        Lifecycle::new(services.lifecycle.clone(), id, &tenant.name, slots, None, resumes_on_use);
    let sealed = SealedCookies::new(spec.scopes.sealed());
    let id = id.into();
    let context = services.new_context(NewContext { id, tenant, audit, spec, resources, sealed });
    context.scope.forget_history();
    let workload = SessionWorkload {
        services: Arc::clone(services),
        meter: Meter::with_curve(&*sandbox, context.usage.clone()),
        handle: SessionHandle { context, lifecycle: handle },
        sandbox,
        authority: services.egress.authority(),
        saver: None,
        detached: Mutex::default(),
    };
    SessionTask::new(lifecycle, workload)
}

async fn start(task: SessionTask) {
    let SessionWorkload { services, handle, .. } = &task.workload;
    // The earlier server may have died between storing the machine and storing its state.
    services.records.set_paused(&handle.context.id, true).await;
    services.registry.insert(handle.clone());
    task.spawn(async { true }, None);
}
