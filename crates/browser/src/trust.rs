//! Writes extra certificate authorities, as the NSS database that Chromium reads them from.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use glovebox_protocol::GuestFile;

/// The database's path, relative to the guest's home. Chromium has had another place since version
/// 146, but still prefers this one.
const DATABASE: &str = ".pki/nssdb";

/// Returns the files that make Chromium trust `certificates`, which are in DER. It runs `certutil`.
pub fn database(certificates: &[Vec<u8>]) -> io::Result<Vec<GuestFile>> {
    if certificates.is_empty() {
        return Ok(Vec::new());
    }
    let folder = tempfile::tempdir()?;
    certutil(folder.path(), &["-N", "--empty-password"])?;
    for (index, certificate) in certificates.iter().enumerate() {
        std::fs::write(folder.path().join("next.der"), certificate)?;
        let name = format!("glovebox-{index}");
        certutil(folder.path(), &["-A", "-n", &name, "-t", "C,,", "-i", "next.der"])?;
    }
    let read = |name| {
        let content = std::fs::read(folder.path().join(name))?;
        Ok(GuestFile { path: format!("{DATABASE}/{name}"), content })
    };
    ["cert9.db", "key4.db"].into_iter().map(read).collect()
}

fn certutil(folder: &Path, arguments: &[&str]) -> io::Result<()> {
    let mut command = Command::new("certutil");
    command.current_dir(folder).args(["-d", "sql:."]).args(arguments).stdin(Stdio::null());
    match command.output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim())),
        Err(error) => Err(io::Error::other(format!(
            "certutil could not be run ({error}); install libnss3-tools, or nss-tools"
        ))),
    }
}
