// Generated from docs/openapi.json by `cargo xtask openapi`. Do not edit.

/** How far a download is. */
export type DownloadState = "running" | "saved" | "failed";
/** One action, or a list that stops at the first failure. */
export type Actions = Step | Step[];
/** One action, with the options that every action takes. */
export type Step =
  | NavigateStep
  | BackStep
  | ForwardStep
  | ReloadStep
  | ClickStep
  | HoverStep
  | TypeStep
  | FillStep
  | PressStep
  | SelectStep
  | CheckStep
  | ScrollStep
  | DragStep
  | UploadStep
  | DialogStep
  | WaitStep
  | EvaluateStep
  | TabsStep
  | ResizeStep;
/** A button of the mouse. */
export type Button = "left" | "right" | "middle";
/** A key that is held during a click. */
export type Modifier = "Alt" | "Control" | "Meta" | "Shift";
/** What to do with tabs. */
export type TabAction = "list" | "new" | "select" | "close";
/** Something that a key may do. */
export type KeyScope =
  | "sessions"
  | "cdp"
  | "exec"
  | "tools"
  | "secrets"
  | "profiles"
  | "audit"
  | "audit_payloads"
  | "audit_erase"
  | "metrics";
/** What the audit log keeps of a call. */
export type Audit = "metadata" | "arguments";
/** How a secret gets to its host. */
export type SecretMode = "proxy" | "type" | "totp";
/** Which Chromium a session runs. */
export type Browser = "headless" | "full";
/** How strongly a session is separated from its host, weakest first. */
export type Isolation = "shared" | "process" | "jail" | "microvm";
/** A language that code can be run in. */
export type Language = "python" | "javascript" | "bash";
/** Whether a session's browser was waiting for it. */
export type Start = "warm" | "cold";
/** The name of a tier, loosest first. */
export type Level = "low" | "medium" | "high";
/** The kind of a run's failure. */
export type ErrorType = "EXECUTION_ERROR" | "TIMEOUT" | "RESOURCE_LIMIT" | "SECURITY_VIOLATION";
/** Whether a session still runs. */
export type State = "running" | "paused" | "ended";
/** Why a session ended. */
export type EndReason =
  | "deleted"
  | "timeout"
  | "idle_timeout"
  | "disconnected"
  | "browser_closed"
  | "browser_crashed"
  | "browser_unresponsive"
  | "out_of_memory"
  | "protocol_violation"
  | "sandbox_failed"
  | "server_shutdown"
  | "rolled_back"
  | "server_crashed"
  | "node_lost";
/** Something that happened in a session. */
export type Event =
  | SessionStartedEvent
  | SessionEndedEvent
  | SessionPausedEvent
  | SessionResumedEvent
  | PauseFailedEvent
  | ClientConnectedEvent
  | ClientDisconnectedEvent
  | ClientDroppedEvent
  | NetworkDeniedEvent
  | NetworkFailedEvent
  | DownloadSavedEvent
  | DownloadFailedEvent
  | ActionEvent
  | HumanRequestedEvent
  | ControlTakenEvent
  | ControlReleasedEvent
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
  | EventsTruncatedEvent;
/** What a request is for. */
export type ResourceType = "image" | "media" | "font" | "stylesheet" | "script";
/** What became of a request for a person. */
export type HumanOutcome = "handed_back" | "disconnected" | "in_control" | "timeout";
/** What a link lets a person do. */
export type LinkAccess = "view" | "control";

export interface Models {
  Acted?: Acted;
  ActionEvent?: ActionEvent;
  Actions?: Actions;
  ApiKey?: ApiKey;
  Audit?: Audit;
  AuditRecord?: AuditRecord;
  BackStep?: BackStep;
  Binding?: Binding;
  Bounds?: Bounds;
  Browser?: Browser;
  Button?: Button;
  Called?: Called;
  CheckStep?: CheckStep;
  Checkpoint?: Checkpoint;
  CheckpointCreatedEvent?: CheckpointCreatedEvent;
  ClickStep?: ClickStep;
  ClientConnectedEvent?: ClientConnectedEvent;
  ClientDisconnectedEvent?: ClientDisconnectedEvent;
  ClientDroppedEvent?: ClientDroppedEvent;
  CodeRanEvent?: CodeRanEvent;
  ConnectToSessionQuery?: ConnectToSessionQuery;
  ConsoleMessage?: ConsoleMessage;
  ControlReleasedEvent?: ControlReleasedEvent;
  ControlTakenEvent?: ControlTakenEvent;
  Cut?: Cut;
  Declaration?: Declaration;
  Denial?: Denial;
  Dialog?: Dialog;
  DialogStep?: DialogStep;
  Difference?: Difference;
  Download?: Download;
  DownloadFailedEvent?: DownloadFailedEvent;
  DownloadSavedEvent?: DownloadSavedEvent;
  DownloadState?: DownloadState;
  DragStep?: DragStep;
  EndReason?: EndReason;
  ErasePayloadsQuery?: ErasePayloadsQuery;
  Erased?: Erased;
  ErrorType?: ErrorType;
  EvaluateStep?: EvaluateStep;
  Event?: Event;
  EventsTruncatedEvent?: EventsTruncatedEvent;
  Exception?: Exception;
  ExportAuditQuery?: ExportAuditQuery;
  ExportProfileQuery?: ExportProfileQuery;
  Facts?: Facts;
  Field?: Field;
  FileEntry?: FileEntry;
  FileList?: FileList;
  FillStep?: FillStep;
  Finding?: Finding;
  ForwardStep?: ForwardStep;
  Geolocation?: Geolocation;
  HandBack?: HandBack;
  Handler?: Handler;
  HoverStep?: HoverStep;
  HumanOutcome?: HumanOutcome;
  HumanRequest?: HumanRequest;
  HumanRequestedEvent?: HumanRequestedEvent;
  Isolation?: Isolation;
  IssuedKey?: IssuedKey;
  Kernel?: Kernel;
  KeyScope?: KeyScope;
  Language?: Language;
  Level?: Level;
  Link?: Link;
  LinkAccess?: LinkAccess;
  ListCheckpointsQuery?: ListCheckpointsQuery;
  ListEventsQuery?: ListEventsQuery;
  ListSessionsQuery?: ListSessionsQuery;
  MissingLayer?: MissingLayer;
  Modifier?: Modifier;
  NavigateStep?: NavigateStep;
  NetworkDeniedEvent?: NetworkDeniedEvent;
  NetworkFailedEvent?: NetworkFailedEvent;
  NetworkRequest?: NetworkRequest;
  NetworkRules?: NetworkRules;
  NewCall?: NewCall;
  NewCheckpoint?: NewCheckpoint;
  NewKernel?: NewKernel;
  NewKey?: NewKey;
  NewLink?: NewLink;
  NewReplay?: NewReplay;
  NewRun?: NewRun;
  NewSecret?: NewSecret;
  NewSession?: NewSession;
  Node?: Node;
  Outcome?: Outcome;
  PageSettings?: PageSettings;
  PauseFailedEvent?: PauseFailedEvent;
  Presence?: Presence;
  PressStep?: PressStep;
  Problem?: Problem;
  Profile?: Profile;
  ProfileNotSavedEvent?: ProfileNotSavedEvent;
  ProfileSavedEvent?: ProfileSavedEvent;
  RecordingStartedEvent?: RecordingStartedEvent;
  RecordingStoppedEvent?: RecordingStoppedEvent;
  ReloadStep?: ReloadStep;
  Replay?: Replay;
  ResizeStep?: ResizeStep;
  ResourceLimitEvent?: ResourceLimitEvent;
  ResourceType?: ResourceType;
  Rollback?: Rollback;
  RolledBackEvent?: RolledBackEvent;
  Run?: Run;
  RunOptions?: RunOptions;
  RunOutcome?: RunOutcome;
  ScreenshotQuery?: ScreenshotQuery;
  ScrollStep?: ScrollStep;
  SearchAuditQuery?: SearchAuditQuery;
  SecretField?: SecretField;
  SecretMode?: SecretMode;
  SecretSummary?: SecretSummary;
  SecretUsedEvent?: SecretUsedEvent;
  SelectStep?: SelectStep;
  Session?: Session;
  SessionEndedEvent?: SessionEndedEvent;
  SessionPausedEvent?: SessionPausedEvent;
  SessionResumedEvent?: SessionResumedEvent;
  SessionStartedEvent?: SessionStartedEvent;
  Setting?: Setting;
  ShowRunQuery?: ShowRunQuery;
  Snapshot?: Snapshot;
  SnapshotQuery?: SnapshotQuery;
  Start?: Start;
  State?: State;
  StateLeftOutEvent?: StateLeftOutEvent;
  Status?: Status;
  Step?: Step;
  StepResult?: StepResult;
  StreamFailedEvent?: StreamFailedEvent;
  Tab?: Tab;
  TabAction?: TabAction;
  TabsStep?: TabsStep;
  Target?: Target;
  ToolOptions?: ToolOptions;
  TypeStep?: TypeStep;
  UploadStep?: UploadStep;
  Version?: Version;
  Viewport?: Viewport;
  WaitStep?: WaitStep;
}
/** What an action did. */
export interface Acted {
  /** How its snapshot differs from the last one, or the snapshot of a new page. */
  changes: string;
  dialog?: Dialog | null;
  /** For a list: the action that failed, after which none was tried. */
  failed_index?: number | null;
  /** Set when a file chooser is open, which `upload` answers. */
  file_chooser?: boolean;
  /** What `evaluate` returned. */
  result?: unknown;
  /** For a list: one entry for each action that was tried. */
  results?: StepResult[] | null;
  /** Every tab, when they were asked for or one has opened or closed. */
  tabs?: Tab[] | null;
  /** Its title. */
  title: string;
  /** Its address. */
  url: string;
  /** The latest hosts that a rule refused meanwhile. */
  denied?: Denial[];
  /** The downloads that it started. */
  downloads?: Download[];
}
/** A JavaScript dialog. */
export interface Dialog {
  /** A prompt's suggested answer. */
  default_value?: string;
  /** What it says. */
  message: string;
  /** `alert`, `confirm`, `prompt` or `beforeunload`. */
  type: string;
}
/** How one action of a list went. */
export interface StepResult {
  /** The name of its error. */
  code?: string | null;
  /** Its error in words. */
  detail?: string | null;
  /** Whether it succeeded. */
  ok: boolean;
  /** What `evaluate` returned. */
  result?: unknown;
  /** The rule that refused it, where a policy did. */
  rule?: string | null;
}
/** A tab. */
export interface Tab {
  /** Whether snapshots and actions go to it. */
  current: boolean;
  /** Its place, oldest first. */
  index: number;
  /** Its title. */
  title: string;
  /** Its address. */
  url: string;
}
/** A connection that a rule refused. */
export interface Denial {
  host: string;
  port: number;
  request_id: string;
  rule: string;
}
/** A download. */
export interface Download {
  /** Why it failed. */
  detail?: string | null;
  /** What the page calls it. */
  name: string;
  /** Where it is among the session's files, once saved. */
  path?: string | null;
  /** Its size in bytes, once saved. */
  size?: number | null;
  state: DownloadState;
}
/**
 * An agent began an action, through `via`: `api` or `cdp`. One of the API's that fails has a
 * second event, with `error`. What was typed or run is left out, and so is a URL's query.
 */
export interface ActionEvent {
  action: string;
  detail: string;
  error?: string | null;
  type: "action";
  via: string;
  /** When. */
  time: string;
}
/** Loads a URL. One without a scheme gets `https://`, or `http://` for localhost. */
export interface NavigateStep {
  type: "navigate";
  url: string;
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/** Goes back. */
export interface BackStep {
  type: "back";
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/** Goes forward. */
export interface ForwardStep {
  type: "forward";
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/** Reloads. */
export interface ReloadStep {
  type: "reload";
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/**
 * Clicks an element, or the point `x`, `y` of the viewport. `count` is the number of clicks, up
 * to 10, and `delay_ms` is how long each holds the button down.
 */
export interface ClickStep {
  button?: Button;
  count?: number | null;
  delay_ms?: number | null;
  double?: boolean;
  modifiers?: Modifier[];
  ref?: string | null;
  type: "click";
  x?: number | null;
  y?: number | null;
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/** Moves the pointer onto an element or a point. */
export interface HoverStep {
  ref?: string | null;
  type: "hover";
  x?: number | null;
  y?: number | null;
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/** Replaces a field's content. `slowly` sends a key for each character; `submit` presses Enter. */
export interface TypeStep {
  ref: string;
  slowly?: boolean;
  submit?: boolean;
  text: string;
  type: "type";
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/** Sets several fields, each in the way of its kind. */
export interface FillStep {
  fields: Field[];
  type: "fill";
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/** A field of a form, and its new value. */
export interface Field {
  /** The field. */
  ref: string;
  /** Text, an option or a list of them, or whether a box is ticked. */
  value: unknown;
}
/** Presses a key, such as `Enter` or `Control+a`, in an element or wherever the focus is. */
export interface PressStep {
  key: string;
  ref?: string | null;
  type: "press";
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/** Chooses options of a `<select>`, by value or by label. */
export interface SelectStep {
  ref: string;
  type: "select";
  values: string[];
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/** Ticks a box, or clears it if `checked` is false. */
export interface CheckStep {
  checked?: boolean | null;
  ref: string;
  type: "check";
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/**
 * Turns the wheel by `dx`, `dy` pixels, over an element or the page. With only a ref, it brings
 * that into view; with nothing, it goes down a screen.
 */
export interface ScrollStep {
  dx?: number | null;
  dy?: number | null;
  ref?: string | null;
  type: "scroll";
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/** Drags an element, or the point `x`, `y`, onto `to_ref` or by `dx`, `dy` pixels. */
export interface DragStep {
  dx?: number | null;
  dy?: number | null;
  ref?: string | null;
  to_ref?: string | null;
  type: "drag";
  x?: number | null;
  y?: number | null;
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/**
 * Gives files of the session to a file input, to the chooser that clicking an element opens,
 * or to the chooser that is open.
 */
export interface UploadStep {
  paths: string[];
  ref?: string | null;
  type: "upload";
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/** Answers the open dialog. `text` is for a prompt. */
export interface DialogStep {
  accept: boolean;
  text?: string | null;
  type: "dialog";
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/**
 * Waits for `time_ms`, for `text` to show, for `text_gone` not to, and for the address to
 * contain `url`.
 */
export interface WaitStep {
  text?: string | null;
  text_gone?: string | null;
  time_ms?: number | null;
  type: "wait";
  url?: string | null;
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/** Runs JavaScript in the page. A function is called, with the element of `ref` if there is one. */
export interface EvaluateStep {
  expression: string;
  ref?: string | null;
  type: "evaluate";
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/** Lists, opens, selects or closes tabs. */
export interface TabsStep {
  action?: TabAction;
  index?: number | null;
  type: "tabs";
  url?: string | null;
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/** Sets the size of the viewport. */
export interface ResizeStep {
  height: number;
  type: "resize";
  width: number;
  /** About the most tokens of `changes`: 2,500 by default. */
  max_tokens?: number | null;
  /** The deadline: 5 s by default, and 30 s to navigate, wait or evaluate. */
  timeout_ms?: number | null;
}
/** An API key, without the key itself. */
export interface ApiKey {
  /** When it was made. */
  created_at: string;
  /** When it expires. */
  expires_at?: string | null;
  /** Its id, which is the `actor` of its audit records. */
  id: string;
  /** What people call it. */
  name: string;
  /** When it was revoked. */
  revoked_at?: string | null;
  /** What it may do. */
  scopes: KeyScope[];
  /** Its tenant. */
  tenant: string;
}
/** One audit record. `docs/audit.md` lists each type's further fields. */
export interface AuditRecord {
  [k: string]: unknown;
}
/** Where a secret may go. */
export interface Binding {
  field?: SecretField | null;
  /** The header that the proxy puts it in. */
  header?: string | null;
  /** Its hosts, each with or without a port. */
  hosts: string[];
  mode: SecretMode;
}
/** One field of the form or JSON body of one route. */
export interface SecretField {
  /** Such as `POST`. */
  method: string;
  /** The field's name. In JSON, `user.password` is `password` inside `user`. */
  name: string;
  /** Such as `/login`. With a query, that must match too. */
  path: string;
}
/** A rectangle. */
export interface Bounds {
  height: number;
  width: number;
  x: number;
  y: number;
}
/** What a call of a tool gave. */
export interface Called {
  fell_back_from?: Isolation | null;
  isolation: Isolation;
  language: Language;
  /** The protections that this host could not give it. */
  missing_layers: MissingLayer[];
  start: Start;
  tier: Level;
  /** Its processor time, by the guest's report. */
  cpu_time_ms: number;
  /** The first hosts that a rule refused. */
  denied: Denial[];
  /** How often each system call was denied, by the guest's report. */
  denied_syscalls: {
    [k: string]: number;
  };
  /** The same in words. */
  detail?: string | null;
  error_type?: ErrorType | null;
  /** From the order to the end, by the host's clock. */
  execution_time_ms: number;
  /** After a signal, 128 and its number. */
  exit_code?: number | null;
  /** The files that it made or changed. */
  files: FileEntry[];
  /** Why files of its working folder were not kept. */
  files_lost?: string[];
  /** Whether its kernel has ended with it. */
  kernel_ended?: boolean;
  /** Its most memory, by the guest's report. */
  peak_memory_mb: number;
  /** Names the run's end in the server's log. */
  request_id?: string | null;
  /** The limit or rule behind it. */
  rule?: string | null;
  /** Whether it ended by itself, with the exit code 0. */
  success: boolean;
  /** How often each of the others was made, in a tier that counts them. */
  syscalls?: {
    [k: string]: number;
  };
  cut: Cut;
  error?: Exception | null;
  /** Its id. */
  id: string;
  /** Rich output, each item keyed by media type. Images are in base64. */
  results: {
    [k: string]: unknown;
  }[];
  /** Its risky calls. This is advice. */
  review: Finding[];
  state: State;
  /** Standard error. */
  stderr: string;
  /** The bytes of `stderr`, where they are not UTF-8. */
  stderr_base64?: string | null;
  /** Standard output. */
  stdout: string;
  /** The bytes of `stdout`, where they are not UTF-8. */
  stdout_base64?: string | null;
  /** Whether any output was left out. */
  truncated: boolean;
  /** What its handler returned; null if it failed. */
  result: unknown;
}
/** A protection that a session runs without. */
export interface MissingLayer {
  /** Its name, such as `memory_limit` or `landlock`. */
  layer: string;
  /** Why the host cannot give it. */
  reason: string;
}
/** One of a session's files. */
export interface FileEntry {
  /** Its path in the session's folder. */
  path: string;
  /** Its size in bytes. */
  size: number;
}
/** How much was left out. */
export interface Cut {
  /** Items of `results`. */
  results: number;
  /** Bytes from the end of `stderr`. */
  stderr_bytes: number;
  /** Bytes from the end of `stdout`. */
  stdout_bytes: number;
}
/** An exception, by the interpreter's word. */
export interface Exception {
  /** Its type. */
  name: string;
  /** Where it happened, as the language prints that. */
  traceback: string;
  /** Its message. */
  value: string;
}
/** A risky call. */
export interface Finding {
  /** What is called, with imported names spelled out. */
  call: string;
  /** Its line, from 1. */
  line: number;
  /** The kind of risk, such as `review.process`. */
  rule: string;
}
/** A checkpoint, without its content. */
export interface Checkpoint {
  /** When. */
  created_at: string;
  /** Its id. */
  id: string;
  /** When it is taken: what could not be read. */
  left_out?: string[];
  /** What people call it. */
  name: string;
  /** The session that it was taken of. */
  session_id: string;
  /** Its size in bytes, with its files. */
  size: number;
}
/** A checkpoint was taken. */
export interface CheckpointCreatedEvent {
  checkpoint_id: string;
  request_id: string;
  type: "checkpoint_created";
  /** When. */
  time: string;
}
/** A CDP client connected. */
export interface ClientConnectedEvent {
  request_id: string;
  type: "client_connected";
  /** When. */
  time: string;
}
/** The client that connected under this request id left. */
export interface ClientDisconnectedEvent {
  request_id: string;
  type: "client_disconnected";
  /** When. */
  time: string;
}
/** The client that connected under this request id was cut off. */
export interface ClientDroppedEvent {
  detail: string;
  request_id: string;
  rule: string;
  type: "client_dropped";
  /** When. */
  time: string;
}
/** Code ran on the session's files. `fell_back_from` is the isolation that its tier wanted. */
export interface CodeRanEvent {
  fell_back_from?: string | null;
  isolation: string;
  rule?: string | null;
  run_id: string;
  success: boolean;
  type: "code_ran";
  /** When. */
  time: string;
}
export interface ConnectToSessionQuery {
  /** Steel's clients add their key to a URL that already has a token. The token decides. */
  apiKey?: string;
}
/** Something that a page logged or threw. */
export interface ConsoleMessage {
  /** `error`, `warning`, `info` or `debug`. */
  level: string;
  /** Its text. */
  text: string;
  /** The script or resource that it is about, without credentials. */
  url: string;
}
/** They handed it back, or lost it when their viewer closed. */
export interface ControlReleasedEvent {
  handed_back: boolean;
  link: string;
  request_id: string;
  type: "control_released";
  /** When. */
  time: string;
}
/** A person took control, with this link. */
export interface ControlTakenEvent {
  link: string;
  request_id: string;
  type: "control_taken";
  /** When. */
  time: string;
}
/** A tool. */
export interface Declaration {
  audit?: Audit;
  /** What a model is told of it. */
  description: string;
  handler: Handler;
  /** A JSON Schema of its arguments, which are an object. */
  input_schema: {
    [k: string]: unknown;
  };
  /** Letters, digits, `_` and `-`. */
  name: string;
  /** What it may reach: nothing by default. */
  network?: {
    [k: string]: unknown;
  } | null;
  /** The secrets that it may use. Without `network`, it may reach their hosts. */
  secrets?: string[];
  tier?: Level | null;
  /** Its time: that of its tier by default. */
  timeout_s?: number | null;
}
/**
 * A tool's code. In Python and JavaScript it defines `handler`, which takes the arguments and
 * returns the result. In bash it reads JSON from its input and prints JSON.
 */
export interface Handler {
  /** Its text. */
  code: string;
  language: Language;
}
/** One way in which a replay differs. */
export interface Difference {
  /** What that step was. */
  action: string;
  /** A unified diff, from the record to the replay. */
  diff: string;
  /** The step, counted from 1. */
  step: number;
  /** What differs, such as `stdout` or `title`. */
  what: string;
}
/** A download did not get there. */
export interface DownloadFailedEvent {
  detail: string;
  name: string;
  request_id: string;
  rule?: string | null;
  type: "download_failed";
  /** When. */
  time: string;
}
/** A download is among the session's files. */
export interface DownloadSavedEvent {
  path: string;
  size: number;
  type: "download_saved";
  /** When. */
  time: string;
}
export interface ErasePayloadsQuery {
  /** The hash of a payload; for a run, of its code. */
  payload_sha256?: string;
  /** A session. */
  session_id?: string;
  /** A run. */
  run_id?: string;
  /** A kernel. */
  kernel_id?: string;
  /** A request. */
  request_id?: string;
  /** A record's own hash. */
  hash?: string;
  /** A kind of record. */
  type?: string;
  /** The id of a key. */
  actor?: string;
  /** From this time on. */
  since?: string;
  /** Before this time. */
  until?: string;
  /** For the administrator, who otherwise gets all tenants' records: one tenant. */
  tenant?: string;
  /** The most entries of a page: 100 by default. */
  limit?: number;
  /** The `next_cursor` of the page before. */
  cursor?: string;
}
/** What an erasure has done. */
export interface Erased {
  /** How many payloads are gone. */
  erased: number;
}
/** The session was handed over. */
export interface SessionStartedEvent {
  request_id: string;
  type: "session_started";
  /** When. */
  time: string;
}
/** The session ended. */
export interface SessionEndedEvent {
  detail: string;
  end_reason: EndReason;
  request_id: string;
  type: "session_ended";
  /** When. */
  time: string;
}
/** It was paused. One that is `on_disk` holds no memory, and outlasts the server. */
export interface SessionPausedEvent {
  on_disk: boolean;
  request_id: string;
  type: "session_paused";
  /** When. */
  time: string;
}
/** It runs again. */
export interface SessionResumedEvent {
  request_id: string;
  type: "session_resumed";
  /** When. */
  time: string;
}
/** It could not pause by itself, and will not try again, or could not wake. */
export interface PauseFailedEvent {
  detail: string;
  request_id: string;
  rule?: string | null;
  type: "pause_failed";
  /** When. */
  time: string;
}
/** A rule refused a connection. */
export interface NetworkDeniedEvent {
  detail: string;
  host: string;
  port: number;
  request_id: string;
  rule: string;
  type: "network_denied";
  /** When. */
  time: string;
}
/** A permitted destination could not be reached. */
export interface NetworkFailedEvent {
  detail: string;
  host: string;
  port: number;
  type: "network_failed";
  /** When. */
  time: string;
}
/** An agent asked for a person. */
export interface HumanRequestedEvent {
  reason: string;
  request_id: string;
  type: "human_requested";
  /** When. */
  time: string;
}
/** A secret went to a host: `mode` says how. */
export interface SecretUsedEvent {
  host: string;
  mode: string;
  name: string;
  port: number;
  request_id: string;
  type: "secret_used";
  /** When. */
  time: string;
}
/** It has saved its profile for the first time, or again by its end. */
export interface ProfileSavedEvent {
  name: string;
  request_id: string;
  type: "profile_saved";
  version: number;
  /** When. */
  time: string;
}
/** A save has failed, and its profile keeps what it had. */
export interface ProfileNotSavedEvent {
  detail: string;
  name: string;
  request_id: string;
  rule?: string | null;
  type: "profile_not_saved";
  /** When. */
  time: string;
}
/** It went back to a checkpoint. */
export interface RolledBackEvent {
  checkpoint_id: string;
  request_id: string;
  type: "rolled_back";
  /** When. */
  time: string;
}
/** Some of a profile or a checkpoint could not be read from the browser, or given to it. */
export interface StateLeftOutEvent {
  detail: string;
  type: "state_left_out";
  /** When. */
  time: string;
}
/** The recording's first frame. */
export interface RecordingStartedEvent {
  type: "recording_started";
  /** When. */
  time: string;
}
/** The recording ended before the session did. */
export interface RecordingStoppedEvent {
  detail: string;
  request_id: string;
  rule?: string | null;
  type: "recording_stopped";
  /** When. */
  time: string;
}
/** The video stopped, and the session went on. */
export interface StreamFailedEvent {
  detail: string;
  request_id: string;
  rule: string;
  type: "stream_failed";
  /** When. */
  time: string;
}
/** A limit was enforced `count` times since the last such event. */
export interface ResourceLimitEvent {
  count: number;
  detail: string;
  request_id: string;
  rule: string;
  type: "resource_limit";
  /** When. */
  time: string;
}
/** The session has had too many actions, or too many other events, to store more of them. */
export interface EventsTruncatedEvent {
  detail: string;
  request_id: string;
  rule: string;
  type: "events_truncated";
  /** When. */
  time: string;
}
export interface ExportAuditQuery {
  /** The hash of a payload; for a run, of its code. */
  payload_sha256?: string;
  /** A session. */
  session_id?: string;
  /** A run. */
  run_id?: string;
  /** A kernel. */
  kernel_id?: string;
  /** A request. */
  request_id?: string;
  /** A record's own hash. */
  hash?: string;
  /** A kind of record. */
  type?: string;
  /** The id of a key. */
  actor?: string;
  /** From this time on. */
  since?: string;
  /** Before this time. */
  until?: string;
  /** For the administrator, who otherwise gets all tenants' records: one tenant. */
  tenant?: string;
  /** The most entries of a page: 100 by default. */
  limit?: number;
  /** The `next_cursor` of the page before. */
  cursor?: string;
}
export interface ExportProfileQuery {
  /** The latest by default. */
  version?: number;
}
/** What is fixed when a session starts. */
export interface Facts {
  /** The backend that gives it. */
  backend: string;
  browser: Browser;
  /** That Chromium's name and version, by the guest's own report. */
  browser_version: string;
  /** Whether its processor is emulated. */
  emulated: boolean;
  /** When its lifetime runs out. */
  expires_at: string;
  /** The checkpoint that it has started from. */
  from_checkpoint?: string | null;
  /** How long it may go without a command, unless it is paused. */
  idle_timeout_s: number;
  /** The digest of the guest image that it runs; null for the host's own Chromium. */
  image?: string | null;
  isolation: Isolation;
  /** The caller's own notes. */
  metadata: {
    [k: string]: unknown;
  };
  /** The protections that this host could not give it. */
  missing_layers: MissingLayer[];
  network: NetworkRules;
  /** After how long without one it pauses by itself. */
  pause_after_s?: number | null;
  /** Its profile. */
  profile?: string | null;
  /** The version of that which it has loaded; null for a new one. */
  profile_version?: number | null;
  /** Whether it is recorded. */
  record?: boolean;
  /** Whether it saves changes to its profile. */
  save_profile?: boolean;
  /** The secrets that it may use. */
  secrets?: string[];
  settings?: PageSettings;
  start: Start;
  /** Its lifetime. */
  timeout_s: number;
  viewport: Viewport;
}
/**
 * Lists of patterns: a host, `*.domain`, `*`, an address or a CIDR range, each with an optional
 * `:PORT` or `:LOW-HIGH`.
 */
export interface NetworkRules {
  /**
   * If not empty, everything else is denied.
   *
   * @maxItems 1024
   */
  allow?: string[];
  /**
   * Denied, whatever is allowed.
   *
   * @maxItems 1024
   */
  deny?: string[];
}
/** What a session's pages find, and what their requests carry. */
export interface PageSettings {
  /** The kinds of request that fail. */
  block?: ResourceType[];
  /** Device pixels for each CSS pixel. It takes a cold start. */
  device_scale?: number | null;
  /**
   * The names of extensions that the operator has installed. They take full Chromium, and a cold
   * start.
   */
  extensions?: string[];
  geolocation?: Geolocation | null;
  /** Added to every request, to every host. A session shows only their names. */
  headers?: {
    [k: string]: string;
  };
  /** A language tag such as `de-DE`, for `Accept-Language`, `navigator.language` and `Intl`. */
  locale?: string | null;
  /** An IANA name such as `Europe/Berlin`. */
  timezone?: string | null;
  /** The `User-Agent`. */
  user_agent?: string | null;
}
/** A place. */
export interface Geolocation {
  /** In metres. */
  accuracy?: number;
  /** In degrees north. */
  latitude: number;
  /** In degrees east. */
  longitude: number;
}
/** A page's size in CSS pixels. */
export interface Viewport {
  /** Its height. */
  height: number;
  /** Its width. */
  width: number;
}
export interface FileList {
  items: FileEntry[];
}
/** How a request for a person ended. */
export interface HandBack {
  /** The id of the link that the person used. It is null if nobody came. */
  link: string | null;
  /** What the person wrote for the agent. */
  note?: string | null;
  outcome: HumanOutcome;
}
/** Asks a person to take over. */
export interface HumanRequest {
  /** What they should do. The viewer and the dashboard show it. */
  reason: string;
  /** How long to wait: 300 by default. */
  timeout_s?: number | null;
}
/** A key that has just been made. */
export interface IssuedKey {
  /** When it was made. */
  created_at: string;
  /** When it expires. */
  expires_at?: string | null;
  /** Its id, which is the `actor` of its audit records. */
  id: string;
  /** What people call it. */
  name: string;
  /** When it was revoked. */
  revoked_at?: string | null;
  /** What it may do. */
  scopes: KeyScope[];
  /** Its tenant. */
  tenant: string;
  /** The key itself, which is shown this once. */
  key: string;
}
/** An interpreter that keeps its variables. */
export interface Kernel {
  fell_back_from?: Isolation | null;
  isolation: Isolation;
  language: Language;
  /** The protections that this host could not give it. */
  missing_layers: MissingLayer[];
  start: Start;
  tier: Level;
  /** When it was created. */
  created_at: string;
  /** The limit on its memory, its idle time or its lifetime that has ended it, if one has. */
  end_rule?: string | null;
  /** When its lifetime runs out. */
  expires_at: string;
  /** Its id. */
  id: string;
  /** How long it may go without a run, unless it is paused. */
  idle_timeout_s: number;
  /** After how long without a run it pauses by itself. */
  pause_after_s?: number | null;
  state: State;
}
/** A link to a session's viewer. */
export interface Link {
  access: LinkAccess;
  /** When it stops working, for viewers that are open too. */
  expires_at: string;
  /** Its id, which is `main` for the session's `viewer_url`. */
  id: string;
  /** Whether the session's token made it, and not an API key. */
  made_by_token: boolean;
  /** The link itself. Whoever has it needs no key. */
  url: string;
}
export interface ListCheckpointsQuery {
  /** Only those of this session. */
  session_id?: string;
}
export interface ListEventsQuery {
  /** The most entries to answer: 100 by default. */
  limit?: number;
  /** The `next_cursor` of the page before. */
  cursor?: string;
}
export interface ListSessionsQuery {
  /** Only sessions in this state. */
  state?: "running" | "paused" | "ended";
  /** The most entries to answer: 100 by default. */
  limit?: number;
  /** The `next_cursor` of the page before, or the id of its last session. */
  cursor?: string;
}
/** Something that a page requested. */
export interface NetworkRequest {
  /** Why it failed, if it did. */
  error?: string | null;
  /** Its HTTP method. */
  method: string;
  /** The status of its response, once there is one. */
  status?: number | null;
  /** What it is for, such as `Document`, `Fetch` or `Image`. */
  type: string;
  /** Its address, without a login or the values of parameters such as `token`. */
  url: string;
}
/** A call of a tool. */
export interface NewCall {
  /** They must fit the tool's schema. */
  arguments?: {
    [k: string]: unknown;
  };
}
/** What a new checkpoint should be like. */
export interface NewCheckpoint {
  /** What people call it, in at most 200 characters. */
  name?: string | null;
}
/** What a new kernel should be like. */
export interface NewKernel {
  /** How long it may go without a run. */
  idle_timeout_s?: number | null;
  language: Language;
  /** Less memory than its tier has. */
  memory_mb?: number | null;
  min_isolation?: Isolation | null;
  /** Pauses it after this long without a run, and has the next run resume it. */
  pause_after_s?: number | null;
  /** In a fleet, starts it on this session's node, which runs that name both need. */
  session_id?: string | null;
  tier?: Level | null;
}
/** What a new key should be like. Every field is optional. */
export interface NewKey {
  /** Its lifetime: unlimited by default. */
  expires_in_s?: number | null;
  /** What people call it, in at most 200 characters. */
  name?: string | null;
  /** What it may do: `sessions`, `cdp` and `exec` by default. */
  scopes?: KeyScope[] | null;
  /** A tenant of the policy: `default` by default. */
  tenant?: string | null;
}
/** What a new link should be like. */
export interface NewLink {
  access?: LinkAccess | null;
  /** How long it lasts: an hour by default, and never longer than its session. */
  timeout_s?: number | null;
}
/** What to do again. */
export interface NewReplay {
  /** Goes ahead even if the image or the limits are no longer those of the record. */
  force?: boolean;
  /** The id of a run or a session. */
  id: string;
}
/** Code to run. */
export interface NewRun {
  /** Its text. */
  code: string;
  /** Text files to put into its working folder first, by path. */
  files?: {
    [k: string]: string;
  };
  /** Runs it in this kernel, instead of a fresh sandbox. */
  kernel_id?: string | null;
  language?: Language | null;
  /** Less memory than its tier has. */
  memory_mb?: number | null;
  min_isolation?: Isolation | null;
  network?: NetworkRules | null;
  /**
   * The names of the secrets that it may use, by their placeholders. Without `network`, it may
   * reach their hosts.
   *
   * @maxItems 64
   */
  secrets?: string[];
  /** Makes this session's files its working folder. */
  session_id?: string | null;
  /** Its standard input. */
  stdin?: string | null;
  /** Answers with server-sent events: `started`, `stdout`, `stderr`, and then `result`. */
  stream?: boolean;
  tier?: Level | null;
  /** Its time: its tier's by default. */
  timeout_s?: number | null;
  /** The tools that it may call. `browser` grants its session's actions and snapshots. */
  tools?: string[];
  /** How long to wait for its end, before answering 202: 60 by default. */
  wait_s?: number | null;
}
/** A secret, and where it may go. */
export interface NewSecret {
  field?: SecretField | null;
  /** The header that the proxy puts it in: `Authorization` by default. */
  header?: string | null;
  /**
   * Each `HOST` or `HOST:PORT`.
   *
   * @minItems 1
   * @maxItems 32
   */
  hosts: string[];
  mode?: SecretMode;
  /** Its value, which no route returns. */
  value: string;
}
/** What a new session should be like. Every field is optional. */
export interface NewSession {
  browser?: Browser | null;
  /**
   * Starts as this checkpoint was. Its viewport, browser, settings, network and secrets are the
   * defaults.
   */
  from_checkpoint?: string | null;
  /** How long it may go without a command. */
  idle_timeout_s?: number | null;
  /** The caller's own notes, at most 16 KiB as JSON. */
  metadata?: {
    [k: string]: unknown;
  } | null;
  min_isolation?: Isolation | null;
  network?: NetworkRules | null;
  /** Pauses it after this long without a command or a viewer, and has the next one resume it. */
  pause_after_s?: number | null;
  /** Loads the stored profile of this name, or starts it, and saves changes to it. */
  profile?: string | null;
  /** Loads an earlier version of that. */
  profile_version?: number | null;
  /** Keeps a video of it. */
  record?: boolean | null;
  /** With `false`, the profile is only read. */
  save_profile?: boolean | null;
  /**
   * The names of the secrets that it may use, by their placeholders.
   *
   * @maxItems 64
   */
  secrets?: string[] | null;
  settings?: PageSettings | null;
  /** Its lifetime. */
  timeout_s?: number | null;
  viewport?: Viewport | null;
}
/** One line of a snapshot. */
export interface Node {
  box?: Bounds | null;
  /** How many lines it is inside. */
  depth: number;
  /** What tells a nameless control apart. */
  hint?: string | null;
  /** Its name or text. */
  name: string;
  /** Its ref. */
  ref?: string | null;
  /** What it is. */
  role: string;
  /** Such as `checked` or `disabled`. */
  states: string[];
  /** Where a link leads. */
  url?: string | null;
  /** What a field holds. */
  value?: string | null;
}
/** The page after an action, once it has settled. */
export interface Outcome {
  /** How its snapshot differs from the last one, or the snapshot of a new page. */
  changes: string;
  dialog?: Dialog | null;
  /** For a list: the action that failed, after which none was tried. */
  failed_index?: number | null;
  /** Set when a file chooser is open, which `upload` answers. */
  file_chooser?: boolean;
  /** What `evaluate` returned. */
  result?: unknown;
  /** For a list: one entry for each action that was tried. */
  results?: StepResult[] | null;
  /** Every tab, when they were asked for or one has opened or closed. */
  tabs?: Tab[] | null;
  /** Its title. */
  title: string;
  /** Its address. */
  url: string;
}
/** The people in a running session. */
export interface Presence {
  /** Whether one of them has control. */
  human_in_control: boolean;
  /** The reason of a `request_human` that nobody has answered. */
  human_requested: string | null;
  /** How many viewers are open. */
  viewers: number;
}
/** Why a request failed. */
export interface Problem {
  /** A stable name for the problem. */
  code: string;
  /** What happened, and what to do. */
  detail: string;
  /** Names this request in the server's log. */
  request_id: string;
  /** The rule that refused, where a policy did. */
  rule?: string | null;
  /** The HTTP status. */
  status: number;
  /** The name of the status. */
  title: string;
  /** Always `about:blank`; `code` tells problems apart. */
  type: string;
}
/** One version of a profile, without its content. */
export interface Profile {
  /** Its name. */
  name: string;
  /** When it was saved. */
  saved_at: string;
  /** The session that saved it; null for an import. */
  session_id?: string | null;
  /** Its size in bytes. */
  size: number;
  /** Counted from 1. */
  version: number;
}
/** How a replay has gone. */
export interface Replay {
  /** Empty if all came out the same. */
  differences: Difference[];
  /** The id of the new run or session. */
  id: string;
  /** What could not be done as it was. */
  notes: string[];
  /** How many runs, or calls of actions, were done again. */
  steps: number;
}
/** Where to go back to. */
export interface Rollback {
  /** One of the session's own checkpoints, or the one that it has started from. */
  checkpoint_id: string;
}
/** A run, and what it has put out so far. */
export interface Run {
  fell_back_from?: Isolation | null;
  isolation: Isolation;
  language: Language;
  /** The protections that this host could not give it. */
  missing_layers: MissingLayer[];
  start: Start;
  tier: Level;
  /** Its processor time, by the guest's report. */
  cpu_time_ms: number;
  /** The first hosts that a rule refused. */
  denied: Denial[];
  /** How often each system call was denied, by the guest's report. */
  denied_syscalls: {
    [k: string]: number;
  };
  /** The same in words. */
  detail?: string | null;
  error_type?: ErrorType | null;
  /** From the order to the end, by the host's clock. */
  execution_time_ms: number;
  /** After a signal, 128 and its number. */
  exit_code?: number | null;
  /** The files that it made or changed. */
  files: FileEntry[];
  /** Why files of its working folder were not kept. */
  files_lost?: string[];
  /** Whether its kernel has ended with it. */
  kernel_ended?: boolean;
  /** Its most memory, by the guest's report. */
  peak_memory_mb: number;
  /** Names the run's end in the server's log. */
  request_id?: string | null;
  /** The limit or rule behind it. */
  rule?: string | null;
  /** Whether it ended by itself, with the exit code 0. */
  success: boolean;
  /** How often each of the others was made, in a tier that counts them. */
  syscalls?: {
    [k: string]: number;
  };
  cut: Cut;
  error?: Exception | null;
  /** Its id. */
  id: string;
  /** Rich output, each item keyed by media type. Images are in base64. */
  results: {
    [k: string]: unknown;
  }[];
  /** Its risky calls. This is advice. */
  review: Finding[];
  state: State;
  /** Standard error. */
  stderr: string;
  /** The bytes of `stderr`, where they are not UTF-8. */
  stderr_base64?: string | null;
  /** Standard output. */
  stdout: string;
  /** The bytes of `stdout`, where they are not UTF-8. */
  stdout_base64?: string | null;
  /** Whether any output was left out. */
  truncated: boolean;
}
export interface RunOptions {
  /** Text files to put into its working folder first, by path. */
  files?: {
    [k: string]: string;
  };
  /** Runs it in this kernel, instead of a fresh sandbox. */
  kernel_id?: string | null;
  language?: Language | null;
  /** Less memory than its tier has. */
  memory_mb?: number | null;
  min_isolation?: Isolation | null;
  network?: NetworkRules | null;
  /**
   * The names of the secrets that it may use, by their placeholders. Without `network`, it may
   * reach their hosts.
   *
   * @maxItems 64
   */
  secrets?: string[];
  /** Makes this session's files its working folder. */
  session_id?: string | null;
  /** Its standard input. */
  stdin?: string | null;
  tier?: Level | null;
  /** Its time: its tier's by default. */
  timeout_s?: number | null;
  /** The tools that it may call. `browser` grants its session's actions and snapshots. */
  tools?: string[];
  /** How long to wait for its end, before answering 202: 60 by default. */
  wait_s?: number | null;
}
/** How a run ended. While it runs, all of this is empty. */
export interface RunOutcome {
  /** Its processor time, by the guest's report. */
  cpu_time_ms: number;
  /** The first hosts that a rule refused. */
  denied: Denial[];
  /** How often each system call was denied, by the guest's report. */
  denied_syscalls: {
    [k: string]: number;
  };
  /** The same in words. */
  detail?: string | null;
  error_type?: ErrorType | null;
  /** From the order to the end, by the host's clock. */
  execution_time_ms: number;
  /** After a signal, 128 and its number. */
  exit_code?: number | null;
  /** The files that it made or changed. */
  files: FileEntry[];
  /** Why files of its working folder were not kept. */
  files_lost?: string[];
  /** Whether its kernel has ended with it. */
  kernel_ended?: boolean;
  /** Its most memory, by the guest's report. */
  peak_memory_mb: number;
  /** Names the run's end in the server's log. */
  request_id?: string | null;
  /** The limit or rule behind it. */
  rule?: string | null;
  /** Whether it ended by itself, with the exit code 0. */
  success: boolean;
  /** How often each of the others was made, in a tier that counts them. */
  syscalls?: {
    [k: string]: number;
  };
}
export interface ScreenshotQuery {
  /** One element, instead of the viewport. */
  ref?: string;
  /** The whole page, instead of the viewport. */
  full_page?: boolean;
  /** Shrinks or enlarges it. */
  scale?: number;
  /** Draws each operable element's ref on it. */
  refs?: boolean;
  /** Its encoding. */
  format?: "png" | "jpeg" | "webp";
}
export interface SearchAuditQuery {
  /** The hash of a payload; for a run, of its code. */
  payload_sha256?: string;
  /** A session. */
  session_id?: string;
  /** A run. */
  run_id?: string;
  /** A kernel. */
  kernel_id?: string;
  /** A request. */
  request_id?: string;
  /** A record's own hash. */
  hash?: string;
  /** A kind of record. */
  type?: string;
  /** The id of a key. */
  actor?: string;
  /** From this time on. */
  since?: string;
  /** Before this time. */
  until?: string;
  /** For the administrator, who otherwise gets all tenants' records: one tenant. */
  tenant?: string;
  /** The most entries of a page: 100 by default. */
  limit?: number;
  /** The `next_cursor` of the page before. */
  cursor?: string;
}
/** A secret, without its value. */
export interface SecretSummary {
  field?: SecretField | null;
  /** The header that the proxy puts it in. */
  header?: string | null;
  /** Its hosts, each with or without a port. */
  hosts: string[];
  mode: SecretMode;
  /** Its name. */
  name: string;
  /** What a sandbox writes instead of it. */
  placeholder: string;
  /** Where its value is: `stored`, `file` or `vault`. */
  source: string;
}
/** A session. */
export interface Session {
  /** The backend that gives it. */
  backend: string;
  browser: Browser;
  /** That Chromium's name and version, by the guest's own report. */
  browser_version: string;
  /** Whether its processor is emulated. */
  emulated: boolean;
  /** When its lifetime runs out. */
  expires_at: string;
  /** The checkpoint that it has started from. */
  from_checkpoint?: string | null;
  /** How long it may go without a command, unless it is paused. */
  idle_timeout_s: number;
  /** The digest of the guest image that it runs; null for the host's own Chromium. */
  image?: string | null;
  isolation: Isolation;
  /** The caller's own notes. */
  metadata: {
    [k: string]: unknown;
  };
  /** The protections that this host could not give it. */
  missing_layers: MissingLayer[];
  network: NetworkRules;
  /** After how long without one it pauses by itself. */
  pause_after_s?: number | null;
  /** Its profile. */
  profile?: string | null;
  /** The version of that which it has loaded; null for a new one. */
  profile_version?: number | null;
  /** Whether it is recorded. */
  record?: boolean;
  /** Whether it saves changes to its profile. */
  save_profile?: boolean;
  /** The secrets that it may use. */
  secrets?: string[];
  settings?: PageSettings;
  start: Start;
  /** Its lifetime. */
  timeout_s: number;
  viewport: Viewport;
  /**
   * A browser-level CDP WebSocket, with a token for this session alone. Null once ended, and for
   * a key that may not speak CDP.
   */
  cdp_url: string | null;
  /** When it was created. */
  created_at: string;
  /** The same in words. */
  end_detail?: string | null;
  end_reason?: EndReason | null;
  /** When it ended. */
  ended_at?: string | null;
  /** Its id. */
  id: string;
  presence: Presence | null;
  /** Its video, with a token that opens only that, for a day. Null if there is none. */
  recording_url: string | null;
  state: State;
  /**
   * Where a person can watch and take control. Null once ended, once the link `main` is revoked,
   * and for the session's own token.
   */
  viewer_url: string | null;
}
/** What code runs under. */
export interface Setting {
  fell_back_from?: Isolation | null;
  isolation: Isolation;
  language: Language;
  /** The protections that this host could not give it. */
  missing_layers: MissingLayer[];
  start: Start;
  tier: Level;
}
export interface ShowRunQuery {
  /** How long to wait for its end: not at all by default. */
  wait_s?: number;
}
/** A page as text. Everything in it but its structure is the page's own, and untrusted. */
export interface Snapshot {
  dialog?: Dialog | null;
  /** The `cursor` that gets them. */
  next_cursor: string | null;
  /** The lines as data, for `format=json`. */
  nodes?: Node[] | null;
  /** Its lines. */
  text: string;
  /** Its title. */
  title: string;
  /** Whether lines were left out. */
  truncated: boolean;
  /** Its address. */
  url: string;
}
export interface SnapshotQuery {
  /** About the most tokens to answer: 10,000 by default. What is in view comes first. */
  max_tokens?: number;
  /**
   * The `next_cursor` of a snapshot that was cut. Apart from `max_tokens`, other options must be
   * left out or be the same as they were.
   */
  cursor?: string;
  /** Everything, or only what can be operated. */
  filter?: "all" | "interactive";
  /** Only this element and what is inside it. */
  ref?: string;
  /** Only this many levels of lines. */
  depth?: number;
  /** Only the lines with this text, and their context. Case and white space do not count. */
  find?: string;
  /** Lines, lines and `nodes`, or the content as Markdown. */
  format?: "text" | "json" | "markdown";
}
/** What a server runs on, and how full it is. */
export interface Status {
  /** The backend that sessions run on. */
  backend: string;
  /** The default browser's name and version. */
  browser_version: string;
  /** Whether the server is shutting down. */
  draining: boolean;
  /** Whether its processor is emulated. */
  emulated: boolean;
  isolation: Isolation;
  /** The protections that this host cannot give. */
  missing_layers: MissingLayer[];
  /** In a fleet, the node that has answered. All else here is of that node alone. */
  node: string | null;
  /** How many browsers are warm. */
  pool_ready: number;
  /** How many should be. */
  pool_size: number;
  /** How many may run. */
  sessions_max: number;
  /** How many are paused. */
  sessions_paused: number;
  /** How many sessions are running. */
  sessions_running: number;
  /** Glovebox's version. */
  version: string;
}
/** A page, frame or worker, as Chrome lists it. */
export interface Target {
  description: string;
  id: string;
  title: string;
  type: string;
  url: string;
  webSocketDebuggerUrl: string;
}
export interface ToolOptions {
  audit?: Audit;
  /** What a model is told of it. */
  description?: string;
  /** A JSON Schema of its arguments, which are an object. */
  input_schema?: {
    [k: string]: unknown;
  };
  /** Letters, digits, `_` and `-`. */
  name?: string;
  /** What it may reach: nothing by default. */
  network?: {
    [k: string]: unknown;
  } | null;
  /** The secrets that it may use. Without `network`, it may reach their hosts. */
  secrets?: string[];
  tier?: Level | null;
  /** Its time: that of its tier by default. */
  timeout_s?: number | null;
}
/** A browser, as Chrome describes itself. */
export interface Version {
  Browser: string;
  "Protocol-Version": string;
  "User-Agent": string;
  "V8-Version": string;
  "WebKit-Version": string;
  webSocketDebuggerUrl: string;
}
