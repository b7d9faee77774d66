//! What the kernel says in `/proc` about the memory of one process.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;

use crate::kernel_text::field;

/// What the kernel holds for each thread: mostly its stack.
const THREAD_BYTES: u64 = 32 << 10;

/// What the kernel may hold for each descriptor beyond the usual table, such as a pipe's pages.
const DESCRIPTOR_BYTES: u64 = 4 << 10;
const USUAL_DESCRIPTORS: u64 = 256;

/// How `/proc/PID/maps` names shared memory that belongs to no mounted file system.
const UNNAMED_MEMORY: [&str; 3] = ["/dev/zero (deleted)", "[anon_shmem:", "/memfd:"];

/// The figures that are cheap to read. All sizes are in bytes.
#[derive(Clone, Default)]
pub struct Status {
    /// The folder in `/proc` of a thread that is alive.
    folder: PathBuf,
    pub parent: Option<Pid>,
    pub address_space: u64,
    /// Anonymous memory, resident or swapped. Pages that a fork has shared count in full.
    pub anonymous: u64,
    /// The resident pages of shared memory and of tmpfs files that the process has mapped.
    pub shared: u64,
    /// Page tables, threads and descriptors.
    pub kernel: u64,
}

/// An object of shared memory, which lives for as long as it is open or any part of it is mapped.
#[derive(Debug, PartialEq, Eq)]
pub struct SharedObject {
    pub inode: u64,
    /// For a mapping, the end of the mapped part. The process can drop pages from its own tables
    /// while the object keeps them, so the resident size would be too low.
    pub bytes: u64,
}

/// What a process holds through its descriptors.
#[derive(Default)]
pub struct OpenFiles {
    /// The inode of each socket.
    pub sockets: Vec<u64>,
    pub unnamed: Vec<SharedObject>,
}

impl Status {
    /// Returns `None` for a process that has ended.
    pub fn read(pid: Pid) -> Option<Self> {
        let folder = PathBuf::from(format!("/proc/{pid}"));
        // A process shows no memory once its first thread has exited, though the others hold it.
        Self::read_in(folder.clone()).or_else(|| {
            let mut threads = fs::read_dir(folder.join("task")).ok()?.flatten();
            threads.find_map(|thread| Self::read_in(thread.path()))
        })
    }

    fn read_in(folder: PathBuf) -> Option<Self> {
        let text = read_text(&folder.join("status"))?;
        let bytes = |key| field(&text, key).map(|kib| kib << 10);
        let descriptors = field(&text, "FDSize:")?.saturating_sub(USUAL_DESCRIPTORS);
        let threads = field(&text, "Threads:")?;
        Some(Self {
            parent: parent_in(&text),
            address_space: bytes("VmSize:")?,
            anonymous: bytes("RssAnon:")? + bytes("VmSwap:")?,
            shared: bytes("RssShmem:")?,
            kernel: bytes("VmPTE:")? + threads * THREAD_BYTES + descriptors * DESCRIPTOR_BYTES,
            folder,
        })
    }

    /// Reads the process's anonymous memory with each page divided among the processes that share
    /// it. The kernel walks every page for this, so it is slow.
    pub fn proportional_anonymous(&self) -> Option<u64> {
        let text = read_text(&self.folder.join("smaps_rollup"))?;
        Some((field(&text, "Pss_Anon:")? + field(&text, "SwapPss:")?) << 10)
    }

    /// Lists the shared memory that the process maps, with the removed files below `home`.
    pub fn shared_objects(&self, home: Option<&Path>) -> Option<Vec<SharedObject>> {
        let maps = read_text(&self.folder.join("maps"))?;
        let deleted_or_named = maps.lines().filter(|line| line.ends_with([')', ']']));
        Some(deleted_or_named.filter_map(|line| shared_object(line, home)).collect())
    }

    /// Lists the sockets and the unnamed files that the process has open.
    pub fn open_files(&self) -> OpenFiles {
        let mut open = OpenFiles::default();
        for entry in fs::read_dir(self.folder.join("fd")).into_iter().flatten().flatten() {
            let Ok(found) = fs::metadata(entry.path()) else { continue };
            if found.file_type().is_socket() {
                open.sockets.push(found.ino());
            } else if found.is_file() && found.nlink() == 0 {
                open.unnamed.push(SharedObject { inode: found.ino(), bytes: found.blocks() * 512 });
            }
        }
        open
    }
}

pub fn parent_of(pid: Pid) -> Option<Pid> {
    parent_in(&read_text(Path::new(&format!("/proc/{pid}/status")))?)
}

/// The processor time of all threads of `pid`. It takes no file, so it is the cheapest figure.
pub fn processor_time(pid: Pid) -> Option<Duration> {
    clock_getcpuclockid(pid).and_then(clock_gettime).ok().map(Duration::from)
}

fn parent_in(status: &str) -> Option<Pid> {
    Some(Pid::from_raw(field(status, "PPid:")?.try_into().ok()?))
}

/// A process chooses its own name and those of its files, which need not be UTF-8.
fn read_text(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

/// Reads a line of the form `START-END MODE OFFSET DEVICE INODE NAME`.
fn shared_object(line: &str, home: Option<&Path>) -> Option<SharedObject> {
    let columns: Vec<&str> = line.splitn(6, ' ').collect();
    let [range, _mode, offset, _device, inode, name] = columns[..] else { return None };
    let name = name.trim_start();
    let is_removed_file =
        name.ends_with(" (deleted)") && home.is_some_and(|home| Path::new(name).starts_with(home));
    if !is_removed_file && !UNNAMED_MEMORY.iter().any(|prefix| name.starts_with(prefix)) {
        return None;
    }
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = range.split_once('-')?;
    let length = hex(end)?.checked_sub(hex(start)?)?;
    // The offset is the process's choice, and sums of these sizes must not overflow.
    let bytes = hex(offset)?.saturating_add(length).min(1 << 40);
    Some(SharedObject { inode: inode.parse().ok()?, bytes })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_memory_that_no_file_system_counts_is_a_shared_object() {
        let object = |name: &str, home: Option<&str>| {
            let line = format!("7f00-9f00 rw-s 00001000 00:01 42      {name}");
            shared_object(&line, home.map(Path::new))
        };
        let counted = Some(SharedObject { inode: 42, bytes: 0x3000 });
        assert_eq!(object("/dev/zero (deleted)", None), counted);
        assert_eq!(object("[anon_shmem:named]", None), counted);
        assert_eq!(object("/dev/shm/a (deleted)", None), None);
        assert_eq!(object("/tmp/home/a b (deleted)", Some("/tmp/home")), counted);
        assert_eq!(object("/usr/lib/old.so (deleted)", Some("/tmp/home")), None);
        assert_eq!(object("[heap]", None), None);
    }
}
