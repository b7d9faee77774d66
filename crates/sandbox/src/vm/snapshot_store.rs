//! The folder of paused machines: one encrypted file for each, under a key of its own.
//!
//! A file is a sequence of records of one size. Each holds a block of the snapshot that is not all
//! zeroes, and its position, sealed with AES-256-GCM and its own number as the nonce. A file's name
//! starts with the id of its image, which keeps the image from being removed. It ends with
//! Firecracker's format, so that an upgrade can be checked without any key.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise, posix_fallocate};

use super::SnapshotFormat;
use super::blocks::{self, BLOCK};
use crate::image::Id;
use crate::snapshot::{SnapshotFile, SnapshotRef};
use crate::{DiskReserve, Error, ResourceLimits};

/// The most that Firecracker's file of state may have, in bytes. It has some tens of KiB.
const MAX_STATE: u64 = 16 << 20;

/// A record's header says which of the two files its block belongs to, and at what offset.
const HEADER: usize = 1 + 8;
const RECORD: usize = HEADER + BLOCK + 16;

/// Where paused machines are kept, and within what limit.
#[derive(Clone, Debug)]
pub struct SnapshotStore {
    /// The folder that holds the snapshots.
    pub folder: PathBuf,
    /// The most bytes that all snapshots may take together.
    pub total_bytes: u64,
    /// What snapshots and templates must leave free on the disk.
    pub disk_reserve: DiskReserve,
}

/// Disk space for one snapshot, which is given back unless it is filled.
pub struct ReservedFile {
    file: File,
    path: Option<PathBuf>,
    max_lengths: [u64; 2],
}

impl SnapshotStore {
    /// The images of the machines that are in `folder`.
    pub fn images(folder: &Path) -> Vec<Id> {
        let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|file| file.path());
        names.filter_map(|path| Id::of_name(&path.with_extension(""))).collect()
    }

    /// Returns the format of each machine in `folder` whose name has one.
    pub fn formats(folder: &Path) -> io::Result<Vec<SnapshotFormat>> {
        let format = |name: &str| SnapshotFormat::parse(name.rsplit_once('-')?.1);
        let files = fs::read_dir(folder)?.flatten();
        Ok(files.filter_map(|file| format(file.file_name().to_str()?)).collect())
    }

    /// Reserves the most space that a machine can need, so that a full disk shows while it still
    /// runs.
    pub(super) fn reserve(
        &self,
        image: Id,
        resources: ResourceLimits,
        format: Option<SnapshotFormat>,
    ) -> Result<ReservedFile, Error> {
        let max_lengths = [MAX_STATE, u64::from(resources.memory_mb) << 20];
        let bytes = max_lengths.iter().sum::<u64>() / BLOCK as u64 * RECORD as u64;
        let sizes = fs::read_dir(&self.folder)?.filter_map(|file| file.ok()?.metadata().ok());
        if sizes.map(|found| found.len()).sum::<u64>() + bytes > self.total_bytes {
            return Err(Error::OverDiskQuota(self.total_bytes >> 20));
        }
        self.disk_reserve.check(&self.folder, bytes)?;
        let random = getrandom::u64().map_err(io::Error::other)?;
        let suffix = format.map(|format| format!("-{}", format.suffix())).unwrap_or_default();
        let path = self.folder.join(format!("{image}.{random:016x}{suffix}"));
        let file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        let reserved = ReservedFile { file, path: Some(path), max_lengths };
        posix_fallocate(&reserved.file, 0, bytes.cast_signed()).map_err(io::Error::from)?;
        Ok(reserved)
    }

    /// Decrypts a snapshot into two empty files. A snapshot that turns out to be damaged is
    /// removed.
    pub(super) fn unpack(
        &self,
        stored_file: &SnapshotFile,
        snapshot: &[File; 2],
    ) -> io::Result<()> {
        let mut file = File::open(self.path(stored_file))?;
        let key = cipher(&stored_file.key)?;
        snapshot
            .iter()
            .zip(stored_file.lengths)
            .try_for_each(|(file, length)| file.set_len(length))?;
        let damaged = || {
            let _ = self.remove(stored_file);
            io::Error::new(ErrorKind::InvalidData, "its file on disk has been changed or damaged")
        };
        if file.metadata()?.len() != stored_file.records * RECORD as u64 {
            return Err(damaged());
        }
        let mut record = vec![0; RECORD];
        for number in 0..stored_file.records {
            file.read_exact(&mut record)?;
            let plain = key.open_in_place(nonce(number), Aad::empty(), &mut record);
            let ([which, at @ ..], block) = plain
                .ok()
                .and_then(|plain| plain.split_first_chunk::<HEADER>())
                .ok_or_else(damaged)?;
            let which = usize::from(*which);
            let at = u64::from_le_bytes(*at);
            let length = (stored_file.lengths[which] - at).min(BLOCK as u64) as usize;
            snapshot[which].write_all_at(&block[..length], at)?;
        }
        Ok(())
    }

    pub(super) fn has(&self, stored_file: &SnapshotFile) -> bool {
        self.path(stored_file).exists()
    }

    /// Removes a snapshot durably, so that not even a loss of power brings it back.
    pub(super) fn remove(&self, stored_file: &SnapshotFile) -> io::Result<()> {
        fs::remove_file(self.path(stored_file))?;
        File::open(&self.folder)?.sync_all()
    }

    /// Removes every snapshot that is not among `wanted`.
    pub fn keep_only<'a>(&self, wanted: impl Iterator<Item = &'a SnapshotRef>) -> io::Result<()> {
        let wanted: Vec<_> =
            wanted.map(|snapshot_ref| self.path(&snapshot_ref.stored_file)).collect();
        let paths =
            fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|file| file.path());
        paths.filter(|path| !wanted.contains(path)).try_for_each(fs::remove_file)
    }

    fn path(&self, stored_file: &SnapshotFile) -> PathBuf {
        self.folder.join(&stored_file.name)
    }
}

impl ReservedFile {
    /// Stores a snapshot's state and memory, durably.
    pub fn fill(mut self, snapshot: &[File; 2]) -> io::Result<SnapshotFile> {
        let mut key = [0; 32];
        let mut lengths = [0; 2];
        let mut records = 0;
        getrandom::fill(&mut key).map_err(io::Error::other)?;
        let cipher = cipher(&key)?;
        let mut record = Vec::with_capacity(RECORD);
        for (which, source) in snapshot.iter().enumerate() {
            let found = source.metadata()?;
            if !found.is_file() || found.len() > self.max_lengths[which] {
                return Err(io::Error::other("the VMM has not written a snapshot"));
            }
            lengths[which] = blocks::scan(source, |block, at| {
                record.clear();
                record.push(which as u8);
                record.extend_from_slice(&at.to_le_bytes());
                record.extend_from_slice(block);
                record.resize(HEADER + BLOCK, 0);
                let sealed =
                    cipher.seal_in_place_append_tag(nonce(records), Aad::empty(), &mut record);
                records += 1;
                sealed.map_err(io::Error::other).and_then(|()| self.file.write_all(&record))
            })?;
        }
        self.file.set_len(records * RECORD as u64)?;
        self.file.sync_all()?;
        // The file would otherwise stay in the host's page cache.
        let _ = posix_fadvise(&self.file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
        self.path
            .iter()
            .filter_map(|path| path.parent())
            .try_for_each(|up| File::open(up)?.sync_all())?;
        let name = self.path.take().and_then(|path| Some(path.file_name()?.to_str()?.to_owned()));
        Ok(SnapshotFile { name: name.unwrap_or_default(), key, lengths, records })
    }
}

impl Drop for ReservedFile {
    fn drop(&mut self) {
        self.path.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}

fn cipher(key: &[u8; 32]) -> io::Result<LessSafeKey> {
    UnboundKey::new(&AES_256_GCM, key).map(LessSafeKey::new).map_err(io::Error::other)
}

fn nonce(number: u64) -> Nonce {
    let mut bytes = [0; 12];
    bytes[4..].copy_from_slice(&number.to_be_bytes());
    Nonce::assume_unique_for_key(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESOURCES: ResourceLimits =
        ResourceLimits { memory_mb: 8, cpus: 1, processes: 1, disk_mb: 1, read_mb_s: 1 };
    const CANARY: &[u8] = b"a page's private words";

    fn files() -> [File; 2] {
        [(); 2].map(|()| tempfile::tempfile().unwrap())
    }

    fn stored() -> (tempfile::TempDir, SnapshotStore, SnapshotFile) {
        let folder = tempfile::tempdir().unwrap();
        let snapshot = files();
        let snapshots = SnapshotStore {
            folder: folder.path().into(),
            total_bytes: 40 << 20,
            disk_reserve: DiskReserve::default(),
        };
        snapshot[0].write_all_at(b"state", 0).unwrap();
        snapshot[1].write_all_at(&vec![0; 8 << 20], 0).unwrap();
        snapshot[1].write_all_at(CANARY, (5 << 20) - 3).unwrap();
        let stored_file =
            snapshots.reserve(Id(7), RESOURCES, None).unwrap().fill(&snapshot).unwrap();
        (folder, snapshots, stored_file)
    }

    #[test]
    fn a_snapshot_comes_back_whole_and_is_neither_readable_nor_padded_on_disk() {
        let (folder, snapshots, stored_file) = stored();
        let back = files();
        let on_disk = fs::read(snapshots.path(&stored_file)).unwrap();
        assert_eq!(on_disk.len(), 3 * RECORD);
        assert_eq!(memchr::memmem::find(&on_disk, &CANARY[3..]), None);
        assert_eq!(SnapshotStore::images(folder.path()), [Id(7)]);

        snapshots.unpack(&stored_file, &back).unwrap();
        let [state, memory] = back.map(|file| io::read_to_string(file).unwrap().into_bytes());
        assert_eq!((&state[..], memory.len()), (&b"state"[..], 8 << 20));
        assert_eq!(memchr::memmem::find(&memory, CANARY), Some((5 << 20) - 3));
    }

    #[test]
    fn a_changed_cut_or_reordered_file_is_refused_and_removed() {
        let changes: [fn(&mut Vec<u8>); 3] = [
            |bytes| bytes[RECORD + 100] ^= 1,
            |bytes| bytes.truncate(2 * RECORD),
            |bytes| bytes.rotate_left(RECORD),
        ];
        for change in changes {
            let (_folder, snapshots, stored_file) = stored();
            let mut bytes = fs::read(snapshots.path(&stored_file)).unwrap();
            change(&mut bytes);
            fs::write(snapshots.path(&stored_file), bytes).unwrap();
            assert_eq!(
                snapshots.unpack(&stored_file, &files()).unwrap_err().kind(),
                ErrorKind::InvalidData
            );
            assert!(!snapshots.has(&stored_file));
        }
    }

    #[test]
    fn room_is_counted_while_it_is_reserved_and_no_longer() {
        let (_folder, snapshots, _) = stored();
        let reserved = snapshots.reserve(Id(7), RESOURCES, None).unwrap();
        assert!(matches!(snapshots.reserve(Id(7), RESOURCES, None), Err(Error::OverDiskQuota(40))));
        drop(reserved);
        assert!(snapshots.reserve(Id(7), RESOURCES, None).is_ok());
    }
}
