//! The initramfs: an image's kernel modules, and the running server as the agent.
//!
//! The agent is the server's own executable with the host's own libraries, so it always matches
//! the server and does not depend on the image's C library.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use glovebox_protocol::layout;
use glovebox_sys::Context;
use object::Endianness;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};

const FOLDER: u32 = 0o040_755;
const PROGRAM: u32 = 0o100_755;

/// An archive of the kernel modules in `folder`.
pub fn modules_archive(folder: &Path) -> io::Result<Vec<u8>> {
    let mut archive = Archive::default();
    let mut names: Vec<_> = fs::read_dir(folder)?.flatten().map(|e| e.file_name()).collect();
    names.sort();
    for name in names {
        archive.add(&Path::new(layout::MODULES).join(&name), &fs::read(folder.join(&name))?)?;
    }
    archive.finish()
}

/// The archive at `modules`, followed by one of the agent. The kernel unpacks both.
pub fn with_agent(modules: &Path, libraries: &[PathBuf]) -> io::Result<Vec<u8>> {
    let bytes = fs::read(modules).context(modules.display())?;
    let mut archive = Archive { bytes, folders: BTreeSet::new() };
    let own = fs::read("/proc/self/exe")?;
    archive.add(Path::new(layout::AGENT_PATH), loaded_part(&own).unwrap_or(&own))?;
    // The cache tells the loader of folders that it does not know by itself.
    let cache = Some(Path::new("/etc/ld.so.cache")).filter(|path| path.exists());
    for path in libraries.iter().map(PathBuf::as_path).chain(cache) {
        archive.add(path, &fs::read(path).context(path.display())?)?;
    }
    archive.finish()
}

/// Cuts a 64-bit ELF file at the end of its last segment, which leaves out its debugging data.
fn loaded_part(elf: &[u8]) -> Option<&[u8]> {
    let header = FileHeader64::<Endianness>::parse(elf).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, elf).ok()?;
    let end = segments.iter().map(|segment| segment.p_offset(endian) + segment.p_filesz(endian));
    elf.get(..usize::try_from(end.max()?).ok()?)
}

#[derive(Default)]
struct Archive {
    bytes: Vec<u8>,
    folders: BTreeSet<PathBuf>,
}

impl Archive {
    fn add(&mut self, path: &Path, content: &[u8]) -> io::Result<()> {
        let above: BTreeSet<_> =
            path.ancestors().skip(1).filter(|up| up.parent().is_some()).collect();
        for folder in above {
            if self.folders.insert(folder.into()) {
                self.entry(folder, FOLDER, &[])?;
            }
        }
        self.entry(path, PROGRAM, content)
    }

    fn entry(&mut self, path: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
        let header = cpio::NewcBuilder::new(&path.to_string_lossy()[1..]).mode(mode);
        let mut entry =
            header.write(&mut self.bytes, content.len().try_into().map_err(io::Error::other)?);
        entry.write_all(content)?;
        entry.finish().map(drop)
    }

    fn finish(self) -> io::Result<Vec<u8>> {
        cpio::newc::trailer(self.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_executable_is_cut_after_its_last_segment() {
        let whole = fs::read("/bin/sh").unwrap();
        let loaded = loaded_part(&whole).unwrap();
        assert!(loaded.len() < whole.len());
        assert_eq!(loaded_part(loaded), Some(loaded));
        assert_eq!(loaded_part(b"#!/bin/sh"), None);
    }
}
