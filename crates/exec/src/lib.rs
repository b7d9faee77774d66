//! Runs code in a sandbox: starting an interpreter, watching a run, answering its calls to the
//! host, and the tools that are made of such runs.
//!
//! Inside, a small program in each language (`runners/`) takes orders on descriptor 3 and writes
//! events on descriptor 4. It shares a process with the code, so nothing that it says can be
//! trusted more than the code. Limits rest on the host's clock and counters.

pub mod host_api;
mod interpreter;
mod launch;
mod output;
pub mod playwright;
mod run;
pub mod tools;

pub use interpreter::{Interpreter, InterpreterFactory, SavedInterpreter, StartError};
pub use launch::{TrustedCertificates, program};
pub use output::{Output, Stream};
pub use run::{ExitStatus, Mode, RunRequest, RunResult, StopReason};
