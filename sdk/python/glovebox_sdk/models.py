"""Generated from docs/openapi.json by `cargo xtask openapi`. Do not edit."""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict


class ActionEvent(TypedDict):
    action: str
    detail: str
    error: NotRequired[str | None]
    type: Literal["action"]
    via: str
    time: str


class ApprovalAnswer(TypedDict):
    approve: bool


class ApprovalRequestedEvent(TypedDict):
    approval_id: str
    method: str
    rule: str
    type: Literal["approval_requested"]
    url: str
    time: str


ApprovalState: TypeAlias = Literal[
    "waiting", "approved", "refused", "expired", "withdrawn"
]


class ApprovalStatus(TypedDict):
    id: str
    method: str
    state: ApprovalState
    url: str


Audit: TypeAlias = Literal["metadata", "arguments"]


class AuditChain(TypedDict):
    first: int
    head: str
    last: int
    node: str
    tenant: str


AuditRecord: TypeAlias = dict[str, Any]


class BackStep(TypedDict):
    type: Literal["back"]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class Bounds(TypedDict):
    height: float
    width: float
    x: float
    y: float


Browser: TypeAlias = Literal["headless", "full"]


Button: TypeAlias = Literal["left", "right", "middle"]


class ChainBreak(TypedDict):
    detail: str
    hash: str | None
    node: str | None
    seq: int | None
    tenant: str | None


class CheckStep(TypedDict):
    checked: NotRequired[bool | None]
    ref: str
    type: Literal["check"]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class Checkpoint(TypedDict):
    created_at: str
    id: str
    left_out: NotRequired[list[str]]
    name: str
    session_id: str
    size: int


class CheckpointCreatedEvent(TypedDict):
    checkpoint_id: str
    request_id: str
    type: Literal["checkpoint_created"]
    time: str


class ClientConnectedEvent(TypedDict):
    request_id: str
    type: Literal["client_connected"]
    time: str


class ClientDisconnectedEvent(TypedDict):
    request_id: str
    type: Literal["client_disconnected"]
    time: str


class ClientDroppedEvent(TypedDict):
    detail: str
    request_id: str
    rule: str
    type: Literal["client_dropped"]
    time: str


class CodeRanEvent(TypedDict):
    fell_back_from: NotRequired[str | None]
    isolation: str
    rule: NotRequired[str | None]
    run_id: str
    success: bool
    type: Literal["code_ran"]
    time: str


class ComputerRequest(TypedDict):
    anthropic: NotRequired[dict[str, Any] | None]
    confirmed: NotRequired[bool]
    gemini: NotRequired[dict[str, Any] | None]
    openai: NotRequired[dict[str, Any] | None]


class ConnectToSessionQuery(TypedDict):
    ends_session: NotRequired[bool]
    apiKey: NotRequired[str]


class ConsoleMessage(TypedDict):
    level: str
    text: str
    url: str


class ControlReleasedEvent(TypedDict):
    handed_back: bool
    link: str
    request_id: str
    type: Literal["control_released"]
    time: str


class ControlTakenEvent(TypedDict):
    link: str
    request_id: str
    type: Literal["control_taken"]
    time: str


class Cut(TypedDict):
    results: int
    stderr_bytes: int
    stdout_bytes: int


class Denial(TypedDict):
    advice: NotRequired[str | None]
    detail: str
    host: str
    port: int
    request: NotRequired[str | None]
    request_id: str
    rule: str


class Dialog(TypedDict):
    default_value: NotRequired[str]
    message: str
    type: str


class DialogStep(TypedDict):
    accept: bool
    text: NotRequired[str | None]
    type: Literal["dialog"]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class Difference(TypedDict):
    action: str
    diff: str
    step: int
    what: str


DocumentFormat: TypeAlias = Literal["pdf", "xlsx", "docx"]


class DocumentPage(TypedDict):
    number: int
    sheet: NotRequired[str | None]
    text: str


class DocumentPictureQuery(TypedDict):
    path: NotRequired[str]
    ref: NotRequired[str]
    page: NotRequired[int]
    max_tokens: NotRequired[int]


class DocumentQuery(TypedDict):
    path: NotRequired[str]
    ref: NotRequired[str]
    page: NotRequired[int]
    max_tokens: NotRequired[int]


class DownloadFailedEvent(TypedDict):
    detail: str
    name: str
    request_id: str
    rule: NotRequired[str | None]
    type: Literal["download_failed"]
    time: str


class DownloadSavedEvent(TypedDict):
    path: str
    size: int
    type: Literal["download_saved"]
    time: str


DownloadState: TypeAlias = Literal["running", "saved", "failed"]


class DragStep(TypedDict):
    delay_ms: NotRequired[int | None]
    dx: NotRequired[float | None]
    dy: NotRequired[float | None]
    ref: NotRequired[str | None]
    to_ref: NotRequired[str | None]
    type: Literal["drag"]
    x: NotRequired[float | None]
    y: NotRequired[float | None]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


EndReason: TypeAlias = Literal[
    "deleted",
    "timeout",
    "idle_timeout",
    "disconnected",
    "browser_closed",
    "browser_crashed",
    "browser_unresponsive",
    "out_of_memory",
    "protocol_violation",
    "sandbox_failed",
    "server_shutdown",
    "rolled_back",
    "server_crashed",
    "node_lost",
]


class ErasePayloadsQuery(TypedDict):
    payload_sha256: NotRequired[str]
    session_id: NotRequired[str]
    run_id: NotRequired[str]
    kernel_id: NotRequired[str]
    request_id: NotRequired[str]
    hash: NotRequired[str]
    type: NotRequired[str]
    host: NotRequired[str]
    secret: NotRequired[str]
    actor: NotRequired[str]
    since: NotRequired[str]
    until: NotRequired[str]
    tenant: NotRequired[str]
    limit: NotRequired[int]
    cursor: NotRequired[str]


class Erased(TypedDict):
    erased: int


ErrorType: TypeAlias = Literal[
    "EXECUTION_ERROR", "TIMEOUT", "RESOURCE_LIMIT", "SECURITY_VIOLATION"
]


class EvaluateStep(TypedDict):
    expression: str
    ref: NotRequired[str | None]
    type: Literal["evaluate"]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class EventsTruncatedEvent(TypedDict):
    detail: str
    request_id: str
    rule: str
    type: Literal["events_truncated"]
    time: str


class Exception(TypedDict):
    name: str
    traceback: str
    value: str


class ExportAuditQuery(TypedDict):
    payload_sha256: NotRequired[str]
    session_id: NotRequired[str]
    run_id: NotRequired[str]
    kernel_id: NotRequired[str]
    request_id: NotRequired[str]
    hash: NotRequired[str]
    type: NotRequired[str]
    host: NotRequired[str]
    secret: NotRequired[str]
    actor: NotRequired[str]
    since: NotRequired[str]
    until: NotRequired[str]
    tenant: NotRequired[str]
    limit: NotRequired[int]
    cursor: NotRequired[str]


class ExportProfileQuery(TypedDict):
    version: NotRequired[int]


class Field(TypedDict):
    ref: str
    value: Any


class FileEntry(TypedDict):
    path: str
    size: int


class FileList(TypedDict):
    items: list[FileEntry]


class FillStep(TypedDict):
    fields: list[Field]
    type: Literal["fill"]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class Finding(TypedDict):
    call: str
    line: int
    rule: str


class ForwardStep(TypedDict):
    type: Literal["forward"]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class Geolocation(TypedDict):
    accuracy: NotRequired[float]
    latitude: float
    longitude: float


GraphQlOperation: TypeAlias = Literal["query", "mutation", "subscription"]


class HoverStep(TypedDict):
    ref: NotRequired[str | None]
    type: Literal["hover"]
    x: NotRequired[float | None]
    y: NotRequired[float | None]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class HttpHeader(TypedDict):
    name: str
    value: str


class HttpMessage(TypedDict):
    body: NotRequired[str | None]
    body_left_out: NotRequired[str | None]
    headers: list[HttpHeader]


HumanOutcome: TypeAlias = Literal[
    "handed_back", "disconnected", "in_control", "timeout"
]


class HumanRequest(TypedDict):
    reason: str
    timeout_s: NotRequired[int | None]


class HumanRequestedEvent(TypedDict):
    reason: str
    request_id: str
    type: Literal["human_requested"]
    time: str


Isolation: TypeAlias = Literal["shared", "process", "jail", "microvm"]


class KeyDownStep(TypedDict):
    key: str
    type: Literal["key_down"]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


KeyScope: TypeAlias = Literal[
    "sessions",
    "cdp",
    "exec",
    "approve",
    "tools",
    "secrets",
    "profiles",
    "audit",
    "audit_payloads",
    "audit_erase",
    "metrics",
]


class KeyUpStep(TypedDict):
    key: str
    type: Literal["key_up"]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


Language: TypeAlias = Literal["python", "javascript", "bash"]


Level: TypeAlias = Literal["low", "medium", "high"]


LinkAccess: TypeAlias = Literal["view", "control"]


class ListCheckpointsQuery(TypedDict):
    session_id: NotRequired[str]


class ListEventsQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]


class ListSessionsQuery(TypedDict):
    q: NotRequired[str]
    end_reason: NotRequired[
        Literal[
            "deleted",
            "timeout",
            "idle_timeout",
            "disconnected",
            "browser_closed",
            "browser_crashed",
            "browser_unresponsive",
            "out_of_memory",
            "protocol_violation",
            "sandbox_failed",
            "server_shutdown",
            "rolled_back",
            "server_crashed",
            "node_lost",
        ]
    ]
    since: NotRequired[str]
    until: NotRequired[str]
    state: NotRequired[Literal["running", "paused", "ended"]]
    limit: NotRequired[int]
    cursor: NotRequired[str]


class LoginStep(TypedDict):
    password: str
    type: Literal["login"]
    username: str
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class MissingLayer(TypedDict):
    layer: str
    reason: str


Modifier: TypeAlias = Literal["Alt", "Control", "Meta", "Shift"]


class MouseDownStep(TypedDict):
    button: NotRequired[Button]
    ref: NotRequired[str | None]
    type: Literal["mouse_down"]
    x: NotRequired[float | None]
    y: NotRequired[float | None]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class MouseUpStep(TypedDict):
    button: NotRequired[Button]
    ref: NotRequired[str | None]
    type: Literal["mouse_up"]
    x: NotRequired[float | None]
    y: NotRequired[float | None]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class NamedValue(TypedDict):
    name: str
    value: str


class NavigateStep(TypedDict):
    type: Literal["navigate"]
    url: str
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class NetworkDeniedEvent(TypedDict):
    detail: str
    host: str
    port: int
    request: NotRequired[str | None]
    request_id: str
    rule: str
    type: Literal["network_denied"]
    time: str


class NetworkFailedEvent(TypedDict):
    detail: str
    host: str
    port: int
    type: Literal["network_failed"]
    time: str


class NetworkRequest(TypedDict):
    error: NotRequired[str | None]
    index: int
    method: str
    status: NotRequired[int | None]
    type: str
    url: str


class NetworkRules(TypedDict):
    allow: NotRequired[list[str]]
    deny: NotRequired[list[str]]


class NewCall(TypedDict):
    arguments: NotRequired[dict[str, Any]]


class NewCheckpoint(TypedDict):
    name: NotRequired[str | None]


class NewKernel(TypedDict):
    idle_timeout_s: NotRequired[int | None]
    language: Language
    memory_mb: NotRequired[int | None]
    min_isolation: NotRequired[Isolation | None]
    pause_after_s: NotRequired[int | None]
    session_id: NotRequired[str | None]
    tier: NotRequired[Level | None]


class NewKey(TypedDict):
    expires_in_s: NotRequired[int | None]
    name: NotRequired[str | None]
    scopes: NotRequired[list[KeyScope] | None]
    tenant: NotRequired[str | None]


class NewLink(TypedDict):
    access: NotRequired[LinkAccess | None]
    timeout_s: NotRequired[int | None]


class NewReplay(TypedDict):
    force: NotRequired[bool]
    id: str


class NewVerification(TypedDict):
    heads: NotRequired[list[str]]
    tenant: NotRequired[str | None]


class Node(TypedDict):
    box: NotRequired[Bounds | None]
    depth: int
    hint: NotRequired[str | None]
    name: str
    ref: NotRequired[str | None]
    role: str
    states: list[str]
    unseen: NotRequired[str | None]
    url: NotRequired[str | None]
    value: NotRequired[str | None]


class NoteLeftEvent(TypedDict):
    link: str
    note: str
    type: Literal["note_left"]
    time: str


class OpenTunnelQuery(TypedDict):
    expose: NotRequired[str]


class OpenViewerQuery(TypedDict):
    viewer_id: NotRequired[str]


class PauseFailedEvent(TypedDict):
    detail: str
    request_id: str
    rule: NotRequired[str | None]
    type: Literal["pause_failed"]
    time: str


class Presence(TypedDict):
    human_in_control: bool
    human_requested: str | None
    viewers: int


class PressStep(TypedDict):
    count: NotRequired[int | None]
    delay_ms: NotRequired[int | None]
    key: str
    ref: NotRequired[str | None]
    type: Literal["press"]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class Problem(TypedDict):
    code: str
    detail: str
    request_id: str
    rule: NotRequired[str | None]
    status: int
    title: str
    type: str


class Profile(TypedDict):
    name: str
    saved_at: str
    session_id: NotRequired[str | None]
    size: int
    version: int


class ProfileNotSavedEvent(TypedDict):
    detail: str
    name: str
    request_id: str
    rule: NotRequired[str | None]
    type: Literal["profile_not_saved"]
    time: str


class ProfileSavedEvent(TypedDict):
    name: str
    request_id: str
    type: Literal["profile_saved"]
    version: int
    time: str


class ProxyParts(TypedDict):
    bypass: NotRequired[list[str]]
    password: NotRequired[str | None]
    server: str
    username: NotRequired[str | None]


class ReachedHost(TypedDict):
    first_reached_at: str
    host: str
    port: int


class RecordingStartedEvent(TypedDict):
    type: Literal["recording_started"]
    time: str


class RecordingStoppedEvent(TypedDict):
    detail: str
    request_id: str
    rule: NotRequired[str | None]
    type: Literal["recording_stopped"]
    time: str


class ReloadStep(TypedDict):
    type: Literal["reload"]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class Replay(TypedDict):
    differences: list[Difference]
    id: str
    notes: list[str]
    steps: int


class ResizeStep(TypedDict):
    height: int
    type: Literal["resize"]
    width: int
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class ResourceLimitEvent(TypedDict):
    count: int
    detail: str
    request_id: str
    rule: str
    type: Literal["resource_limit"]
    time: str


ResourceType: TypeAlias = Literal["image", "media", "font", "stylesheet", "script"]


class Rollback(TypedDict):
    checkpoint_id: str


class RolledBackEvent(TypedDict):
    checkpoint_id: str
    request_id: str
    type: Literal["rolled_back"]
    time: str


class RunOutcome(TypedDict):
    cpu_time_ms: int
    denied: list[Denial]
    denied_syscalls: dict[str, int]
    detail: NotRequired[str | None]
    error_type: NotRequired[ErrorType | None]
    execution_time_ms: int
    exit_code: NotRequired[int | None]
    files: list[FileEntry]
    files_lost: NotRequired[list[str]]
    kernel_ended: NotRequired[bool]
    peak_memory_mb: int
    request_id: NotRequired[str | None]
    rule: NotRequired[str | None]
    success: bool
    syscalls: NotRequired[dict[str, int]]


ScopeAction: TypeAlias = Literal["allow", "ask", "deny"]


class ScopeNarrowedEvent(TypedDict):
    request_id: str
    type: Literal["scope_narrowed"]
    time: str


class ScopeRule(TypedDict):
    form: NotRequired[dict[str, Any]]
    graphql: NotRequired[GraphQlOperation | None]
    host: str
    json: NotRequired[dict[str, Any]]
    methods: NotRequired[list[str] | None]
    path: NotRequired[str | None]
    query: NotRequired[dict[str, Any]]
    then: ScopeAction


class ScopeWouldStopEvent(TypedDict):
    detail: str
    host: str
    port: int
    request: str
    request_id: str
    rule: str
    type: Literal["scope_would_stop"]
    time: str


class ScreenshotQuery(TypedDict):
    ref: NotRequired[str]
    full_page: NotRequired[bool]
    scale: NotRequired[float]
    refs: NotRequired[bool]
    format: NotRequired[Literal["png", "jpeg", "webp"]]


class ScrollStep(TypedDict):
    dx: NotRequired[float | None]
    dy: NotRequired[float | None]
    ref: NotRequired[str | None]
    type: Literal["scroll"]
    x: NotRequired[float | None]
    y: NotRequired[float | None]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class SearchAuditQuery(TypedDict):
    payload_sha256: NotRequired[str]
    session_id: NotRequired[str]
    run_id: NotRequired[str]
    kernel_id: NotRequired[str]
    request_id: NotRequired[str]
    hash: NotRequired[str]
    type: NotRequired[str]
    host: NotRequired[str]
    secret: NotRequired[str]
    actor: NotRequired[str]
    since: NotRequired[str]
    until: NotRequired[str]
    tenant: NotRequired[str]
    limit: NotRequired[int]
    cursor: NotRequired[str]


class SecretField(TypedDict):
    method: str
    name: str
    path: str


SecretMode: TypeAlias = Literal["proxy", "type", "totp", "client_certificate"]


class SecretSummary(TypedDict):
    allow_scripts: NotRequired[bool]
    methods: NotRequired[list[str]]
    paths: NotRequired[list[str]]
    field: NotRequired[SecretField | None]
    header: NotRequired[str | None]
    hosts: list[str]
    mode: SecretMode
    name: str
    placeholder: str
    source: str


class SecretUseLimits(TypedDict):
    allow_scripts: NotRequired[bool]
    methods: NotRequired[list[str]]
    paths: NotRequired[list[str]]


class SecretUsedEvent(TypedDict):
    host: str
    mode: str
    name: str
    port: int
    request_id: str
    type: Literal["secret_used"]
    time: str


class SelectStep(TypedDict):
    ref: str
    type: Literal["select"]
    values: list[str]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class SessionEndedEvent(TypedDict):
    detail: str
    end_reason: EndReason
    request_id: str
    type: Literal["session_ended"]
    time: str


class SessionPausedEvent(TypedDict):
    on_disk: bool
    request_id: str
    type: Literal["session_paused"]
    time: str


class SessionResumedEvent(TypedDict):
    request_id: str
    type: Literal["session_resumed"]
    time: str


class SessionStartedEvent(TypedDict):
    request_id: str
    type: Literal["session_started"]
    time: str


class ShowRunQuery(TypedDict):
    wait_s: NotRequired[int]


class Snapshot(TypedDict):
    dialog: NotRequired[Dialog | None]
    next_cursor: str | None
    nodes: NotRequired[list[Node] | None]
    status: NotRequired[int | None]
    text: str
    title: str
    truncated: bool
    url: str


class SnapshotQuery(TypedDict):
    max_tokens: NotRequired[int]
    cursor: NotRequired[str]
    filter: NotRequired[Literal["all", "interactive"]]
    ref: NotRequired[str]
    depth: NotRequired[int]
    find: NotRequired[str]
    format: NotRequired[Literal["text", "json", "markdown"]]


Start: TypeAlias = Literal["warm", "cold"]


State: TypeAlias = Literal["running", "paused", "ended"]


class StateLeftOutEvent(TypedDict):
    detail: str
    type: Literal["state_left_out"]
    time: str


class Status(TypedDict):
    backend: str
    browser_version: str
    draining: bool
    emulated: bool
    isolation: Isolation
    missing_layers: list[MissingLayer]
    node: str | None
    pool_ready: int
    pool_size: int
    sessions_max: int
    sessions_paused: int
    sessions_running: int
    version: str


class StepResult(TypedDict):
    code: NotRequired[str | None]
    detail: NotRequired[str | None]
    ok: bool
    result: NotRequired[Any]
    rule: NotRequired[str | None]


class StreamFailedEvent(TypedDict):
    detail: str
    request_id: str
    rule: str
    type: Literal["stream_failed"]
    time: str


class SuggestScopeQuery(TypedDict):
    writes: NotRequired[Literal["allow", "ask", "deny"]]


class Tab(TypedDict):
    current: bool
    index: int
    title: str
    url: str


TabAction: TypeAlias = Literal["list", "new", "select", "close"]


class TabsStep(TypedDict):
    action: NotRequired[TabAction]
    index: NotRequired[int | None]
    type: Literal["tabs"]
    url: NotRequired[str | None]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class Target(TypedDict):
    description: str
    id: str
    title: str
    type: str
    url: str
    webSocketDebuggerUrl: str


class ToolOptions(TypedDict):
    audit: NotRequired[Audit]
    description: NotRequired[str]
    input_schema: NotRequired[dict[str, Any]]
    name: NotRequired[str]
    network: NotRequired[dict[str, Any] | None]
    secrets: NotRequired[list[str]]
    tier: NotRequired[Level | None]
    timeout_s: NotRequired[int | None]


class TunnelClosedEvent(TypedDict):
    reached: list[str]
    request_id: str
    type: Literal["tunnel_closed"]
    time: str


class TunnelOpenedEvent(TypedDict):
    addresses: list[str]
    request_id: str
    type: Literal["tunnel_opened"]
    time: str


class TypeStep(TypedDict):
    ref: NotRequired[str | None]
    slowly: NotRequired[bool]
    submit: NotRequired[bool]
    text: str
    type: Literal["type"]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class UploadFileQuery(TypedDict):
    modified: NotRequired[str]


class UploadStep(TypedDict):
    paths: list[str]
    ref: NotRequired[str | None]
    type: Literal["upload"]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class Uploaded(TypedDict):
    path: str


class UsageSamples(TypedDict):
    cpu_ms: list[int | None]
    memory_kb: list[int | None]
    received_bytes: list[int]
    sent_bytes: list[int]
    t_ms: list[int]


class Verification(TypedDict):
    broken: ChainBreak | None
    chains: list[AuditChain]
    ok: bool
    records: int


Version = TypedDict(
    "Version",
    {
        "Browser": str,
        "Protocol-Version": str,
        "User-Agent": str,
        "V8-Version": str,
        "WebKit-Version": str,
        "webSocketDebuggerUrl": str,
    },
)


class Viewport(TypedDict):
    height: int
    width: int


class WaitStep(TypedDict):
    text: NotRequired[str | None]
    text_gone: NotRequired[str | None]
    time_ms: NotRequired[int | None]
    type: Literal["wait"]
    url: NotRequired[str | None]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class ApiKey(TypedDict):
    created_at: str
    expires_at: NotRequired[str | None]
    id: str
    name: str
    revoked_at: NotRequired[str | None]
    scopes: list[KeyScope]
    tenant: str


class Approval(TypedDict):
    body: str
    body_base64: NotRequired[str | None]
    created_at: str
    detail: str
    expires_at: str
    form: list[NamedValue]
    headers: list[NamedValue]
    id: str
    json: list[NamedValue]
    method: str
    query: list[NamedValue]
    rule: str
    run_id: str | None
    session_id: str | None
    url: str


class ApprovalEndedEvent(TypedDict):
    approval_id: str
    state: ApprovalState
    type: Literal["approval_ended"]
    time: str


class Binding(TypedDict):
    allow_scripts: NotRequired[bool]
    methods: NotRequired[list[str]]
    paths: NotRequired[list[str]]
    field: NotRequired[SecretField | None]
    header: NotRequired[str | None]
    hosts: list[str]
    mode: SecretMode


class Called(TypedDict):
    fell_back_from: NotRequired[Isolation | None]
    isolation: Isolation
    language: Language
    missing_layers: list[MissingLayer]
    start: Start
    tier: Level
    cpu_time_ms: int
    denied: list[Denial]
    denied_syscalls: dict[str, int]
    detail: NotRequired[str | None]
    error_type: NotRequired[ErrorType | None]
    execution_time_ms: int
    exit_code: NotRequired[int | None]
    files: list[FileEntry]
    files_lost: NotRequired[list[str]]
    kernel_ended: NotRequired[bool]
    peak_memory_mb: int
    request_id: NotRequired[str | None]
    rule: NotRequired[str | None]
    success: bool
    syscalls: NotRequired[dict[str, int]]
    approvals: NotRequired[list[ApprovalStatus]]
    cut: Cut
    error: NotRequired[Exception | None]
    id: str
    results: list[dict[str, Any]]
    review: list[Finding]
    state: State
    stderr: str
    stderr_base64: NotRequired[str | None]
    stdout: str
    stdout_base64: NotRequired[str | None]
    truncated: bool
    result: Any


class ClickStep(TypedDict):
    button: NotRequired[Button]
    count: NotRequired[int | None]
    delay_ms: NotRequired[int | None]
    double: NotRequired[bool]
    modifiers: NotRequired[list[Modifier]]
    ref: NotRequired[str | None]
    type: Literal["click"]
    x: NotRequired[float | None]
    y: NotRequired[float | None]
    max_tokens: NotRequired[int | None]
    timeout_ms: NotRequired[int | None]


class Document(TypedDict):
    format: DocumentFormat
    next_page: int | None
    page_count: int
    pages: list[DocumentPage]


class Download(TypedDict):
    detail: NotRequired[str | None]
    name: str
    path: NotRequired[str | None]
    size: NotRequired[int | None]
    state: DownloadState


Event: TypeAlias = (
    SessionStartedEvent
    | SessionEndedEvent
    | SessionPausedEvent
    | SessionResumedEvent
    | PauseFailedEvent
    | ClientConnectedEvent
    | ClientDisconnectedEvent
    | ClientDroppedEvent
    | TunnelOpenedEvent
    | TunnelClosedEvent
    | NetworkDeniedEvent
    | ScopeWouldStopEvent
    | ScopeNarrowedEvent
    | ApprovalRequestedEvent
    | ApprovalEndedEvent
    | NetworkFailedEvent
    | DownloadSavedEvent
    | DownloadFailedEvent
    | ActionEvent
    | HumanRequestedEvent
    | ControlTakenEvent
    | ControlReleasedEvent
    | NoteLeftEvent
    | CodeRanEvent
    | SecretUsedEvent
    | ProfileSavedEvent
    | ProfileNotSavedEvent
    | CheckpointCreatedEvent
    | RolledBackEvent
    | StateLeftOutEvent
    | RecordingStartedEvent
    | RecordingStoppedEvent
    | StreamFailedEvent
    | ResourceLimitEvent
    | EventsTruncatedEvent
)


class Exchange(TypedDict):
    error: NotRequired[str | None]
    index: int
    method: str
    status: NotRequired[int | None]
    type: str
    url: str
    request: HttpMessage
    response: NotRequired[HttpMessage | None]


class HandBack(TypedDict):
    link: str | None
    note: NotRequired[str | None]
    outcome: HumanOutcome


class Handler(TypedDict):
    code: str
    language: Language


class Identity(TypedDict):
    expires_at: str | None
    id: str
    is_admin: bool
    managed_tenants: list[str]
    may_use_cdp: bool
    name: str
    scopes: list[KeyScope]
    tenant: str


class IssuedKey(TypedDict):
    created_at: str
    expires_at: NotRequired[str | None]
    id: str
    name: str
    revoked_at: NotRequired[str | None]
    scopes: list[KeyScope]
    tenant: str
    key: str


class Kernel(TypedDict):
    fell_back_from: NotRequired[Isolation | None]
    isolation: Isolation
    language: Language
    missing_layers: list[MissingLayer]
    start: Start
    tier: Level
    created_at: str
    end_rule: NotRequired[str | None]
    expires_at: str
    id: str
    idle_timeout_s: int
    pause_after_s: NotRequired[int | None]
    state: State


class Link(TypedDict):
    access: LinkAccess
    expires_at: str
    id: str
    made_by_token: bool
    url: str


class NewSecret(TypedDict):
    allow_scripts: NotRequired[bool]
    field: NotRequired[SecretField | None]
    header: NotRequired[str | None]
    hosts: list[str]
    methods: NotRequired[list[str]]
    mode: NotRequired[SecretMode]
    paths: NotRequired[list[str]]
    value: str


class Outcome(TypedDict):
    changes: str
    dialog: NotRequired[Dialog | None]
    failed_index: NotRequired[int | None]
    file_chooser: NotRequired[bool]
    notes: NotRequired[list[str]]
    result: NotRequired[Any]
    results: NotRequired[list[StepResult] | None]
    status: NotRequired[int | None]
    tabs: NotRequired[list[Tab] | None]
    title: str
    url: str


class PageSettings(TypedDict):
    block: NotRequired[list[ResourceType]]
    device_scale: NotRequired[float | None]
    extensions: NotRequired[list[str]]
    geolocation: NotRequired[Geolocation | None]
    headers: NotRequired[dict[str, str]]
    locale: NotRequired[str | None]
    switches: NotRequired[list[str]]
    timezone: NotRequired[str | None]
    user_agent: NotRequired[str | None]


Proxy: TypeAlias = str | ProxyParts


class Run(TypedDict):
    fell_back_from: NotRequired[Isolation | None]
    isolation: Isolation
    language: Language
    missing_layers: list[MissingLayer]
    start: Start
    tier: Level
    cpu_time_ms: int
    denied: list[Denial]
    denied_syscalls: dict[str, int]
    detail: NotRequired[str | None]
    error_type: NotRequired[ErrorType | None]
    execution_time_ms: int
    exit_code: NotRequired[int | None]
    files: list[FileEntry]
    files_lost: NotRequired[list[str]]
    kernel_ended: NotRequired[bool]
    peak_memory_mb: int
    request_id: NotRequired[str | None]
    rule: NotRequired[str | None]
    success: bool
    syscalls: NotRequired[dict[str, int]]
    approvals: NotRequired[list[ApprovalStatus]]
    cut: Cut
    error: NotRequired[Exception | None]
    id: str
    results: list[dict[str, Any]]
    review: list[Finding]
    state: State
    stderr: str
    stderr_base64: NotRequired[str | None]
    stdout: str
    stdout_base64: NotRequired[str | None]
    truncated: bool


class Scope(TypedDict):
    cdp: NotRequired[bool]
    evaluate: NotRequired[bool]
    private: NotRequired[list[str]]
    rules: NotRequired[list[ScopeRule] | None]
    sealed: NotRequired[list[str]]
    watch_only: NotRequired[bool]


ScopeChoice: TypeAlias = str | Scope


class ScopeSuggestion(TypedDict):
    is_complete: bool
    scope: Scope
    unread_hosts: list[str]


class SessionNetwork(TypedDict):
    allow: NotRequired[list[str]]
    ca_certs: NotRequired[list[str]]
    deny: NotRequired[list[str]]
    proxy: NotRequired[Proxy | None]


class Setting(TypedDict):
    fell_back_from: NotRequired[Isolation | None]
    isolation: Isolation
    language: Language
    missing_layers: list[MissingLayer]
    start: Start
    tier: Level


Step: TypeAlias = (
    NavigateStep
    | BackStep
    | ForwardStep
    | ReloadStep
    | ClickStep
    | HoverStep
    | MouseDownStep
    | MouseUpStep
    | TypeStep
    | FillStep
    | PressStep
    | KeyDownStep
    | KeyUpStep
    | SelectStep
    | CheckStep
    | ScrollStep
    | DragStep
    | UploadStep
    | DialogStep
    | LoginStep
    | WaitStep
    | EvaluateStep
    | TabsStep
    | ResizeStep
)


class Acted(TypedDict):
    changes: str
    dialog: NotRequired[Dialog | None]
    failed_index: NotRequired[int | None]
    file_chooser: NotRequired[bool]
    notes: NotRequired[list[str]]
    result: NotRequired[Any]
    results: NotRequired[list[StepResult] | None]
    status: NotRequired[int | None]
    tabs: NotRequired[list[Tab] | None]
    title: str
    url: str
    approvals: NotRequired[list[ApprovalStatus]]
    denied: NotRequired[list[Denial]]
    downloads: NotRequired[list[Download]]


Actions: TypeAlias = Step | list[Step]


class AppliedScope(TypedDict):
    has_private_data: bool
    scope: Scope


class ComputerResult(TypedDict):
    changes: str
    dialog: NotRequired[Dialog | None]
    failed_index: NotRequired[int | None]
    file_chooser: NotRequired[bool]
    notes: NotRequired[list[str]]
    result: NotRequired[Any]
    results: NotRequired[list[StepResult] | None]
    status: NotRequired[int | None]
    tabs: NotRequired[list[Tab] | None]
    title: str
    url: str
    approvals: NotRequired[list[ApprovalStatus]]
    denied: NotRequired[list[Denial]]
    downloads: NotRequired[list[Download]]
    cursor: list[int]
    height: int
    screenshot: str | None
    width: int


class Declaration(TypedDict):
    audit: NotRequired[Audit]
    description: str
    handler: Handler
    input_schema: dict[str, Any]
    name: str
    network: NotRequired[dict[str, Any] | None]
    secrets: NotRequired[list[str]]
    tier: NotRequired[Level | None]
    timeout_s: NotRequired[int | None]


class NewRun(TypedDict):
    code: str
    files: NotRequired[dict[str, str]]
    kernel_id: NotRequired[str | None]
    language: NotRequired[Language | None]
    memory_mb: NotRequired[int | None]
    min_isolation: NotRequired[Isolation | None]
    network: NotRequired[NetworkRules | None]
    read_only: NotRequired[list[str] | None]
    scope: NotRequired[ScopeChoice | None]
    secrets: NotRequired[list[str]]
    session_id: NotRequired[str | None]
    stdin: NotRequired[str | None]
    stream: NotRequired[bool]
    tier: NotRequired[Level | None]
    timeout_s: NotRequired[int | None]
    tools: NotRequired[list[str]]
    wait_s: NotRequired[int | None]


class NewScope(TypedDict):
    scope: ScopeChoice


class NewSession(TypedDict):
    browser: NotRequired[Browser | None]
    from_checkpoint: NotRequired[str | None]
    idle_timeout_s: NotRequired[int | None]
    metadata: NotRequired[dict[str, Any] | None]
    min_isolation: NotRequired[Isolation | None]
    network: NotRequired[SessionNetwork | None]
    pause_after_s: NotRequired[int | None]
    profile: NotRequired[str | None]
    profile_version: NotRequired[int | None]
    read_only: NotRequired[list[str] | None]
    record: NotRequired[bool | None]
    save_profile: NotRequired[bool | None]
    scope: NotRequired[ScopeChoice | None]
    secrets: NotRequired[list[str] | None]
    settings: NotRequired[PageSettings | None]
    storage_state: NotRequired[dict[str, Any] | None]
    timeout_s: NotRequired[int | None]
    viewport: NotRequired[Viewport | None]


class RunOptions(TypedDict):
    files: NotRequired[dict[str, str]]
    kernel_id: NotRequired[str | None]
    language: NotRequired[Language | None]
    memory_mb: NotRequired[int | None]
    min_isolation: NotRequired[Isolation | None]
    network: NotRequired[NetworkRules | None]
    read_only: NotRequired[list[str] | None]
    scope: NotRequired[ScopeChoice | None]
    secrets: NotRequired[list[str]]
    session_id: NotRequired[str | None]
    stdin: NotRequired[str | None]
    tier: NotRequired[Level | None]
    timeout_s: NotRequired[int | None]
    tools: NotRequired[list[str]]
    wait_s: NotRequired[int | None]


Scopes: TypeAlias = list[AppliedScope]


class Session(TypedDict):
    backend: str
    browser: Browser
    browser_version: str
    emulated: bool
    expires_at: str
    from_checkpoint: NotRequired[str | None]
    idle_timeout_s: int
    image: NotRequired[str | None]
    isolation: Isolation
    metadata: dict[str, Any]
    missing_layers: list[MissingLayer]
    network: SessionNetwork
    pause_after_s: NotRequired[int | None]
    profile: NotRequired[str | None]
    profile_version: NotRequired[int | None]
    record: NotRequired[bool]
    save_profile: NotRequired[bool]
    scopes: NotRequired[Scopes]
    secrets: NotRequired[list[str]]
    settings: NotRequired[PageSettings]
    start: Start
    timeout_s: int
    viewport: Viewport
    cdp_url: str | None
    created_at: str
    end_detail: NotRequired[str | None]
    end_reason: NotRequired[EndReason | None]
    ended_at: NotRequired[str | None]
    id: str
    presence: Presence | None
    recording_url: str | None
    state: State
    viewer_url: str | None


class SessionScopes(TypedDict):
    scopes: Scopes


class Facts(TypedDict):
    backend: str
    browser: Browser
    browser_version: str
    emulated: bool
    expires_at: str
    from_checkpoint: NotRequired[str | None]
    idle_timeout_s: int
    image: NotRequired[str | None]
    isolation: Isolation
    metadata: dict[str, Any]
    missing_layers: list[MissingLayer]
    network: SessionNetwork
    pause_after_s: NotRequired[int | None]
    profile: NotRequired[str | None]
    profile_version: NotRequired[int | None]
    record: NotRequired[bool]
    save_profile: NotRequired[bool]
    scopes: NotRequired[Scopes]
    secrets: NotRequired[list[str]]
    settings: NotRequired[PageSettings]
    start: Start
    timeout_s: int
    viewport: Viewport
