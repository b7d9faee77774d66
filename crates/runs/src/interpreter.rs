//! An interpreter that a run or a kernel has been given.

use std::sync::Arc;

use glovebox_api::code::RunEnvironment;
use glovebox_exec::Interpreter;
use glovebox_platform::audit::{Basis, SandboxDetails};
use serde_json::json;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::environment::Environment;
use crate::folder_sync::FolderSync;

/// An interpreter, and the state of its working folder.
pub struct ActiveInterpreter {
    pub interpreter: Interpreter,
    pub description: RunEnvironment,
    pub folder_sync: Mutex<FolderSync>,
}

/// The sole use of an interpreter. It is empty once the interpreter has ended.
pub type InterpreterGuard = OwnedMutexGuard<Option<ActiveInterpreter>>;

impl ActiveInterpreter {
    pub fn new(
        interpreter: Interpreter,
        description: RunEnvironment,
        environment: &Environment,
    ) -> Self {
        let folder_sync = FolderSync::new(Arc::clone(&interpreter.sandbox), environment).into();
        Self { interpreter, description, folder_sync }
    }

    /// What the audit log keeps of the interpreter's sandbox.
    pub fn audit_details(&self, environment: &Environment) -> SandboxDetails {
        let RunEnvironment { language, tier, isolation, fell_back_from, start, .. } =
            self.description;
        let factory = &environment.factory;
        let limits = json!({
            "memory_mb": factory.memory_mb,
            "cpus": factory.tier.cpus,
            "processes": factory.tier.processes,
            "disk_mb": factory.tier.disk_mb,
            "network_mb": factory.tier.network_mb,
        });
        let image = self.interpreter.sandbox.image().map(|image| image.manifest.digest.clone());
        let basis = Basis { isolation, image, browser: None, limits };
        SandboxDetails { language, tier, fell_back_from, start: Some(start), basis: Some(basis) }
    }
}
