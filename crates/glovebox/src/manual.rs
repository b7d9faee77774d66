//! Shell completions and manual pages, both made from the command line's grammar.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::cli::Cli;

/// The parts of the main page that the grammar does not know.
const DESCRIPTION: &str = include_str!("../man/description.roff");
const REFERENCE: &str = include_str!("../man/reference.roff");

pub fn print_completions(shell: Shell) -> anyhow::Result<()> {
    // The generator panics when a write fails, as one to `head` does.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "glovebox", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

pub fn print_page() -> anyhow::Result<()> {
    Ok(io::stdout().write_all(&main_page(&grammar())?)?)
}

/// Writes `glovebox.1`, `glovebox-image.1`, `glovebox-image-build.1` and so on.
pub fn write_pages(folder: &Path) -> anyhow::Result<()> {
    let write = || {
        let grammar = grammar();
        fs::create_dir_all(folder)?;
        fs::write(folder.join(page(&grammar).get_filename()), main_page(&grammar)?)?;
        write_pages_below(&grammar, folder)
    };
    write().with_context(|| format!("cannot write the manual pages to {}", folder.display()))
}

fn write_pages_below(parent: &Command, folder: &Path) -> io::Result<()> {
    parent.get_subcommands().filter(|command| !command.is_hide_set()).try_for_each(|command| {
        page(command).generate_to(folder)?;
        write_pages_below(command, folder)
    })
}

/// Builds the grammar, which gives each command its full name and the global flags.
fn grammar() -> Command {
    let mut grammar = Cli::command().disable_help_subcommand(true);
    grammar.build();
    grammar
}

fn page(command: &Command) -> Man {
    Man::new(command.clone())
        .title(command.get_display_name().unwrap_or(command.get_name()).to_uppercase())
        // An empty date is written without quotes, and the fields after it then move up.
        .date(r#""""#)
        .source(concat!("Glovebox ", env!("CARGO_PKG_VERSION")))
        .manual("Glovebox Manual")
}

fn main_page(grammar: &Command) -> io::Result<Vec<u8>> {
    let page = page(grammar);
    let mut roff = Vec::new();
    page.render_title(&mut roff)?;
    page.render_name_section(&mut roff)?;
    page.render_synopsis_section(&mut roff)?;
    roff.extend(DESCRIPTION.as_bytes());
    page.render_options_section(&mut roff)?;
    page.render_subcommands_section(&mut roff)?;
    roff.extend(REFERENCE.as_bytes());
    Ok(roff)
}
