//! `glovebox approvals`.

use clap::{Args, Subcommand};
use glovebox_api::approvals::Approval;

use crate::config::Config;
use crate::remote::{self, Remote};
use crate::secrets::name;
use crate::text;

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Command {
    /// Show each request that waits, whole
    List,
    /// Send a request that waits
    Approve {
        #[arg(value_parser = name)]
        id: String,
    },
    /// Deny a request that waits
    Refuse {
        #[arg(value_parser = name)]
        id: String,
    },
}

pub fn run(Flags { command, remote }: Flags, config: &Config) -> anyhow::Result<()> {
    let client = remote::client(remote.url, config)?;
    match command {
        Command::Approve { id } => Ok(client.answer_approval(&id, true)?),
        Command::Refuse { id } => Ok(client.answer_approval(&id, false)?),
        Command::List if remote.json => {
            Ok(text::print(format!("{:#}", client.list_approvals()?.into_json()))?)
        }
        Command::List => {
            for approval in client.list_approvals()?.parse()?.items {
                let Approval { id, session_id, run_id, expires_at, .. } = &approval;
                let sender = run_id.as_ref().or(session_id.as_ref()).map_or("", String::as_str);
                text::print(format!("{id} from {sender}, until {expires_at}\n{approval}"))?;
            }
            Ok(())
        }
    }
}
