//! Finds where this process may make cgroups.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use glovebox_sys::Context;
use nix::unistd::{getpid, getppid};

use super::{Controller, MemoryCgroup, Node, members};

/// A mounted hierarchy.
#[derive(Debug, PartialEq)]
struct Hierarchy {
    mount: PathBuf,
    /// The folder of the cgroup that this process is in.
    own: PathBuf,
}

/// Makes a cgroup called `name` for each controller, and says why where it cannot.
pub fn create(name: &str, parent: Option<&Path>) -> (Vec<Node>, Vec<(Controller, String)>) {
    let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let mut nodes = Vec::<Node>::new();
    let mut failures = Vec::new();
    let mut unified = Vec::new();
    for controller in Controller::ALL {
        let Some(hierarchy) = locate(&mounts, &membership, Some(controller.name())) else {
            unified.extend(Some(controller).filter(|wanted| wanted.layer().is_some()));
            continue;
        };
        let path = hierarchy.own.join(name);
        if let Some(node) = nodes.iter_mut().find(|node| node.path == path) {
            node.controllers.push(controller);
        } else if let Err(error) = fs::create_dir(&path) {
            failures.push((controller, format!("{}: {error}", hierarchy.own.display())));
        } else {
            nodes.push(Node { path, unified: false, controllers: vec![controller] });
        }
    }
    if unified.is_empty() {
        return (nodes, failures);
    }
    let made = locate(&mounts, &membership, None)
        .ok_or_else(|| io::Error::other("no cgroup file system is mounted"))
        .and_then(|hierarchy| choose_parent(&hierarchy, parent))
        .and_then(|parent| create_unified(&parent, name, &unified));
    for controller in unified {
        match &made {
            Ok(node) if node.controllers.contains(&controller) => {}
            Ok(_) => failures.push((controller, "its cgroup controller is not delegated".into())),
            Err(error) => failures.push((controller, error.to_string())),
        }
    }
    nodes.extend(made.ok());
    (nodes, failures)
}

/// The cgroup that accounts for this process's memory.
pub fn own_memory() -> Option<MemoryCgroup> {
    let mounts = fs::read_to_string("/proc/self/mountinfo").ok()?;
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    match locate(&mounts, &membership, Some(Controller::Memory.name())) {
        Some(hierarchy) => Some(MemoryCgroup { path: hierarchy.own, unified: false }),
        None => Some(MemoryCgroup { path: locate(&mounts, &membership, None)?.own, unified: true }),
    }
}

/// Version 2 gives controllers only to the children of the root or of a cgroup without processes.
fn choose_parent(hierarchy: &Hierarchy, configured: Option<&Path>) -> io::Result<PathBuf> {
    let is_root = |path: &Path| !path.join("cgroup.type").exists();
    match configured {
        Some(path) => Ok(path.to_owned()),
        None if is_root(&hierarchy.own) => Ok(hierarchy.own.clone()),
        None => match move_to_leaf(&hierarchy.own) {
            Ok(()) => Ok(hierarchy.own.clone()),
            Err(_) if is_root(&hierarchy.mount) && nix::unistd::geteuid().is_root() => {
                Ok(hierarchy.mount.clone())
            }
            Err(error) => Err(error),
        },
    }
}

/// Moves the launcher and the server one level down, if they have the cgroup to themselves.
fn move_to_leaf(own: &Path) -> io::Result<()> {
    let ours = [getpid().as_raw(), getppid().as_raw()];
    let present = members(own).context(own.display())?;
    if present.iter().any(|pid| !ours.contains(pid)) {
        return Err(io::Error::other(format!("other programs share {}", own.display())));
    }
    let leaf = own.join("server");
    fs::create_dir_all(&leaf).context(own.display())?;
    let procs = leaf.join("cgroup.procs");
    present.iter().try_for_each(|pid| fs::write(&procs, pid.to_string())).context(procs.display())
}

fn create_unified(parent: &Path, name: &str, wanted: &[Controller]) -> io::Result<Node> {
    let enable = |cgroup: &Path, controller: Controller| {
        fs::write(cgroup.join("cgroup.subtree_control"), format!("+{}", controller.name())).is_ok()
    };
    let path = parent.join(name);
    fs::create_dir(&path).context(parent.display())?;
    let usable = |controller: &Controller| {
        // A parent that we may not change can have the controller on already.
        enable(parent, *controller);
        enable(&path, *controller)
    };
    let controllers = wanted.iter().copied().filter(usable).collect();
    Ok(Node { path, unified: true, controllers })
}

/// The version 1 hierarchy of `controller`, or the version 2 one for `None`, from the texts of
/// `/proc/self/mountinfo` and `/proc/self/cgroup`.
fn locate(mounts: &str, membership: &str, controller: Option<&str>) -> Option<Hierarchy> {
    let lists = |list: &str| list.split(',').any(|name| name == controller.unwrap_or(""));
    let own = membership.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        lists(controllers).then_some(Path::new(path))
    })?;
    mounts.lines().rev().find_map(|line| {
        let (front, back) = line.split_once(" - ")?;
        let front: Vec<_> = front.split(' ').collect();
        let back: Vec<_> = back.split(' ').collect();
        let matches = match controller {
            Some(_) => back.first() == Some(&"cgroup") && lists(back.get(2)?),
            None => back.first() == Some(&"cgroup2"),
        };
        let root = front.get(3)?;
        let mount = PathBuf::from(front.get(4)?);
        let below = own.strip_prefix(root).ok().filter(|_| matches)?;
        Some(Hierarchy { own: mount.join(below).components().collect(), mount })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn own(mounts: &str, membership: &str, controller: Option<&str>) -> Option<String> {
        locate(mounts, membership, controller).map(|found| found.own.display().to_string())
    }

    #[test]
    fn version_2_is_found_under_systemd() {
        let mounts = "35 24 0:30 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate";
        let membership = "0::/system.slice/glovebox.service";
        assert_eq!(own(mounts, membership, Some("memory")), None);
        assert_eq!(
            own(mounts, membership, None).unwrap(),
            "/sys/fs/cgroup/system.slice/glovebox.service"
        );
    }

    #[test]
    fn version_1_is_found_in_a_container_that_sees_only_its_own_subtree() {
        let mounts = "1 0 0:1 /docker/ab /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n\
                      2 0 0:2 /docker/ab /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct";
        let membership = "3:cpuset:/docker/ab\n2:cpu,cpuacct:/docker/ab";
        assert_eq!(own(mounts, membership, Some("cpu")).unwrap(), "/sys/fs/cgroup/cpu,cpuacct");
        assert_eq!(own(mounts, membership, None), None);
    }
}
