//! The requests and replies. Their serialized names are fixed, because a paused machine keeps the
//! agent that it was started with.

use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// The first frame of every connection, from host to guest.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    /// The host's [`VERSION`](crate::VERSION).
    pub version: u32,
    /// The channel key, once the guest is initialized. The agent refuses any other.
    pub key: Option<String>,
    /// What the connection is for.
    pub request: Request,
}

impl Hello {
    /// A hello of this build's version.
    pub fn new(request: Request) -> Self {
        Self { version: crate::VERSION, key: None, request }
    }
}

/// What the host asks of the agent.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Answers [`Reply::Done`].
    Ping,
    /// Has a virtual machine read the browser's files into its page cache.
    Prefetch {
        /// The most bytes to read.
        bytes: u64,
    },
    /// Gives a virtual machine its own identity and limits, once, before its workload starts.
    #[serde(rename = "adopt")]
    Initialize(MachineInit),
    /// Brings a virtual machine that has been on disk up to date.
    Refresh(EntropyAndTime),
    /// Has a virtual machine stop carrying its workload's stream, and answer [`Reply::Sent`].
    #[serde(rename = "let_go")]
    Detach {
        /// How many bytes of the stream the host has sent on the present connection.
        received: u64,
    },
    /// Continues the workload's stream on this connection, after [`Reply::Done`].
    #[serde(rename = "rejoin")]
    Reattach,
    /// Stops every process of the workload with a signal, or continues them.
    Freeze(bool),
    /// Waits until a virtual machine's workload connects to the proxy. After [`Reply::Accepted`] the
    /// connection carries that one.
    AcceptEgress,
    /// Has a virtual machine answer [`Reply::LimitHits`] now, and again at each change.
    WatchLimits,
    /// Starts the workload, once per sandbox. After [`Reply::Done`] the connection carries what
    /// the workload reads from descriptor 3 and writes to descriptor 4.
    Launch(Launch),
    /// Starts an interpreter as the workload, instead. After [`Reply::Done`] the connection carries
    /// its [`console`](crate::console).
    Interpret(Interpreter),
    /// Waits until code connects to [`HOST_SOCKET`](crate::layout::HOST_SOCKET). After
    /// [`Reply::Done`] the connection carries that one.
    AcceptHostCall,
    /// Answers [`Reply::Files`] with the regular files below [`FILES`](crate::layout::FILES).
    ListFiles,
    /// Answers [`Reply::File`] and then the file's bytes.
    GetFile {
        /// The file's path in the guest.
        path: String,
    },
    /// Like [`Request::GetFile`], and then removes the file.
    TakeFile {
        /// The file's path in the guest.
        path: String,
    },
    /// Answers [`Reply::Done`], reads the file's bytes, and answers again once it is stored.
    PutFile {
        /// The file's path in the guest.
        path: String,
        /// The file's length in bytes.
        size: u64,
        /// When the file was last changed, if it is not to be now.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        modified: Option<SystemTime>,
    },
    /// Removes a file.
    RemoveFile {
        /// The file's path in the guest.
        path: String,
    },
    /// Answers [`Reply::Exited`] when the workload has ended.
    Wait,
    /// Answers [`Reply::Text`] with the DevTools protocol description of a Chromium.
    DevtoolsProtocol {
        /// The Chromium's path in the guest.
        program: String,
    },
}

/// What a virtual machine gets afresh after every boot and every restore.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct MachineInit {
    /// The key that every later [`Hello`] must bring.
    pub key: String,
    /// The machine's `/etc/machine-id`, from which its host name comes too.
    pub machine_id: String,
    /// The machine's entropy and time.
    #[serde(rename = "refreshment")]
    pub entropy_and_time: EntropyAndTime,
    /// The machine's writable space, in MiB.
    pub disk_mb: u32,
    /// The most processes and threads of the workload.
    pub processes: u32,
}

/// The state that a snapshot makes stale, and that the host therefore sends again.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct EntropyAndTime {
    /// A seed for the kernel's random generator.
    pub entropy: [u8; 32],
    /// The host's time, in microseconds since the Unix epoch.
    pub unix_time_us: u64,
}

/// How to start the workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The program's path in the guest.
    pub program: String,
    /// The program's arguments.
    pub args: Vec<String>,
    /// Files to write first.
    pub files: Vec<GuestFile>,
}

/// How to start an interpreter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interpreter {
    /// The program.
    pub launch: Launch,
    /// The interpreter's environment variables, besides the usual ones.
    pub environment: Vec<(String, String)>,
    /// The memory that a virtual machine lets the interpreter have, in MiB.
    pub memory_mb: u32,
    /// Counts all of the interpreter's system calls, which makes each of them slow.
    pub count_calls: bool,
    /// Replaces memfds, which only a cgroup counts, with unnamed files that the host can measure.
    #[serde(default)]
    pub replace_memfds: bool,
}

/// A file in the guest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedFile {
    /// The file's path below the folder that was listed.
    pub path: String,
    /// The file's length in bytes.
    pub size: u64,
    /// A value that differs after any change to the file.
    pub version: (u64, i64, i64),
}

/// A small file for the workload's home.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GuestFile {
    /// The path, relative to [`HOME`](crate::layout::HOME).
    pub path: String,
    /// The content.
    #[serde(with = "base64_bytes")]
    pub content: Vec<u8>,
}

/// The agent's answer. The host treats it as hostile input.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// The request was carried out.
    Done,
    /// The workload has connected to the proxy, at this address.
    Accepted(std::net::Ipv4Addr),
    /// How many bytes of the workload's stream the guest has sent on the present connection.
    Sent(u64),
    /// The text that was asked for.
    Text(String),
    /// A file follows.
    File {
        /// The file's length in bytes.
        size: u64,
    },
    /// The files that were asked for.
    Files {
        /// The files, up to the agent's limit.
        files: Vec<ListedFile>,
        /// Whether `files` lists all of them.
        #[serde(rename = "is_whole")]
        is_complete: bool,
        /// The paths of links, special files and folders that cannot be read.
        #[serde(default)]
        skipped: Vec<String>,
    },
    /// The workload has ended.
    Exited(Exit),
    /// How often the guest's kernel has enforced each limit.
    LimitHits {
        /// Processes killed for memory.
        memory: u64,
        /// Processes or threads refused.
        processes: u64,
    },
    /// The request failed, for this reason.
    Failed(String),
}

/// How the workload ended, by the guest's own report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    /// The workload's exit code, if it exited by itself.
    pub code: Option<i32>,
    /// The signal that killed the workload, if one did.
    pub signal: Option<i32>,
    /// The end of the workload's standard error.
    pub log: String,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.signal, self.code) {
            (Some(signal), _) => write!(f, "was killed by signal {signal}"),
            (None, Some(code)) => write!(f, "exited with code {code}"),
            (None, None) => f.write_str("ended"),
        }
    }
}

mod base64_bytes {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
