//! The first process in a monitor's namespaces. It builds the monitor a root that exists only in
//! memory, starts it, and ends when the monitor or the server does, which kills all the rest.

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

use super::places::{self, SHARED};
use super::{FirecrackerSetup, Plan, Purpose, Setup, Vmm, initramfs, qemu};
use crate::channel::send;
use crate::launcher::receive_spec;
use crate::stage::{self, Parts, staged};
use crate::{Shape, image};

const KVM: &str = "/dev/kvm";

/// The root that the jailer makes of `--chroot-base-dir` and `--id`, relative to the stage.
const JAILER_ROOT: &str = "firecracker/vm/root";

/// What the launcher tells a new supervisor. It comes with the entrances of its cgroups.
#[derive(Serialize, Deserialize)]
pub struct Spec {
    pub setup: Setup,
    pub plan: Plan,
    pub image: PathBuf,
    pub shape: Shape,
    /// The user to become. `None` means that the supervisor is in a user namespace instead.
    pub uid: Option<u32>,
}

/// What it tells the server. Success comes with the shared folder and the console.
pub type Started = Result<(), String>;

/// Runs one virtual machine monitor to its end.
pub fn supervise() -> io::Result<()> {
    let door = Channel::from_stdin()?;
    let (console, mut console_writer) = io::pipe()?;
    match receive_spec(&door).and_then(|spec| start(&spec, &console_writer)) {
        Ok(shared) => send(&door, &Started::Ok(()), &[shared.as_fd(), console.as_fd()])?,
        Err(error) => send(&door, &Started::Err(error.to_string()), &[]).and(Err(error))?,
    }
    drop(console);
    std::thread::spawn(move || {
        let _ = door.receive();
        std::process::exit(0);
    });
    let (_, status) = process::reap().ok_or(io::ErrorKind::NotFound)?;
    writeln!(console_writer, "the monitor {}", process::fate(status))
}

fn start(spec: &Spec, console: &PipeWriter) -> io::Result<File> {
    // The server must be able to connect to the monitor's sockets. Nobody else can reach them.
    umask(Mode::empty());
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    prctl::set_name(c"glovebox-vmm")?;
    let absent = || io::Error::other("that monitor is not installed");
    let run = |command: &mut Command| {
        let command = command.stdin(Stdio::null()).stdout(console.try_clone()?);
        command.stderr(console.try_clone()?).spawn().map(drop).context("starting the monitor")
    };
    if spec.plan.vmm != Vmm::Firecracker {
        let qemu = spec.setup.qemu.as_ref().ok_or_else(absent)?;
        let shared = enter_own_root(spec, Parts::open(&qemu.root)?)?;
        // It has no filter of its own, so it inherits one from a thread that exists for that.
        let filtered =
            || confine::restrict_system_calls().and_then(|()| run(&mut qemu::vsock_daemon(qemu)));
        std::thread::scope(|scope| scope.spawn(filtered).join())
            .map_err(|_| io::ErrorKind::Other)??;
        wait_for(Path::new(qemu::VHOST_SOCKET))?;
        return run(&mut qemu::command(qemu, spec)).map(|()| shared);
    }
    let firecracker = spec.setup.firecracker.as_ref().ok_or_else(absent)?;
    let mut parts = Parts::open(&firecracker.root)?;
    let mut arguments = vec!["--api-sock".into(), format!("{SHARED}/{}", places::API)];
    if let Some(filter) = &firecracker.seccomp_filter {
        parts.add(places::SECCOMP_FILTER, filter)?;
        arguments.extend(["--seccomp-filter", places::SECCOMP_FILTER].map(String::from));
    }
    arguments.extend(["--level", "Warn"].map(String::from));
    match spec.uid {
        Some(uid) => {
            let (shared, mut jailer) = stage_for_jailer(spec, firecracker, parts, uid)?;
            run(jailer.args(arguments))?;
            give_up_privileges(spec.uid).map(|()| shared)
        }
        None => {
            let shared = enter_own_root(spec, parts)?;
            run(Command::new(&firecracker.program).args(arguments)).map(|()| shared)
        }
    }
}

/// The jailer does the rest: it moves into the root, makes the devices and changes user.
fn stage_for_jailer(
    spec: &Spec,
    firecracker: &FirecrackerSetup,
    parts: Parts,
    uid: u32,
) -> io::Result<(File, Command)> {
    let jailer =
        firecracker.jailer.as_ref().ok_or_else(|| io::Error::other("there is no jailer"))?;
    let mut programs = Parts::default();
    programs.add("bin/jailer", jailer)?;
    programs.add("bin/firecracker", &firecracker.program)?;
    let shared = furnish(spec, parts, JAILER_ROOT)?;
    programs.place_sealed()?;

    let (mut command, uid) = (Command::new("bin/jailer"), uid.to_string());
    command.args(["--id", "vm", "--exec-file", "bin/firecracker", "--chroot-base-dir", "."]);
    command.args(["--uid", &uid, "--gid", &uid, "--resource-limit", "no-file=4096", "--"]);
    Ok((shared, command))
}

fn enter_own_root(spec: &Spec, parts: Parts) -> io::Result<File> {
    let needs_kvm = spec.plan.vmm != Vmm::QemuEmulated;
    let kvm = needs_kvm.then(|| fs::metadata(KVM).context(KVM)).transpose()?;
    // Root makes a node of the new user's own. Anyone else has only the host's.
    let borrowed_kvm = (needs_kvm && spec.uid.is_none()).then_some(KVM);
    let devices = Parts::same_places(layout::DEVICES.into_iter().chain(borrowed_kvm))?;
    let shared = furnish(spec, parts, ".")?;
    devices.place()?;
    if let (Some(kvm), Some(uid)) = (kvm, spec.uid) {
        mknod(&staged(KVM), SFlag::S_IFCHR, Mode::S_IRUSR | Mode::S_IWUSR, kvm.rdev())?;
        chown(staged(KVM), Some(uid), Some(uid))?;
    }
    stage::enter()?;
    give_up_privileges(spec.uid).map(|()| shared)
}

/// Puts `parts` and the guest's files in the folder `root` of a new stage.
fn furnish(spec: &Spec, mut parts: Parts, root: &str) -> io::Result<File> {
    parts.add(places::DISK, spec.image.join(image::DISK))?;
    let mut initramfs = None;
    if let Purpose::Restore(id) = spec.plan.purpose {
        for name in [places::STATE, places::MEMORY] {
            let file = open_untrusted(&spec.setup.templates.join(id.to_string()).join(name))?;
            parts.add_open(Path::new(places::TEMPLATE).join(name), file);
        }
    } else if spec.plan.purpose != Purpose::Revive {
        let is_bare = spec.plan.vmm == Vmm::Firecracker;
        let kernel = if is_bare { image::BARE_KERNEL } else { image::PACKED_KERNEL };
        parts.add(places::KERNEL, spec.image.join(kernel))?;
        let modules = spec.image.join(image::INITRAMFS);
        initramfs = Some(initramfs::with_agent(&modules, &spec.setup.agent_libraries)?);
    }

    let size = spec.plan.folder_mb(spec.shape);
    stage::begin(MsFlags::MS_NOSUID, &format!("size={size}m,nr_inodes=4096,mode=755"))?;
    fs::create_dir_all(Path::new(root).join(staged(SHARED)))?;
    unistd::chdir(root)?;
    parts.place_sealed()?;
    initramfs.map_or(Ok(()), |bytes| fs::write(staged(places::INITRAMFS), bytes))?;
    let shared = File::open(staged(SHARED))?;
    unistd::chdir(stage::STAGE)?;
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

/// The server's deadline bounds this.
fn wait_for(socket: &Path) -> io::Result<()> {
    while !socket.exists() {
        if process::reap_ended().is_some() {
            return Err(io::Error::other("vhost-device-vsock did not start"));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
