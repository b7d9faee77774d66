//! The tools that can be called: the operator's own, and each tenant's.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use glovebox_exec::tools::{Declaration, Tool};
use glovebox_store::Store;

use super::lock;
use crate::Error;

const MAX_TOOLS: usize = 1000;

pub struct Registry {
    from_files: BTreeMap<String, Arc<Tool>>,
    /// By tenant and name.
    stored: Mutex<BTreeMap<(String, String), Arc<Tool>>>,
    store: Store,
    /// Keeps the store and the map in one order of changes.
    writing: tokio::sync::Semaphore,
}

impl Registry {
    pub async fn open(from_files: &[Arc<Tool>], store: Store) -> Result<Self, Error> {
        let from_files = from_files
            .iter()
            .map(|tool| (tool.declaration.name.clone(), Arc::clone(tool)))
            .collect();
        let (stored, writing) = (Mutex::default(), tokio::sync::Semaphore::new(1));
        let registry = Self { from_files, stored, store, writing };
        registry.read(None).await.map(|()| registry)
    }

    /// Replaces what it knows of one tenant's stored tools, or of all.
    pub async fn read(&self, tenant: Option<&str>) -> Result<(), Error> {
        let _alone = self.writing.acquire().await;
        let compile = |(tenant, declaration): (String, String)| {
            let declaration = serde_json::from_str(&declaration).map_err(|error| error.to_string());
            let tool = declaration.and_then(Tool::new);
            let tool = tool
                .inspect_err(|error| tracing::warn!(error, "a stored tool is left out"))
                .ok()?;
            Some(((tenant, tool.declaration.name.clone()), Arc::new(tool)))
        };
        let rows = self.store.tools(tenant).await?.into_iter();
        let found =
            tokio::task::spawn_blocking(move || rows.filter_map(compile).collect::<Vec<_>>());
        let found = found.await.map_err(Error::internal)?;
        let mut stored = lock(&self.stored);
        stored.retain(|(owner, _), _| tenant.is_some_and(|tenant| tenant != owner));
        stored.extend(found);
        Ok(())
    }

    /// A tool, and whether it is the operator's own.
    pub fn get(&self, tenant: &str, name: &str) -> Result<(Arc<Tool>, bool), Error> {
        let stored =
            || Some((lock(&self.stored).get(&(tenant.into(), name.into()))?.clone(), false));
        self.from_files
            .get(name)
            .map(|tool| (Arc::clone(tool), true))
            .or_else(stored)
            .ok_or(Error::Unknown("tool"))
    }

    /// By name.
    pub fn list(&self, tenant: &str) -> Vec<Declaration> {
        let stored = lock(&self.stored);
        let own = stored
            .iter()
            .filter(|((owner, _), _)| owner == tenant)
            .map(|((_, name), tool)| (name, tool));
        let all: BTreeMap<_, _> = own.chain(&self.from_files).collect();
        all.values().map(|tool| tool.declaration.clone()).collect()
    }

    pub async fn put(&self, tenant: &str, tool: Tool) -> Result<(), Error> {
        let (name, _alone) = (tool.declaration.name.clone(), self.writing.acquire().await);
        self.check_is_changeable(&name)?;
        let others = lock(&self.stored)
            .keys()
            .filter(|(owner, other)| owner == tenant && *other != name)
            .count();
        if others >= MAX_TOOLS {
            return Err(Error::Invalid(format!(
                "there may be at most {MAX_TOOLS} tools; delete one first"
            )));
        }
        self.store
            .put_tool(tenant, &name, &serde_json::json!(tool.declaration).to_string())
            .await?;
        lock(&self.stored).insert((tenant.into(), name), Arc::new(tool));
        Ok(())
    }

    pub async fn remove(&self, tenant: &str, name: &str) -> Result<(), Error> {
        let _alone = self.writing.acquire().await;
        self.check_is_changeable(name)?;
        self.store.remove_tool(tenant, name).await?;
        lock(&self.stored).remove(&(tenant.into(), name.into()));
        Ok(())
    }

    fn check_is_changeable(&self, name: &str) -> Result<(), Error> {
        match self.from_files.contains_key(name) {
            true => Err(Error::Invalid(format!(
                "{name} is declared in one of exec.tool_files; change it there"
            ))),
            false => Ok(()),
        }
    }
}
