//! The guest images on this host, and which of them new sandboxes get.
//!
//! Each image is a folder that never changes, named by its digest, and `current` is a link to one.
//! Whoever uses an image holds a shared lock on its manifest, which keeps it from being removed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use glovebox_launcher::handle_path;
pub use glovebox_launcher::image::{BARE_KERNEL, DISK, INITRAMFS, Id, PACKED_KERNEL, TREE};
use glovebox_sys::Context;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Programs;

/// The layout of an image's folder that this build reads.
pub const FORMAT: u32 = 1;

/// The link to the image that new sandboxes get.
pub const CURRENT: &str = "current";
/// An image's [`Manifest`].
pub const MANIFEST: &str = "manifest.json";
/// How often a warm sandbox looks whether its image is still the current one.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// What an image holds, and what it was made from.
#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// The value of [`FORMAT`] when the image was built.
    pub format: u32,
    /// The SHA-256 of the lines `DIGEST  NAME` of `files`. The image's id is the beginning of this.
    pub digest: String,
    /// The SHA-256 of the recipe and of the package versions that it resolved to.
    pub inputs: String,
    /// The Debian release.
    pub suite: String,
    /// The packages that the operator added.
    pub extra_packages: Vec<String>,
    /// The SHA-256 of each file that a virtual machine boots from.
    pub files: BTreeMap<String, String>,
    /// The version of every package.
    pub packages: BTreeMap<String, String>,
}

/// The folder of images.
pub struct Images {
    /// The folder is held open, since the server may lose the right to walk to it.
    folder: File,
    latest: Mutex<Weak<Image>>,
}

/// An image that is in use.
pub struct Image {
    /// The image's id, which is also the name of its folder.
    pub id: Id,
    /// What the image holds.
    pub manifest: Manifest,
    _lock: File,
}

impl Images {
    /// Opens the folder, which need not hold an image yet.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { folder: File::open(path).context(path.display())?, latest: Mutex::default() })
    }

    /// Where the browsers are in every image.
    pub fn programs() -> Programs {
        Programs {
            headless: Some("/usr/lib/chromium/chromium-headless-shell".into()),
            full: Some("/usr/lib/chromium/chromium".into()),
        }
    }

    /// The image that new sandboxes get. [`io::ErrorKind::NotFound`] means that there is none.
    pub fn current(&self) -> io::Result<Arc<Image>> {
        let id = self.current_id()?;
        let mut latest = self.latest.lock();
        if let Some(image) = latest.upgrade().filter(|image| image.id == id) {
            return Ok(image);
        }
        let image = Arc::new(self.load(id).context(format_args!("the image {id}"))?);
        *latest = Arc::downgrade(&image);
        Ok(image)
    }

    /// Opens an image by its id, whether or not it is the current one.
    pub fn get(&self, id: Id) -> io::Result<Arc<Image>> {
        self.load(id).map(Arc::new).context(format_args!("the image {id}"))
    }

    /// Waits until `image` is no longer the current one.
    pub async fn replaced(&self, image: &Image) {
        while self.current_id().ok().is_none_or(|id| id == image.id) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn current_id(&self) -> io::Result<Id> {
        let target = match fs::read_link(self.path().join(CURRENT)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            outcome => Some(outcome.context("reading the folder of images")?),
        };
        let missing = || io::Error::new(io::ErrorKind::NotFound, "there is no guest image");
        target.and_then(|target| Id::of_name(&target)).ok_or_else(missing)
    }

    fn load(&self, id: Id) -> io::Result<Image> {
        let file = File::open(self.path().join(id.to_string()).join(MANIFEST))?;
        file.try_lock_shared()?;
        let manifest: Manifest = serde_json::from_reader(io::BufReader::new(&file))?;
        if manifest.format != FORMAT {
            return Err(io::Error::other("another version built it; run `glovebox image build`"));
        }
        Ok(Image { id, manifest, _lock: file })
    }

    fn path(&self) -> PathBuf {
        handle_path(&self.folder)
    }
}
