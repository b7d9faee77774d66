//! The initramfs: an image's kernel modules, and the running server as the agent.
//!
//! The agent is the server's own executable with the host's own libraries, so it always matches
//! the server and does not depend on the image's C library.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use glovebox_protocol::layout;
use glovebox_sys::Context;
use object::Endianness;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};

const FOLDER: u32 = 0o040_755;
const PROGRAM: u32 = 0o100_755;

/// An ELF file's table of segments is in its first page.
const HEADER_BYTES: u64 = 4096;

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
    archive.add(Path::new(layout::AGENT_PATH), &start_of_executable(agent_length()?)?)?;
    // The cache tells the loader of folders that it does not know by itself.
    let cache = Some(Path::new("/etc/ld.so.cache")).filter(|path| path.exists());
    for path in libraries.iter().map(PathBuf::as_path).chain(cache) {
        archive.add(path, &fs::read(path).context(path.display())?)?;
    }
    archive.finish()
}

/// The agent is the executable up to the end of its last segment, which leaves out its debugging data.
pub fn agent_length() -> io::Result<u64> {
    let headers = &*start_of_executable(HEADER_BYTES)?;
    let header = FileHeader64::<Endianness>::parse(headers).map_err(io::Error::other)?;
    let endian = header.endian().map_err(io::Error::other)?;
    let segments = header.program_headers(endian, headers).map_err(io::Error::other)?;
    let ends = segments.iter().map(|segment| segment.p_offset(endian) + segment.p_filesz(endian));
    ends.max().ok_or_else(|| io::Error::other("the executable has no segments"))
}

fn start_of_executable(length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    fs::File::open("/proc/self/exe")?.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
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
    fn the_agent_has_the_executables_code_and_not_its_symbols() {
        let agent = start_of_executable(agent_length().unwrap()).unwrap();
        assert!(agent.len() < fs::read("/proc/self/exe").unwrap().len());
        let constant = b"the executable has no segments";
        assert!(agent.windows(constant.len()).any(|bytes| bytes == constant));
    }
}
