//! Lists the calls that a review reports.

use super::Language;

/// Each rule, and its calls in Python, JavaScript and bash. A final `*` stands for anything.
const RISKS: [(&str, [&str; 3]); 6] = [
    (
        "review.process",
        [
            "subprocess.* os.system os.popen os.exec* os.spawn* os.posix_spawn* os.fork* os.kill* pty.*",
            "child_process.* cluster.fork process.kill",
            "kill killall pkill nohup setsid disown",
        ],
    ),
    (
        "review.network",
        [
            "socket.* urllib.request.* http.client.* requests.* httpx.* aiohttp.* ftplib.* smtplib.* \
             asyncio.open_connection",
            "fetch WebSocket net.* tls.* http.* https.* http2.* dgram.* dns.*",
            "curl wget nc ncat netcat socat ssh scp telnet ftp",
        ],
    ),
    (
        "review.dynamic_code",
        [
            "eval exec compile __import__ importlib.import_module pickle.load* marshal.load*",
            "eval Function vm.*",
            "eval sh bash",
        ],
    ),
    (
        "review.native_code",
        ["ctypes.* cffi.*", "process.dlopen process.binding", "insmod modprobe"],
    ),
    (
        "review.deletion",
        [
            "shutil.rmtree os.remove* os.unlink os.rmdir",
            "fs.rm* fs.unlink* fs.promises.rm* fs.promises.unlink fs/promises.rm* fs/promises.unlink",
            "rm shred dd mkfs*",
        ],
    ),
    (
        "review.privilege",
        [
            "os.setuid os.setgid os.chroot os.unshare os.setns",
            "process.setuid process.setgid",
            "sudo su chroot mount unshare nsenter",
        ],
    ),
];

/// Returns the rule that `call` falls under.
pub fn of(language: Language, call: &str) -> Option<&'static str> {
    let matches = |pattern: &str| {
        pattern.strip_suffix('*').map_or(call == pattern, |start| call.starts_with(start))
    };
    let is_among = |lists: &[&str; 3]| lists[language as usize].split_whitespace().any(matches);
    RISKS.iter().find(|(_, lists)| is_among(lists)).map(|(rule, _)| *rule)
}
