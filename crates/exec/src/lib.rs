//! Runs code in a sandbox: starting an interpreter, watching a run, answering its calls to the
//! host, and the tools that are made of such runs.
//!
//! Inside, a small program in each language (`runners/`) takes orders on descriptor 3 and writes
//! events on descriptor 4. It shares a process with the code, so all that it says is the code's own
//! word. Limits rest on the host's clock and counters.

pub mod host_api;
mod interpreter;
mod launch;
pub mod numbers;
mod output;
mod run;
pub mod tools;

pub use interpreter::{Interpreter, Recipe, Remains, StartError};
pub use launch::{Trust, program};
pub use output::{Cut, Exception, Output, Stream};
pub use run::{Cell, Ending, Mode, Ran, Stop};
