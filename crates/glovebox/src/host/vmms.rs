//! Looks for KVM, Firecracker and QEMU.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use glovebox_sandbox::Root;
use glovebox_sandbox::vm::{FirecrackerSetup, QemuSetup};

use super::advice::{self, Unavailable};
use crate::config::Config;

/// The first Firecracker whose balloon takes free page reports.
const OLDEST_FIRECRACKER: [u32; 2] = [1, 14];

/// Where distributions keep QEMU's firmware and modules, below its prefix.
const QEMU_DATA: [&str; 5] =
    ["share/qemu", "share/seabios", "lib/qemu", "lib64/qemu", "lib/x86_64-linux-gnu/qemu"];

pub struct Vmms {
    pub kvm: Result<(), Unavailable>,
    pub firecracker: Result<Found<FirecrackerSetup>, Unavailable>,
    pub qemu: Result<Found<QemuSetup>, Unavailable>,
    /// What a snapshot depends on in this host and this executable.
    pub host_fingerprint: String,
}

pub struct Found<T> {
    pub setup: T,
    pub version: String,
}

impl Vmms {
    pub fn find(config: &Config) -> Self {
        let cpu = [cpu_info("model name"), cpu_info("flags")].concat();
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let agent =
            fs::metadata("/proc/self/exe").map(|own| (own.len(), own.mtime(), own.mtime_nsec()));
        Self {
            kvm: supported().and_then(|()| kvm()),
            firecracker: supported().and_then(|()| firecracker(config)),
            qemu: supported().and_then(|()| qemu(config)),
            host_fingerprint: format!("{cpu} {kernel} {agent:?}"),
        }
    }
}

/// Whether the processor can virtualise. Some hosts have `/dev/kvm` though it cannot, and no stock
/// kernel boots on them.
pub fn processor_virtualises() -> bool {
    cpu_info("flags").split(' ').any(|flag| matches!(flag, "vmx" | "svm"))
}

fn cpu_info(key: &str) -> String {
    let all = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    all.lines().find(|line| line.starts_with(key)).unwrap_or_default().into()
}

pub fn supported() -> Result<(), Unavailable> {
    cfg!(target_arch = "x86_64")
        .then_some(())
        .ok_or(Unavailable::new("microVMs need an x86-64 host", None))
}

fn kvm() -> Result<(), Unavailable> {
    match File::options().read(true).write(true).open("/dev/kvm").map_err(|error| error.kind()) {
        Ok(_) => Ok(()),
        Err(ErrorKind::PermissionDenied) => Err(Unavailable::new(
            "this user may not open /dev/kvm",
            Some("run `sudo usermod -aG kvm $USER` and log in again, or start Glovebox as root"),
        )),
        Err(_) => Err(Unavailable::new("there is no /dev/kvm", Some(advice::ENABLE_KVM))),
    }
}

fn firecracker(config: &Config) -> Result<Found<FirecrackerSetup>, Unavailable> {
    let settings = &config.firecracker;
    let remedy = advice::INSTALL_FIRECRACKER;
    let program = program(settings.path.as_deref(), "firecracker", remedy)?;
    let beside = Some(program.with_file_name("jailer")).filter(|path| path.exists());
    let jailer =
        || self::program(settings.jailer_path.as_deref().or(beside.as_deref()), "jailer", remedy);
    let jailer = nix::unistd::geteuid().is_root().then(jailer).transpose()?;

    let version = version(&program)?;
    let numbers =
        version.trim_start_matches("Firecracker v").split('.').map_while(|n| n.parse::<u32>().ok());
    if numbers.lt(OLDEST_FIRECRACKER) {
        return Err(Unavailable::new(format!("{version} is older than 1.14"), Some(remedy)));
    }
    let root = Root::for_programs(std::slice::from_ref(&program), &[])?;
    let seccomp_filter = settings.seccomp_filter.as_deref().map(std::path::absolute).transpose()?;
    Ok(Found { setup: FirecrackerSetup { program, jailer, seccomp_filter, root }, version })
}

fn qemu(config: &Config) -> Result<Found<QemuSetup>, Unavailable> {
    let install = "run `sudo apt-get install --no-install-recommends qemu-system-x86`";
    let qemu = program(config.qemu.path.as_deref(), "qemu-system-x86_64", install)?;
    let install = "run `cargo install --locked vhost-device-vsock`";
    let vsock_daemon = program(config.qemu.vsock_path.as_deref(), "vhost-device-vsock", install)?;
    let prefix = qemu.ancestors().nth(2).unwrap_or(&qemu);
    let root = Root::for_programs(
        &[qemu.clone(), vsock_daemon.clone()],
        &QEMU_DATA.map(|p| prefix.join(p)),
    )?;
    Ok(Found { version: version(&qemu)?, setup: QemuSetup { program: qemu, vsock_daemon, root } })
}

/// The configured program, else the one called `name` on the path.
fn program(configured: Option<&Path>, name: &str, remedy: &str) -> Result<PathBuf, Unavailable> {
    let Some(path) = configured.map(PathBuf::from).or_else(|| on_path(name)) else {
        return Err(Unavailable::new(format!("{name} is not on the PATH"), Some(remedy)));
    };
    path.canonicalize()
        .map_err(|error| Unavailable::new(format!("{}: {error}", path.display()), None))
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    let mut paths = std::env::split_paths(&folders).map(|folder| folder.join(name));
    paths.find(|path| path.is_absolute() && path.is_file())
}

fn version(program: &Path) -> Result<String, Unavailable> {
    let output = Command::new(program).arg("--version").env_clear().output();
    let first_line = |text: Vec<u8>| Some(String::from_utf8(text).ok()?.lines().next()?.to_owned());
    let version = output.ok().and_then(|output| first_line(output.stdout));
    version.ok_or_else(|| Unavailable::new(format!("{} does not run", program.display()), None))
}
