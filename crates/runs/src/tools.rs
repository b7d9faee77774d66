//! The tools that can be called: the operator's own, and each tenant's.

use std::collections::BTreeMap;
use std::sync::Arc;

use glovebox_api::security::KeyScope;
use glovebox_api::tools::Declaration;
use glovebox_api::{Error, RequestId};
use glovebox_exec::tools::Tool;
use glovebox_platform::access::KeyHolder;
use glovebox_platform::audit::Record;
use glovebox_platform::cluster::Cluster;
use glovebox_store::Store;
use parking_lot::Mutex;
use serde_json::json;
use tokio::task::spawn_blocking;

use crate::stored::StoredTool;

const MAX_TOOLS: usize = 1000;

/// Tools by their names.
type ByName = BTreeMap<String, Arc<Tool>>;

/// The registry of tools.
pub struct Tools {
    from_files: ByName,
    /// The stored tools of each tenant.
    stored: Mutex<BTreeMap<String, ByName>>,
    store: Store,
    cluster: Cluster,
    /// Held during a change, so that the store and the map see changes in the same order.
    writing: tokio::sync::Mutex<()>,
}

impl Tools {
    /// Loads the stored tools. Those `from_files` are the operator's, and every tenant can call them.
    pub async fn open(
        from_files: &[Arc<Tool>],
        store: Store,
        cluster: Cluster,
    ) -> Result<Arc<Self>, Error> {
        let from_files = from_files
            .iter()
            .map(|tool| (tool.declaration.name.clone(), Arc::clone(tool)))
            .collect();
        let tools = Self {
            from_files,
            stored: Mutex::default(),
            store,
            cluster,
            writing: Default::default(),
        };
        tools.reload(None).await?;
        Ok(Arc::new(tools))
    }

    /// Reads one tenant's stored tools again, or those of all tenants.
    pub async fn reload(&self, tenant: Option<&str>) -> Result<(), Error> {
        let _writing = self.writing.lock().await;
        let rows = self.store.tools(tenant).await?;
        let found = spawn_blocking(|| compile(rows)).await.map_err(Error::internal)?;
        let mut stored = self.stored.lock();
        stored.retain(|owner, _| tenant.is_some_and(|tenant| tenant != owner));
        stored.extend(found);
        Ok(())
    }

    /// Lists the caller's tools, by name.
    pub fn list(&self, caller: &KeyHolder) -> Result<Vec<Declaration>, Error> {
        let stored = self.stored.lock();
        let own = stored.get(readers_tenant(caller)?).into_iter().flatten();
        let all: BTreeMap<_, _> = own.chain(&self.from_files).collect();
        Ok(all.values().map(|tool| tool.declaration.clone()).collect())
    }

    /// Describes one of the caller's tools.
    pub fn get(&self, caller: &KeyHolder, name: &str) -> Result<Declaration, Error> {
        Ok(self.find(readers_tenant(caller)?, name)?.declaration.clone())
    }

    /// Deletes a tool, if there is one.
    pub async fn remove(
        &self,
        caller: &KeyHolder,
        name: &str,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let tenant = caller.tenant_for(KeyScope::Tools)?;
        self.check_is_changeable(name)?;
        if self.find(tenant, name).is_ok() {
            caller
                .audit()
                .record(&request_id, Record::ToolDeleted { tool: name })
                .write_or_refuse()
                .await?;
        }
        let writing = self.writing.lock().await;
        self.store.remove_tool(tenant, name).await?;
        self.stored.lock().entry(tenant.into()).or_default().remove(name);
        drop(writing);
        self.cluster.announce_change().await;
        Ok(())
    }

    pub(crate) fn find(&self, tenant: &str, name: &str) -> Result<Arc<Tool>, Error> {
        let stored = || self.stored.lock().get(tenant)?.get(name).cloned();
        self.from_files.get(name).cloned().or_else(stored).ok_or(Error::Unknown("tool"))
    }

    pub(crate) fn is_from_operator(&self, name: &str) -> bool {
        self.from_files.contains_key(name)
    }

    pub(crate) async fn put(&self, tenant: &str, tool: Tool) -> Result<(), Error> {
        let name = tool.declaration.name.clone();
        self.check_is_changeable(&name)?;
        let writing = self.writing.lock().await;
        if self
            .stored
            .lock()
            .get(tenant)
            .is_some_and(|own| own.len() >= MAX_TOOLS && !own.contains_key(&name))
        {
            return Err(Error::Invalid(format!(
                "there may be at most {MAX_TOOLS} tools; delete one first"
            )));
        }
        let stored = json!(StoredTool::from(tool.declaration.clone()));
        self.store.put_tool(tenant, &name, &stored.to_string()).await?;
        self.stored.lock().entry(tenant.into()).or_default().insert(name, Arc::new(tool));
        drop(writing);
        self.cluster.announce_change().await;
        Ok(())
    }

    fn check_is_changeable(&self, name: &str) -> Result<(), Error> {
        if self.is_from_operator(name) {
            return Err(Error::Invalid(format!(
                "{name} is declared in one of exec.tool_files; change it there"
            )));
        }
        Ok(())
    }
}

/// Compiles stored declarations, and groups them by tenant.
fn compile(rows: Vec<(String, String)>) -> BTreeMap<String, ByName> {
    let mut by_tenant = BTreeMap::<String, ByName>::new();
    for (tenant, declaration) in rows {
        let stored =
            serde_json::from_str::<StoredTool>(&declaration).map_err(|error| error.to_string());
        match stored.and_then(|stored| Tool::new(stored.into())) {
            Ok(tool) => {
                let name = tool.declaration.name.clone();
                by_tenant.entry(tenant).or_default().insert(name, tool.into());
            }
            Err(error) => tracing::warn!(error, "a stored tool is left out"),
        }
    }
    by_tenant
}

/// Whoever may call tools, or declare them, may read them.
fn readers_tenant(caller: &KeyHolder) -> Result<&str, Error> {
    caller.tenant_for(KeyScope::Tools).or(caller.tenant_for(KeyScope::Exec))
}
