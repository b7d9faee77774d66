//! The first process in a VMM's namespaces. It builds the VMM a root that exists only in
//! memory, starts it, and ends when the VMM or the server does, which kills all the rest.

mod initramfs;
pub mod paths;
mod qemu;
mod setup;

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use glovebox_protocol::layout;
use glovebox_sys::{Channel, Context, confine, process};
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::mount::MsFlags;
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, SFlag, mknod, umask};
use nix::unistd;
use serde::{Deserialize, Serialize};

pub use self::initramfs::modules_archive;
use self::paths::SHARED;
pub use self::setup::{FirecrackerSetup, MachineSpec, QemuSetup, Setup, StartMode, Vmm};
use crate::child::receive_spec;
use crate::codec::send;
use crate::staging::{self, MountSources, staged};
use crate::{ResourceLimits, image};

/// The argument for which the executable must call [`supervise`].
pub const MODE: &CStr = c"internal-vmm";

const KVM: &str = "/dev/kvm";

/// The root that the jailer makes of `--chroot-base-dir` and `--id`, relative to the staging
/// folder.
const JAILER_ROOT: &str = "firecracker/vm/root";

/// What the launcher tells a new supervisor. The message carries the files for joining its cgroups.
#[derive(Serialize, Deserialize)]
pub(crate) struct Spec {
    pub setup: Setup,
    pub machine_spec: MachineSpec,
    pub image: PathBuf,
    pub resources: ResourceLimits,
    /// The user to become. `None` means that the supervisor is in a user namespace instead.
    pub uid: Option<u32>,
}

/// What the supervisor tells the server. Success carries the shared folder and the console.
type Started = Result<(), String>;

/// Runs one VMM to its end.
pub fn supervise() -> io::Result<()> {
    let channel = Channel::from_stdin()?;
    let (console, mut console_writer) = io::pipe()?;
    match receive_spec(&channel).and_then(|spec| start(&spec, &console_writer)) {
        Ok(shared) => send(&channel, &Started::Ok(()), &[shared.as_fd(), console.as_fd()])?,
        Err(error) => send(&channel, &Started::Err(error.to_string()), &[]).and(Err(error))?,
    }
    drop(console);
    std::thread::spawn(move || {
        let _ = channel.receive();
        std::process::exit(0);
    });
    let (_, status) = process::reap().ok_or(io::ErrorKind::NotFound)?;
    writeln!(console_writer, "the VMM {}", process::describe_exit(status))
}

fn start(spec: &Spec, console: &PipeWriter) -> io::Result<File> {
    // The server must be able to connect to the VMM's sockets. Nobody else can reach them.
    umask(Mode::empty());
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    prctl::set_name(c"glovebox-vmm")?;
    let absent = || io::Error::other("that VMM is not installed");
    let run = |command: &mut Command| {
        let command = command.stdin(Stdio::null()).stdout(console.try_clone()?);
        command.stderr(console.try_clone()?).spawn().map(drop).context("starting the VMM")
    };
    if spec.machine_spec.vmm != Vmm::Firecracker {
        let qemu = spec.setup.qemu.as_ref().ok_or_else(absent)?;
        let shared = enter_own_root(spec, MountSources::open(&qemu.root)?)?;
        // The vsock daemon has no seccomp filter, so it inherits one from a short-lived thread.
        let filtered =
            || confine::restrict_system_calls().and_then(|()| run(&mut qemu::vsock_daemon(qemu)));
        std::thread::scope(|scope| scope.spawn(filtered).join())
            .map_err(|_| io::ErrorKind::Other)??;
        wait_for(Path::new(qemu::VHOST_SOCKET))?;
        return run(&mut qemu::command(qemu, spec)).map(|()| shared);
    }
    let firecracker = spec.setup.firecracker.as_ref().ok_or_else(absent)?;
    let mut sources = MountSources::open(&firecracker.root)?;
    let mut arguments = vec!["--api-sock".into(), format!("{SHARED}/{}", paths::API)];
    if let Some(filter) = &firecracker.seccomp_filter {
        sources.add(paths::SECCOMP_FILTER, filter)?;
        arguments.extend(["--seccomp-filter", paths::SECCOMP_FILTER].map(String::from));
    }
    arguments.extend(["--level", "Warn"].map(String::from));
    match spec.uid {
        Some(uid) => {
            let (shared, mut jailer) = prepare_jailer(spec, firecracker, sources, uid)?;
            run(jailer.args(arguments))?;
            give_up_privileges(spec.uid).map(|()| shared)
        }
        None => {
            let shared = enter_own_root(spec, sources)?;
            run(Command::new(&firecracker.program).args(arguments)).map(|()| shared)
        }
    }
}

/// Prepares the root for the jailer, which moves into it, makes the devices and changes user.
fn prepare_jailer(
    spec: &Spec,
    firecracker: &FirecrackerSetup,
    sources: MountSources,
    uid: u32,
) -> io::Result<(File, Command)> {
    let jailer =
        firecracker.jailer.as_ref().ok_or_else(|| io::Error::other("there is no jailer"))?;
    let mut programs = MountSources::default();
    programs.add("bin/jailer", jailer)?;
    programs.add("bin/firecracker", &firecracker.program)?;
    let shared = build_root(spec, sources, JAILER_ROOT)?;
    programs.mount_read_only()?;

    let mut command = Command::new("bin/jailer");
    let uid = uid.to_string();
    command.args(["--id", "vm", "--exec-file", "bin/firecracker", "--chroot-base-dir", "."]);
    command.args(["--uid", &uid, "--gid", &uid, "--resource-limit", "no-file=4096", "--"]);
    Ok((shared, command))
}

fn enter_own_root(spec: &Spec, sources: MountSources) -> io::Result<File> {
    let needs_kvm = spec.machine_spec.vmm != Vmm::QemuEmulated;
    let kvm = needs_kvm.then(|| fs::metadata(KVM).context(KVM)).transpose()?;
    // Root makes a device node that the new user owns. Anyone else must bind the host's.
    let host_kvm = (needs_kvm && spec.uid.is_none()).then_some(KVM);
    let devices = MountSources::at_same_paths(layout::DEVICES.into_iter().chain(host_kvm))?;
    let shared = build_root(spec, sources, ".")?;
    devices.mount()?;
    if let (Some(kvm), Some(uid)) = (kvm, spec.uid) {
        mknod(&staged(KVM), SFlag::S_IFCHR, Mode::S_IRUSR | Mode::S_IWUSR, kvm.rdev())?;
        chown(staged(KVM), Some(uid), Some(uid))?;
    }
    staging::enter()?;
    give_up_privileges(spec.uid).map(|()| shared)
}

/// Mounts `sources` and the guest's files in the folder `root` of a new staging folder.
fn build_root(spec: &Spec, mut sources: MountSources, root: &str) -> io::Result<File> {
    sources.add(paths::DISK, spec.image.join(image::DISK))?;
    let mut initramfs = None;
    if let StartMode::Restore(id) = spec.machine_spec.mode {
        for name in [paths::STATE, paths::MEMORY] {
            let file = open_untrusted(&spec.setup.templates.join(id.to_string()).join(name))?;
            sources.add_open(Path::new(paths::TEMPLATE).join(name), file);
        }
    } else if spec.machine_spec.mode != StartMode::Resume {
        let is_bare = spec.machine_spec.vmm == Vmm::Firecracker;
        let kernel = if is_bare { image::BARE_KERNEL } else { image::PACKED_KERNEL };
        sources.add(paths::KERNEL, spec.image.join(kernel))?;
        let modules = spec.image.join(image::INITRAMFS);
        initramfs = Some(initramfs::with_agent(&modules, &spec.setup.agent_libraries)?);
    }

    let size = spec.machine_spec.folder_mb(spec.resources);
    staging::begin(MsFlags::MS_NOSUID, &format!("size={size}m,nr_inodes=4096,mode=755"))?;
    fs::create_dir_all(Path::new(root).join(staged(SHARED)))?;
    unistd::chdir(root)?;
    sources.mount_read_only()?;
    initramfs.map_or(Ok(()), |bytes| fs::write(staged(paths::INITRAMFS), bytes))?;
    let shared = File::open(staged(SHARED))?;
    unistd::chdir(staging::STAGING_DIR)?;
    Ok(shared)
}

/// The server owns this path, and must not get root to open anything on its behalf.
fn open_untrusted(path: &Path) -> io::Result<OwnedFd> {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    let file = File::from(openat2(AT_FDCWD, path, how).context(path.display())?);
    match file.metadata()? {
        found if found.is_file() && found.mode() & 0o004 != 0 => Ok(file.into()),
        _ => Err(io::Error::other(format!("{} is not a readable file", path.display()))),
    }
}

fn give_up_privileges(uid: Option<u32>) -> io::Result<()> {
    uid.map_or(Ok(()), |id| confine::become_user(id, id))?;
    confine::drop_held_capabilities()?;
    prctl::set_no_new_privs()?;
    prctl::set_dumpable(false)?;
    Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)
}

/// Waits for `socket` to exist. There is no timeout here, because the server has one.
fn wait_for(socket: &Path) -> io::Result<()> {
    while !socket.exists() {
        if process::reap_ended().is_some() {
            return Err(io::Error::other("vhost-device-vsock did not start"));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
