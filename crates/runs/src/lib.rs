//! Runs of code, kernels, tools, and the drivers of Playwright's clients.
//!
//! A request becomes a `RunSpec`, gets an interpreter from the pool or from its kernel, and is then owned
//! by one task. A kernel has a task of its own, which pauses and ends it. Code reaches a browser only
//! through the trait [`SessionAccess`].

mod audit;
mod drivers;
mod environment;
mod files;
mod folder_sync;
mod handle;
mod host_calls;
mod interpreter;
mod kernels;
mod network;
mod outcome;
mod page;
mod pool;
mod runs;
mod scopes;
mod services;
mod spec;
mod stored;
mod task;
mod tools;

pub use self::drivers::{ClientVersion, Driver, DriverOptions, Drivers, RunningDriver};
pub use self::files::RunFiles;
pub use self::handle::{Progress, RunHandle, RunRegistry};
pub use self::host_calls::BROWSER;
pub use self::kernels::{KERNEL_PREFIX, KernelGuard, Kernels};
pub use self::pool::{CodeSettings, InterpreterPool};
pub use self::runs::{RecordedRun, Runs};
pub use self::services::{BrowserConnection, RunServices, SessionAccess};
pub use self::spec::Original;
pub use self::tools::Tools;
