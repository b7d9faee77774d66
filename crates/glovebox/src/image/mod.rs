//! `glovebox image`: builds the guest image from Debian's packages, and puts it in place.

mod bootstrap;
mod progress;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, anyhow, ensure};
use clap::Subcommand;
use glovebox_sandbox::image::{self, Id, Images, Manifest};
use nix::sys::stat::{Mode, umask};
use sha2::{Digest, Sha256};

use self::bootstrap::Recipe;
use self::progress::Progress;
use crate::config::{Config, DebianName};
use crate::data_dir::DataDir;
use crate::host::advice::Unavailable;
use crate::host::vmms;
use crate::text;

/// Where a build works, inside the folder of images.
const WORK: &str = "building";

/// Where `finish.sh` leaves the boot files, inside the new root.
const BOOT_FILES: &str = "boot/glovebox";

#[derive(Subcommand)]
pub enum Flags {
    /// Build the image, unless nothing in it would change. Running servers switch to it
    Build {
        /// A Debian package to add to those of image.packages; may be repeated
        #[arg(long, value_name = "NAME")]
        package: Vec<DebianName>,
        /// Build it even if nothing would change
        #[arg(long)]
        force: bool,
    },
    /// Show the current image
    Show {
        /// Print its whole manifest
        #[arg(long)]
        json: bool,
    },
}

pub fn run(flags: Flags, config: &Config) -> anyhow::Result<()> {
    let data = DataDir::locate(config)?;
    let folder = data.images(config)?;
    let paused = data.state().join(crate::data_dir::PAUSED);
    match flags {
        Flags::Build { package, force } => {
            build(&folder, &paused, &Recipe::new(&config.image, package), force)
        }
        Flags::Show { json } => show(&folder, json),
    }
}

fn show(folder: &Path, json: bool) -> anyhow::Result<()> {
    let image = Images::open(folder).and_then(|images| images.current());
    let image = image.map_err(|error| anyhow!("{}", Unavailable::no_image(error)))?;
    let Manifest { digest, suite, extra_packages, packages, .. } = &image.manifest;
    let mut rows = vec![vec!["digest".into(), digest.clone()], vec!["suite".into(), suite.clone()]];
    let notable = ["linux-image-cloud-amd64", "chromium", "nodejs", "python3"].into_iter();
    let version = |name: &str| Some(vec![name.into(), packages.get(name)?.clone()]);
    rows.extend(notable.chain(extra_packages.iter().map(String::as_str)).filter_map(version));
    Ok(text::print(if json {
        serde_json::to_string_pretty(&image.manifest)?
    } else {
        text::table(&rows)
    })?)
}

fn build(folder: &Path, paused: &Path, recipe: &Recipe, force: bool) -> anyhow::Result<()> {
    vmms::supported().map_err(|unavailable| anyhow!("{unavailable}"))?;
    ensure!(
        ["mmdebstrap", "mkfs.erofs"].iter().all(|tool| vmms::on_path(tool).is_some()),
        "tools are missing; run `sudo apt-get install mmdebstrap erofs-utils debian-archive-keyring uidmap`"
    );
    // Sandboxes read the image as other users.
    umask(Mode::from_bits_truncate(0o022));
    fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
    let lock =
        File::create(folder.join("build.lock")).with_context(|| folder.display().to_string())?;
    lock.try_lock().ok().context("another build is running in this folder")?;

    let progress = Progress::new(5);
    progress.step("Resolving packages");
    let resolved = recipe.resolve()?;
    let current = Images::open(folder)?.current().ok();
    if let Some(image) = current.filter(|image| image.manifest.inputs == resolved.digest && !force)
    {
        drop(progress);
        prune(folder, image.id, paused)?;
        return Ok(text::print(format!("The image {} is up to date.", image.id))?);
    }

    let work = folder.join(WORK);
    remove(&work)?;
    let made =
        assemble(&work, recipe, &resolved, &progress).and_then(|id| install(folder, &work, id));
    drop(progress);
    remove(&work)?;
    let id = made?;
    prune(folder, id, paused)?;
    Ok(text::print(format!("The image {id} is in place."))?)
}

fn assemble(
    work: &Path,
    recipe: &Recipe,
    resolved: &bootstrap::ResolvedPackages,
    progress: &Progress,
) -> anyhow::Result<Id> {
    let tree = work.join(image::TREE);
    let boot = work.join(image::TREE).join(BOOT_FILES);
    fs::create_dir_all(&tree)?;
    progress.step(&format!("Installing {} packages", resolved.packages));
    recipe.install(resolved, &tree, progress)?;

    progress.step("Making the initramfs");
    fs::write(
        work.join(image::INITRAMFS),
        glovebox_sandbox::vm::modules_archive(&boot.join("modules"))?,
    )?;
    for kernel in [image::BARE_KERNEL, image::PACKED_KERNEL] {
        fs::rename(boot.join(kernel), work.join(kernel))?;
    }
    let versions = fs::read_to_string(boot.join("versions"))?;
    fs::remove_dir_all(boot)?;

    progress.step("Packing the root");
    let mut pack = Command::new("mkfs.erofs");
    pack.args(["--quiet", "--all-root", "-zlz4", image::DISK, image::TREE]).current_dir(work);
    let packed = pack.output().context("running mkfs.erofs")?;
    ensure!(
        packed.status.success(),
        "mkfs.erofs failed: {}",
        String::from_utf8_lossy(&packed.stderr)
    );

    progress.step("Taking its digest");
    let mut files = BTreeMap::new();
    for name in [image::BARE_KERNEL, image::PACKED_KERNEL, image::INITRAMFS, image::DISK] {
        files.insert(name.to_owned(), protect_and_hash(&work.join(name))?);
    }
    let listing: String =
        files.iter().map(|(name, digest)| format!("{digest}  {name}\n")).collect();
    let version =
        |line: &str| line.split_once(' ').map(|(name, version)| (name.into(), version.into()));
    let manifest = Manifest {
        format: image::FORMAT,
        digest: hex::encode(Sha256::digest(listing)),
        inputs: resolved.digest.clone(),
        suite: recipe.suite.clone(),
        extra_packages: recipe.extra_packages.clone(),
        packages: versions.lines().filter_map(version).collect(),
        files,
    };
    fs::write(work.join(image::MANIFEST), serde_json::to_string_pretty(&manifest)? + "\n")?;
    nix::unistd::syncfs(File::open(work)?)?;
    Ok(Id(u64::from_str_radix(&manifest.digest[..16], 16)?))
}

/// Makes a file read-only, and returns its SHA-256.
fn protect_and_hash(path: &Path) -> io::Result<String> {
    fs::set_permissions(path, fs::Permissions::from_mode(0o444))?;
    let mut file = File::open(path)?;
    let mut digest = Sha256::new();
    let mut buffer = vec![0; 1 << 20];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(digest.finalize())),
            length => digest.update(&buffer[..length]),
        }
    }
}

/// Switches `current` in one step, so that a server sees the old image or the new one.
fn install(folder: &Path, work: &Path, id: Id) -> anyhow::Result<Id> {
    let target = folder.join(id.to_string());
    let link = folder.join("next");
    if !target.exists() {
        fs::rename(work, target)?;
    }
    let _ = fs::remove_file(&link);
    symlink(id.to_string(), &link)?;
    fs::rename(link, folder.join(image::CURRENT))?;
    Ok(id)
}

/// Removes the other images, apart from those of a running sandbox or of a machine in `paused`.
fn prune(folder: &Path, current: Id, paused: &Path) -> anyhow::Result<()> {
    let pinned = glovebox_sandbox::vm::SnapshotStore::images(paused);
    for path in fs::read_dir(folder)?.flatten().map(|entry| entry.path()) {
        let manifest = File::open(path.join(image::MANIFEST));
        let is_used = || manifest.as_ref().is_ok_and(|manifest| manifest.try_lock().is_err());
        if Id::of_name(&path).is_some_and(|id| id != current && !pinned.contains(&id)) && !is_used()
        {
            remove(&path)?;
        }
    }
    Ok(())
}

fn remove(folder: &Path) -> anyhow::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.with_context(|| format!("removing {}", folder.display())),
    }
}
