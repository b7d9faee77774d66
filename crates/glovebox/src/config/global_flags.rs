//! The flags that every command has.

use std::path::PathBuf;

use clap::Args;

use super::{Config, load};

/// Where the settings and the data are.
#[derive(Args)]
pub struct GlobalFlags {
    /// A TOML file of settings
    #[arg(long, global = true, value_name = "FILE", env = "GLOVEBOX_CONFIG", display_order = 90)]
    pub config: Option<PathBuf>,
    /// The server's data folder [default: ~/.local/share/glovebox; as root, /var/lib/glovebox]
    #[arg(long, global = true, value_name = "DIR", display_order = 90)]
    data_dir: Option<PathBuf>,
}

impl GlobalFlags {
    /// Reads the settings. Flags override the environment, which overrides the file and the
    /// defaults.
    pub fn resolve(&self) -> anyhow::Result<Config> {
        let mut config = load(self.config.as_deref())?;
        config.data_dir = self.data_dir.clone().or(config.data_dir);
        Ok(config)
    }
}
