//! A thin client of Firecracker's API.

use std::{fs, io};

use glovebox_launcher::vmm::FirecrackerSetup;
use glovebox_launcher::vmm::paths::{DISK, INITRAMFS, KERNEL, MEMORY, SHARED, STATE, VSOCK};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::UnixStream;
use tokio_util::task::AbortOnDropHandle;

use crate::{ResourceLimits, guest};

const MAX_ANSWER: usize = 64 << 10;

/// The end of a BPF program that allows every call as soon as it has checked the architecture.
const ALLOWS_EVERYTHING: &[u8] = b"\x15\0\0\x01\xff\xff\xff\xff\x06\0\0\0\0\0\xff\x7f";

/// Whether Firecracker's filter allows everything, as that of a debug build or one for the GNU
/// target does. The kernel counts such a filter like any other, and shows its code only to
/// root.
pub fn has_empty_filter(setup: &FirecrackerSetup) -> bool {
    let bytes_with_filter = fs::read(setup.seccomp_filter.as_ref().unwrap_or(&setup.program));
    bytes_with_filter.is_ok_and(|bytes| memchr::memmem::find(&bytes, ALLOWS_EVERYTHING).is_some())
}

pub struct Api {
    sender: http1::SendRequest<Full<Bytes>>,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
    /// The id of Firecracker's process.
    pub pid: i32,
}

impl Api {
    pub async fn new(socket: UnixStream) -> io::Result<Self> {
        let pid = socket.peer_cred()?.pid().ok_or(io::ErrorKind::NotFound)?;
        let (sender, connection) =
            http1::handshake(TokioIo::new(socket)).await.map_err(io::Error::other)?;
        Ok(Self { sender, _connection: AbortOnDropHandle::new(tokio::spawn(connection)), pid })
    }

    /// Configures a machine that has a disk, a balloon and a vsock, and starts it.
    pub async fn boot(&mut self, resources: ResourceLimits, kernel_args: &str) -> io::Result<()> {
        let limit = json!({"size": u64::from(resources.read_mb_s) << 20, "refill_time": 1000});
        let steps = json!([
            ["/machine-config", {
                "vcpu_count": resources.cpus,
                "mem_size_mib": resources.memory_mb,
            }],
            ["/boot-source", {
                "kernel_image_path": KERNEL,
                "initrd_path": INITRAMFS,
                "boot_args": format!("pci=off {kernel_args}"),
            }],
            ["/drives/disk", {
                "drive_id": "disk",
                "path_on_host": DISK,
                "is_root_device": false,
                "is_read_only": true,
                "rate_limiter": {"bandwidth": limit},
            }],
            ["/balloon", {"amount_mib": 0, "deflate_on_oom": true, "free_page_reporting": true}],
            ["/vsock", {"guest_cid": 3, "uds_path": format!("{SHARED}/{VSOCK}")}],
            ["/actions", {"action_type": "InstanceStart"}],
        ]);
        for (path, body) in serde_json::from_value::<Vec<(String, Value)>>(steps)? {
            self.call(Method::PUT, &path, body).await?;
        }
        Ok(())
    }

    /// Stops the machine, and writes it to the shared folder. Firecracker supports only full
    /// snapshots in production.
    pub async fn snapshot(&mut self) -> io::Result<()> {
        self.call(Method::PATCH, "/vm", json!({"state": "Paused"})).await?;
        let body = json!({
            "snapshot_type": "Full",
            "snapshot_path": format!("{SHARED}/{STATE}"),
            "mem_file_path": format!("{SHARED}/{MEMORY}"),
        });
        self.call(Method::PUT, "/snapshot/create", body).await
    }

    /// Loads the snapshot in `folder`, whose memory file is mapped copy-on-write.
    pub async fn load(&mut self, folder: &str, and_resume: bool) -> io::Result<()> {
        let body = json!({
            "snapshot_path": format!("{folder}/{STATE}"),
            "mem_backend": {"backend_type": "File", "backend_path": format!("{folder}/{MEMORY}")},
            "resume_vm": and_resume,
        });
        self.call(Method::PUT, "/snapshot/load", body).await
    }

    pub async fn resume(&mut self) -> io::Result<()> {
        self.call(Method::PATCH, "/vm", json!({"state": "Resumed"})).await
    }

    async fn call(&mut self, method: Method, path: &str, body: Value) -> io::Result<()> {
        let request = Request::builder().method(method).uri(path).body(body.to_string().into());
        self.sender.ready().await.map_err(io::Error::other)?;
        let response = self.sender.send_request(request.map_err(io::Error::other)?).await;
        let (head, body) = response.map_err(io::Error::other)?.into_parts();
        let body =
            Limited::new(body, MAX_ANSWER).collect().await.map_err(io::Error::other)?.to_bytes();
        if head.status.is_success() {
            return Ok(());
        }
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let fault =
            guest::sanitize(answer["fault_message"].as_str().unwrap_or(head.status.as_str()));
        Err(io::Error::other(format!("Firecracker refused {path}: {fault}")))
    }
}
