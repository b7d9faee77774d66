//! Shows how far a build is: a bar on a terminal, and plain lines anywhere else.

use std::cell::Cell;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub struct Progress {
    bar: ProgressBar,
    step: Cell<u32>,
    steps: u32,
}

impl Progress {
    pub fn new(steps: u32) -> Self {
        let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(120));
        Self { bar, step: Cell::new(0), steps }
    }

    pub fn step(&self, name: &str) {
        self.step.update(|step| step + 1);
        self.bar.suspend(|| eprintln!("[{}/{}] {name}", self.step.get(), self.steps));
        self.style("      {spinner} {elapsed}");
    }

    /// The current step has this many parts.
    pub fn expect(&self, parts: usize) {
        self.bar.set_length(parts as u64);
        self.style("      {bar:40} {percent}% {elapsed}");
    }

    pub fn advance(&self) {
        let tenths = || self.bar.position() * 10 / self.bar.length().unwrap_or(1).max(1);
        let before = tenths();
        self.bar.inc(1);
        if self.bar.is_hidden() && (before + 1..10).contains(&tenths()) {
            eprintln!("      {}0%", tenths());
        }
    }

    fn style(&self, template: &str) {
        self.bar.set_style(
            ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar()),
        );
    }
}
