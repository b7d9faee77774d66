//! `glovebox audit`: reads the whole log from a server, a stopped server's folder, or an export.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use glovebox_api::Origin;
use glovebox_store::audit::Search;
use glovebox_store::chain::Verifier;

use crate::config::Config;
use crate::data_dir::DataDir;
use crate::remote;
use crate::{storage, text};

/// This limit is far above the longest record.
const MAX_LINE: u64 = 16 << 20;

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    /// The server, whose key is then GLOVEBOX_API_KEY [default: the data folder's log]
    #[arg(long, global = true, env = "GLOVEBOX_URL", hide_env_values = true, display_order = 80)]
    url: Option<Origin>,
}

#[derive(Subcommand)]
enum Command {
    /// Print every record as a line of JSON, oldest first
    Export,
    /// Check that no record has been changed, moved or taken out
    Verify {
        /// An export to check, instead of the log itself
        file: Option<PathBuf>,
        /// A hash that was noted earlier, and must still be there; may be repeated
        #[arg(long, value_name = "HASH")]
        head: Vec<String>,
    },
}

type Visit<'a> = &'a mut dyn FnMut(&str) -> anyhow::Result<()>;

pub fn run(Flags { command, url }: Flags, config: &Config) -> anyhow::Result<()> {
    let Command::Verify { file, mut head } = command else {
        let mut out = io::BufWriter::new(io::stdout().lock());
        each_record(url, config, &mut |record| Ok(writeln!(out, "{record}")?))?;
        return Ok(out.flush()?);
    };
    let mut verifier = Verifier::default();
    let mut check = |record: &str| {
        let hash = verifier.check(record)?;
        head.retain(|wanted| !wanted.eq_ignore_ascii_case(&hash));
        Ok(())
    };
    match file {
        Some(path) => (|| each_line(BufReader::new(File::open(&path)?), &mut check))()
            .with_context(|| path.display().to_string())?,
        None => each_record(url, config, &mut check)?,
    }
    let chains = verifier.finish()?;
    ensure!(
        head.is_empty(),
        "no record has the hash {}; the log has been cut or rewritten, or that record has expired",
        head[0]
    );
    ensure!(!chains.is_empty(), "there are no records");
    let mut rows = vec![["TENANT", "NODE", "RECORDS", "HEAD"].map(String::from).into()];
    rows.extend(chains.into_iter().map(|((tenant, node), chain)| {
        vec![tenant, node, format!("{}-{}", chain.first, chain.last), chain.head]
    }));
    Ok(text::print(format!(
        "Every chain is whole.\n\n{}",
        text::escape_controls(&text::table(&rows))
    ))?)
}

fn each_record(url: Option<Origin>, config: &Config, visit: Visit) -> anyhow::Result<()> {
    let data = DataDir::locate(config)?;
    if url.is_some() || data.url().is_some() {
        return each_line(remote::client(url, config)?.export_audit()?, visit);
    }
    storage::with_store(&data, config, async |store| {
        let mut export = store.export(Search::default()).await?;
        while let Some(rows) = export.next().await? {
            rows.iter().try_for_each(|row| visit(&row.record))?;
        }
        Ok(())
    })
}

fn each_line(mut source: impl BufRead, visit: Visit) -> anyhow::Result<()> {
    let mut line = String::new();
    for number in 1_u64.. {
        line.clear();
        let length = source
            .by_ref()
            .take(MAX_LINE)
            .read_line(&mut line)
            .with_context(|| format!("line {number}"))?;
        match line.trim_start_matches('\u{feff}').trim() {
            _ if length == 0 => break,
            "" => {}
            record => visit(record).with_context(|| format!("line {number}"))?,
        }
    }
    Ok(())
}
