// Generated from docs/openapi.json by `cargo xtask openapi`. Do not edit.

/** What has become of a request that needs approval. */
export type ApprovalState = "waiting" | "approved" | "refused" | "expired" | "withdrawn";
/** The progress of the download. */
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
  | ResizeStep;
/** A button of the mouse. */
export type Button = "left" | "right" | "middle";
/** A key that is held during a click. */
export type Modifier = "Alt" | "Control" | "Meta" | "Shift";
/** The operation of a `tabs` action. */
export type TabAction = "list" | "new" | "select" | "close";
/** A permission that an API key can have. */
export type KeyScope =
  | "sessions"
  | "cdp"
  | "exec"
  | "approve"
  | "tools"
  | "secrets"
  | "profiles"
  | "audit"
  | "audit_payloads"
  | "audit_erase"
  | "metrics";
/** The kind of a GraphQL operation. */
export type GraphQlOperation = "query" | "mutation" | "subscription";
/** What a scope does with a request. Each action is stricter than the one before. */
export type ScopeAction = "allow" | "ask" | "deny";
/** What the audit log keeps of a call. */
export type Audit = "metadata" | "arguments";
/** How a secret is delivered to its host. */
export type SecretMode = "proxy" | "type" | "totp" | "client_certificate";
/** Which Chromium a session runs. */
export type Browser = "headless" | "full";
/** How strongly a session is separated from its host, weakest first. */
export type Isolation = "shared" | "process" | "jail" | "microvm";
/** A language that Glovebox can run. */
export type Language = "python" | "javascript" | "bash";
/** Whether a sandbox was ready before it was requested. */
export type Start = "warm" | "cold";
/** The name of a tier, loosest first. */
export type Level = "low" | "medium" | "high";
/** The kind of a run's failure. */
export type ErrorType = "EXECUTION_ERROR" | "TIMEOUT" | "RESOURCE_LIMIT" | "SECURITY_VIOLATION";
/** The state of a session, a run or a kernel. */
export type State = "running" | "paused" | "ended";
/** The format of a document. */
export type DocumentFormat = "pdf" | "xlsx" | "docx";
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
  | EventsTruncatedEvent;
/** A proxy, as a URL or with its parts. */
export type Proxy = string | ProxyParts;
/** The scopes of one sandbox, oldest first. A request must pass all of them. */
export type Scopes = AppliedScope[];
/** The type of resource that a request loads. */
export type ResourceType = "image" | "media" | "font" | "stylesheet" | "script";
/** What became of a request for a person. */
export type HumanOutcome = "handed_back" | "disconnected" | "in_control" | "timeout";
/** What a link lets a person do. */
export type LinkAccess = "view" | "control";
/** A scope, or the name of one in the policy. */
export type ScopeChoice = string | Scope;

export interface Models {
  Acted?: Acted;
  ActionEvent?: ActionEvent;
  Actions?: Actions;
  ApiKey?: ApiKey;
  AppliedScope?: AppliedScope;
  Approval?: Approval;
  ApprovalAnswer?: ApprovalAnswer;
  ApprovalEndedEvent?: ApprovalEndedEvent;
  ApprovalRequestedEvent?: ApprovalRequestedEvent;
  ApprovalState?: ApprovalState;
  ApprovalStatus?: ApprovalStatus;
  Audit?: Audit;
  AuditChain?: AuditChain;
  AuditRecord?: AuditRecord;
  BackStep?: BackStep;
  Binding?: Binding;
  Bounds?: Bounds;
  Browser?: Browser;
  Button?: Button;
  Called?: Called;
  ChainBreak?: ChainBreak;
  CheckStep?: CheckStep;
  Checkpoint?: Checkpoint;
  CheckpointCreatedEvent?: CheckpointCreatedEvent;
  ClickStep?: ClickStep;
  ClientConnectedEvent?: ClientConnectedEvent;
  ClientDisconnectedEvent?: ClientDisconnectedEvent;
  ClientDroppedEvent?: ClientDroppedEvent;
  CodeRanEvent?: CodeRanEvent;
  ComputerRequest?: ComputerRequest;
  ComputerResult?: ComputerResult;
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
  Document?: Document;
  DocumentFormat?: DocumentFormat;
  DocumentPage?: DocumentPage;
  DocumentPictureQuery?: DocumentPictureQuery;
  DocumentQuery?: DocumentQuery;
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
  Exchange?: Exchange;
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
  GraphQlOperation?: GraphQlOperation;
  HandBack?: HandBack;
  Handler?: Handler;
  HoverStep?: HoverStep;
  HttpHeader?: HttpHeader;
  HttpMessage?: HttpMessage;
  HumanOutcome?: HumanOutcome;
  HumanRequest?: HumanRequest;
  HumanRequestedEvent?: HumanRequestedEvent;
  Identity?: Identity;
  Isolation?: Isolation;
  IssuedKey?: IssuedKey;
  Kernel?: Kernel;
  KeyDownStep?: KeyDownStep;
  KeyScope?: KeyScope;
  KeyUpStep?: KeyUpStep;
  Language?: Language;
  Level?: Level;
  Link?: Link;
  LinkAccess?: LinkAccess;
  ListCheckpointsQuery?: ListCheckpointsQuery;
  ListEventsQuery?: ListEventsQuery;
  ListSessionsQuery?: ListSessionsQuery;
  LoginStep?: LoginStep;
  MissingLayer?: MissingLayer;
  Modifier?: Modifier;
  MouseDownStep?: MouseDownStep;
  MouseUpStep?: MouseUpStep;
  NamedValue?: NamedValue;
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
  NewScope?: NewScope;
  NewSecret?: NewSecret;
  NewSession?: NewSession;
  NewVerification?: NewVerification;
  Node?: Node;
  NoteLeftEvent?: NoteLeftEvent;
  OpenTunnelQuery?: OpenTunnelQuery;
  OpenViewerQuery?: OpenViewerQuery;
  Outcome?: Outcome;
  PageSettings?: PageSettings;
  PauseFailedEvent?: PauseFailedEvent;
  Presence?: Presence;
  PressStep?: PressStep;
  Problem?: Problem;
  Profile?: Profile;
  ProfileNotSavedEvent?: ProfileNotSavedEvent;
  ProfileSavedEvent?: ProfileSavedEvent;
  Proxy?: Proxy;
  ProxyParts?: ProxyParts;
  ReachedHost?: ReachedHost;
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
  Scope?: Scope;
  ScopeAction?: ScopeAction;
  ScopeChoice?: ScopeChoice;
  ScopeNarrowedEvent?: ScopeNarrowedEvent;
  ScopeRule?: ScopeRule;
  ScopeSuggestion?: ScopeSuggestion;
  ScopeWouldStopEvent?: ScopeWouldStopEvent;
  Scopes?: Scopes;
  ScreenshotQuery?: ScreenshotQuery;
  ScrollStep?: ScrollStep;
  SearchAuditQuery?: SearchAuditQuery;
  SecretField?: SecretField;
  SecretMode?: SecretMode;
  SecretSummary?: SecretSummary;
  SecretUseLimits?: SecretUseLimits;
  SecretUsedEvent?: SecretUsedEvent;
  SelectStep?: SelectStep;
  Session?: Session;
  SessionEndedEvent?: SessionEndedEvent;
  SessionNetwork?: SessionNetwork;
  SessionPausedEvent?: SessionPausedEvent;
  SessionResumedEvent?: SessionResumedEvent;
  SessionScopes?: SessionScopes;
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
  SuggestScopeQuery?: SuggestScopeQuery;
  Tab?: Tab;
  TabAction?: TabAction;
  TabsStep?: TabsStep;
  Target?: Target;
  ToolOptions?: ToolOptions;
  TunnelClosedEvent?: TunnelClosedEvent;
  TunnelOpenedEvent?: TunnelOpenedEvent;
  TypeStep?: TypeStep;
  UploadFileQuery?: UploadFileQuery;
  UploadStep?: UploadStep;
  Uploaded?: Uploaded;
  UsageSamples?: UsageSamples;
  Verification?: Verification;
  Version?: Version;
  Viewport?: Viewport;
  WaitStep?: WaitStep;
}
/** The result of an action, or of a list of actions. */
export interface Acted {
  /**
   * The edits that turn the previous snapshot into the present one. If the page is new, or the
   * edits would not fit, this is a snapshot instead.
   */
  changes: string;
  dialog?: Dialog | null;
  /** For a list of actions, the index of the one that failed. No later action was tried. */
  failed_index?: number | null;
  /** True while a file chooser is open. The `upload` action answers it. */
  file_chooser?: boolean;
  /** What `changes` cannot show, such as an action without effect or a request that has failed. */
  notes?: string[];
  /** The value that `evaluate` returned. */
  result?: unknown;
  /** For a list of actions, one entry for each action that was tried. */
  results?: StepResult[] | null;
  /** The page's HTTP status, if that is 400 or above. */
  status?: number | null;
  /** Every tab. This is present after a `tabs` action, and when a tab has opened or closed. */
  tabs?: Tab[] | null;
  /** The page's title. */
  title: string;
  /** The page's URL. */
  url: string;
  /**
   * The requests that wait for a person's approval, and those that have stopped waiting since the
   * last action.
   */
  approvals?: ApprovalStatus[];
  /** The latest requests that a network rule or a scope denied while the action ran. */
  denied?: Denial[];
  /** The downloads that the action started. */
  downloads?: Download[];
}
/** A JavaScript dialog. */
export interface Dialog {
  /** The default text of a prompt. */
  default_value?: string;
  /** The dialog's message. */
  message: string;
  /** The dialog's type: `alert`, `confirm`, `prompt` or `beforeunload`. */
  type: string;
}
/** The result of one action in a list. */
export interface StepResult {
  /** The error code, if the action failed. */
  code?: string | null;
  /** A readable explanation of the error. */
  detail?: string | null;
  /** Whether the action succeeded. */
  ok: boolean;
  /** The value that `evaluate` returned. */
  result?: unknown;
  /** The rule that refused the action, if any did. */
  rule?: string | null;
}
/** A browser tab. */
export interface Tab {
  /** Whether snapshots and actions apply to this tab. */
  current: boolean;
  /** The tab's position, counted from 0 for the oldest. */
  index: number;
  /** The tab's title. */
  title: string;
  /** The tab's URL. */
  url: string;
}
/** What an agent is told about one of its requests that needs approval. */
export interface ApprovalStatus {
  /** The approval's id. */
  id: string;
  /** The request's method. */
  method: string;
  state: ApprovalState;
  /** The request's URL, without its query. */
  url: string;
}
/**
 * A connection or a request that a rule refused. `request` has its method and path, if the proxy has
 * read them.
 */
export interface Denial {
  /** What can be done about the denial. */
  advice?: string | null;
  detail: string;
  host: string;
  port: number;
  request?: string | null;
  request_id: string;
  rule: string;
}
/** A file that the browser downloads. */
export interface Download {
  /** The reason that the download failed. */
  detail?: string | null;
  /** The file name that the page suggested. */
  name: string;
  /** The path among the session's files, once the download is saved. */
  path?: string | null;
  /** The file's size in bytes, once the download is saved. */
  size?: number | null;
  state: DownloadState;
}
/**
 * An agent began an action. `via` is `api` or `cdp`. An API action that fails has a second
 * event, with `error`. Typed text, scripts and a URL's query are left out.
 */
export interface ActionEvent {
  action: string;
  detail: string;
  error?: string | null;
  type: "action";
  via: string;
  /** When the event happened. */
  time: string;
}
/** Loads a URL. One without a scheme gets `https://`, or `http://` for localhost. */
export interface NavigateStep {
  type: "navigate";
  url: string;
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** Goes back one page in the tab's history. */
export interface BackStep {
  type: "back";
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** Goes forward one page in the tab's history. */
export interface ForwardStep {
  type: "forward";
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** Reloads the page. */
export interface ReloadStep {
  type: "reload";
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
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
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** Moves the pointer onto an element or a point. */
export interface HoverStep {
  ref?: string | null;
  type: "hover";
  x?: number | null;
  y?: number | null;
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** Presses a mouse button and holds it: on an element, at a point, or where the pointer is. */
export interface MouseDownStep {
  button?: Button;
  ref?: string | null;
  type: "mouse_down";
  x?: number | null;
  y?: number | null;
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** Releases a mouse button: on an element, at a point, or where the pointer is. */
export interface MouseUpStep {
  button?: Button;
  ref?: string | null;
  type: "mouse_up";
  x?: number | null;
  y?: number | null;
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/**
 * Replaces a field's content. Without `ref`, it types at the focus and replaces nothing.
 * `slowly` sends a key for each character, and `submit` presses Enter.
 */
export interface TypeStep {
  ref?: string | null;
  slowly?: boolean;
  submit?: boolean;
  text: string;
  type: "type";
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** Sets several form fields: text boxes, lists and checkboxes. */
export interface FillStep {
  fields: Field[];
  type: "fill";
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** A field of a form, and its new value. */
export interface Field {
  /** The field's ref, or a CSS selector. */
  ref: string;
  /** The new value: text, an option, a list of options, or whether a checkbox is checked. */
  value: unknown;
}
/**
 * Presses a key, such as `Enter` or `Control+a`, in an element or wherever the focus is.
 * `count` is the number of presses, up to 100, and `delay_ms` is how long each holds the key.
 */
export interface PressStep {
  count?: number | null;
  delay_ms?: number | null;
  key: string;
  ref?: string | null;
  type: "press";
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** Presses a key and holds it. A held modifier applies to later actions. */
export interface KeyDownStep {
  key: string;
  type: "key_down";
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** Releases a key. */
export interface KeyUpStep {
  key: string;
  type: "key_up";
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** Chooses options of a `<select>`, by value or by label. */
export interface SelectStep {
  ref: string;
  type: "select";
  values: string[];
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** Checks a checkbox, or clears it if `checked` is false. */
export interface CheckStep {
  checked?: boolean | null;
  ref: string;
  type: "check";
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/**
 * Scrolls an element, the point `x`, `y` or the page by `dx`, `dy` pixels. With only a `ref`, it
 * scrolls that element into view. Without a distance, it scrolls down one screen.
 */
export interface ScrollStep {
  dx?: number | null;
  dy?: number | null;
  ref?: string | null;
  type: "scroll";
  x?: number | null;
  y?: number | null;
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/**
 * Drags an element, or the point `x`, `y`, onto `to_ref` or by `dx`, `dy` pixels. `delay_ms` is
 * how long the button is held before the pointer moves, and defaults to 600.
 */
export interface DragStep {
  delay_ms?: number | null;
  dx?: number | null;
  dy?: number | null;
  ref?: string | null;
  to_ref?: string | null;
  type: "drag";
  x?: number | null;
  y?: number | null;
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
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
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** Answers the open dialog. `text` is for a prompt. */
export interface DialogStep {
  accept: boolean;
  text?: string | null;
  type: "dialog";
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** Answers the tab's HTTP login challenge. Either value may be a secret's placeholder. */
export interface LoginStep {
  password: string;
  type: "login";
  username: string;
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/**
 * Waits for `time_ms` to pass, for `text` to appear, for `text_gone` to disappear, and for the
 * URL to contain `url`.
 */
export interface WaitStep {
  text?: string | null;
  text_gone?: string | null;
  time_ms?: number | null;
  type: "wait";
  url?: string | null;
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/**
 * Runs JavaScript in the page. If the expression is a function, it is called, with the element
 * of `ref` if one is given.
 */
export interface EvaluateStep {
  expression: string;
  ref?: string | null;
  type: "evaluate";
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** Lists, opens, selects or closes tabs. */
export interface TabsStep {
  action?: TabAction;
  index?: number | null;
  type: "tabs";
  url?: string | null;
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** Sets the size of the viewport. */
export interface ResizeStep {
  height: number;
  type: "resize";
  width: number;
  /** The approximate maximum number of tokens in `changes`. The default is 2,500. */
  max_tokens?: number | null;
  /**
   * The action's timeout in milliseconds. The default is 5 s, or 30 s to navigate, wait or
   * evaluate.
   */
  timeout_ms?: number | null;
}
/** An API key, without the key itself. */
export interface ApiKey {
  /** When the key was created. */
  created_at: string;
  /** When the key expires. */
  expires_at?: string | null;
  /** The key's id, which is the `actor` of its audit records. */
  id: string;
  /** The key's label. */
  name: string;
  /** When the key was revoked. */
  revoked_at?: string | null;
  /** The key's permissions. */
  scopes: KeyScope[];
  /** The key's tenant. */
  tenant: string;
}
/** One scope of a sandbox, and its state. */
export interface AppliedScope {
  /** Whether a request has gone to one of the scope's `private` hosts. */
  has_private_data: boolean;
  scope: Scope;
}
/** The limits of what one task may do. The proxy enforces them, whatever the agent or a page does. */
export interface Scope {
  /** With `false`, no client can connect to the session over CDP. */
  cdp?: boolean;
  /** With `false`, the agent cannot run scripts in pages. That turns off `cdp` too. */
  evaluate?: boolean;
  /**
   * The hosts that may see private data. After the first request to one of them, requests to all
   * other hosts are denied, and a navigation there needs approval.
   *
   * @maxItems 64
   */
  private?: string[];
  /**
   * The first rule that matches a request decides, and a request that matches none is denied.
   * Without this list, the scope does not restrict requests.
   *
   * @maxItems 1024
   */
  rules?: ScopeRule[] | null;
  /**
   * The hosts whose HttpOnly cookies stay in the proxy. The browser gets placeholders.
   *
   * @maxItems 64
   */
  sealed?: string[];
  /**
   * With `true`, `rules` and `private` stop nothing, and what they would have stopped is recorded.
   * Without `rules`, every request is read, so that a scope can be suggested.
   */
  watch_only?: boolean;
}
/** A rule of a scope. A request matches it if it meets all of its conditions. */
export interface ScopeRule {
  /** The values that the fields of a form must have, as in `query`. */
  form?: {
    [k: string]: unknown;
  };
  graphql?: GraphQlOperation | null;
  /** The request's host, as a network pattern such as `example.com` or `*.example.com:443`. */
  host: string;
  /**
   * The values that the fields of a JSON body must have, as in `query`. `to.name` is `name` inside
   * `to`.
   */
  json?: {
    [k: string]: unknown;
  };
  /**
   * The methods, each `read`, `write`, `websocket` or a name such as `POST`. `read` is GET, HEAD
   * and OPTIONS with no upgrade, and `write` is the rest. The default is all methods.
   */
  methods?: string[] | null;
  /**
   * The path, without its query. A `*` at the end stands for any text, and elsewhere for any text
   * without a slash.
   */
  path?: string | null;
  /** The value that each of these query parameters must have, or a list of permitted values. */
  query?: {
    [k: string]: unknown;
  };
  then: ScopeAction;
}
/** A request that waits at the proxy until a person approves it. Its sender has chosen every word. */
export interface Approval {
  /** The request's whole body, as text. */
  body: string;
  /** The bytes of `body` in base64, present only if they are not valid UTF-8. */
  body_base64?: string | null;
  /** When the request began to wait. */
  created_at: string;
  /** Why the request needs approval. */
  detail: string;
  /** When the request is denied, unless it has been answered. */
  expires_at: string;
  /** The fields of the body, decoded, if it is a form. */
  form: NamedValue[];
  /** The request's headers. */
  headers: NamedValue[];
  /** The approval's id. */
  id: string;
  /** The values in the body, decoded, if it is JSON. A name is like `items[0].to`. */
  json: NamedValue[];
  /** The request's method. */
  method: string;
  /** The parameters of the URL's query, decoded. */
  query: NamedValue[];
  /** The rule that asks: `scope.ask` or `scope.private`. */
  rule: string;
  /** The run that sent the request, if code did. */
  run_id: string | null;
  /** The session that sent the request, or whose files its run shares. */
  session_id: string | null;
  /** The request's URL, as it will be sent. */
  url: string;
}
/** A header, a parameter or a field of a request. */
export interface NamedValue {
  /** The name, which other entries may have too. */
  name: string;
  /** The value. */
  value: string;
}
/** A person's answer to a request that waits. */
export interface ApprovalAnswer {
  /** With `true`, the request is sent once. With `false`, it is denied. */
  approve: boolean;
}
/** A request stopped waiting for approval. */
export interface ApprovalEndedEvent {
  approval_id: string;
  state: ApprovalState;
  type: "approval_ended";
  /** When the event happened. */
  time: string;
}
/** A request began to wait for approval. Its URL's query is left out. */
export interface ApprovalRequestedEvent {
  approval_id: string;
  method: string;
  rule: string;
  type: "approval_requested";
  url: string;
  /** When the event happened. */
  time: string;
}
/** One tenant's hash chain on one node. */
export interface AuditChain {
  /** The `seq` of the chain's oldest record. */
  first: number;
  /** The hash of the chain's newest record. */
  head: string;
  /** The `seq` of the chain's newest record. */
  last: number;
  /** The chain's node. */
  node: string;
  /** The chain's tenant. */
  tenant: string;
}
/** One audit record. `docs/audit.md` lists each type's further fields. */
export interface AuditRecord {
  [k: string]: unknown;
}
/** Where and how a secret may be sent. */
export interface Binding {
  /**
   * With `true`, a typed secret is also typed into sessions whose agent can run scripts, and so can
   * read it.
   */
  allow_scripts?: boolean;
  /** The methods of the requests that get a header secret, as in a scope's rules. The default is all. */
  methods?: string[];
  /** The paths of the requests that get a header secret, as in a scope's rules. The default is all. */
  paths?: string[];
  field?: SecretField | null;
  /** The header in which the proxy inserts the secret. */
  header?: string | null;
  /** The hosts that the secret may be sent to, each as `HOST` or `HOST:PORT`. */
  hosts: string[];
  mode: SecretMode;
}
/** One field of the form or JSON body of one route. */
export interface SecretField {
  /** The route's HTTP method, such as `POST`. */
  method: string;
  /** The field's name. In JSON, `user.password` is `password` inside `user`. */
  name: string;
  /** The route's path, such as `/login`. If it includes a query, the query must match too. */
  path: string;
}
/** A rectangle. */
export interface Bounds {
  height: number;
  width: number;
  x: number;
  y: number;
}
/** The result of a tool call. */
export interface Called {
  fell_back_from?: Isolation | null;
  isolation: Isolation;
  language: Language;
  /** The protections that this host could not give the sandbox. */
  missing_layers: MissingLayer[];
  start: Start;
  tier: Level;
  /** The CPU time in milliseconds, as the guest reports it. */
  cpu_time_ms: number;
  /** The first connections that a network rule denied. */
  denied: Denial[];
  /** The number of times that each system call was denied, as the guest reports it. */
  denied_syscalls: {
    [k: string]: number;
  };
  /** A readable explanation of the failure. */
  detail?: string | null;
  error_type?: ErrorType | null;
  /** The run's duration in milliseconds, measured by the host. */
  execution_time_ms: number;
  /** The exit code. After a signal it is 128 plus the signal's number. */
  exit_code?: number | null;
  /** The files that the run created or changed. */
  files: FileEntry[];
  /** The reasons that files in the working folder were not kept. */
  files_lost?: string[];
  /** Whether the kernel ended together with the run. */
  kernel_ended?: boolean;
  /** The peak memory use in MiB, as the guest reports it. */
  peak_memory_mb: number;
  /** The id under which the server's log records the end of the run. */
  request_id?: string | null;
  /** The limit or rule that caused the failure. */
  rule?: string | null;
  /** Whether the code ended by itself with the exit code 0. */
  success: boolean;
  /** The number of times that each allowed system call was made, if the tier counts them. */
  syscalls?: {
    [k: string]: number;
  };
  /** The run's latest requests that have needed approval. */
  approvals?: ApprovalStatus[];
  cut: Cut;
  error?: Exception | null;
  /** The run's id. */
  id: string;
  /** Rich output, each item keyed by media type. Images are in base64. */
  results: {
    [k: string]: unknown;
  }[];
  /** The risky calls that a static review found in the code. The review is only advice. */
  review: Finding[];
  state: State;
  /** The run's standard error. */
  stderr: string;
  /** The bytes of `stderr` in base64, present only if they are not valid UTF-8. */
  stderr_base64?: string | null;
  /** The run's standard output. */
  stdout: string;
  /** The bytes of `stdout` in base64, present only if they are not valid UTF-8. */
  stdout_base64?: string | null;
  /** Whether any output was left out. */
  truncated: boolean;
  /** The value that the tool's handler returned, or null if it failed. */
  result: unknown;
}
/** A protection that a session runs without. */
export interface MissingLayer {
  /** The protection's name, such as `memory_limit` or `landlock`. */
  layer: string;
  /** The reason that the host cannot provide the protection. */
  reason: string;
}
/** One of a session's files. */
export interface FileEntry {
  /** The file's path in the session's folder. */
  path: string;
  /** The file's size in bytes. */
  size: number;
}
/** The amount of a run's output that was left out. */
export interface Cut {
  /** The number of items left out of `results`. */
  results: number;
  /** The number of bytes cut from the end of `stderr`. */
  stderr_bytes: number;
  /** The number of bytes cut from the end of `stdout`. */
  stdout_bytes: number;
}
/** An exception, as the interpreter reports it. */
export interface Exception {
  /** The exception's type. */
  name: string;
  /** The stack trace, in the language's own format. */
  traceback: string;
  /** The exception's message. */
  value: string;
}
/** A risky call. */
export interface Finding {
  /** The function that is called, with imported names spelled out. */
  call: string;
  /** The line of the call, counted from 1. */
  line: number;
  /** The kind of risk, such as `review.process`. */
  rule: string;
}
/** Where the audit log breaks. A field is null if the fault does not show it. */
export interface ChainBreak {
  /** What is wrong. */
  detail: string;
  /** The hash that that record claims, by which a search finds it. */
  hash: string | null;
  /** The broken chain's node. */
  node: string | null;
  /** The `seq` of the first record that does not verify. */
  seq: number | null;
  /** The broken chain's tenant. */
  tenant: string | null;
}
/** A checkpoint, without its content. */
export interface Checkpoint {
  /** When the checkpoint was taken. */
  created_at: string;
  /** The checkpoint's id. */
  id: string;
  /**
   * The state that could not be read from the browser. It is listed only in the response that
   * creates the checkpoint.
   */
  left_out?: string[];
  /** The checkpoint's label. */
  name: string;
  /** The session that the checkpoint was taken from. */
  session_id: string;
  /** The checkpoint's size in bytes, including its files. */
  size: number;
}
/** A checkpoint was taken. */
export interface CheckpointCreatedEvent {
  checkpoint_id: string;
  request_id: string;
  type: "checkpoint_created";
  /** When the event happened. */
  time: string;
}
/** A CDP client connected. */
export interface ClientConnectedEvent {
  request_id: string;
  type: "client_connected";
  /** When the event happened. */
  time: string;
}
/** The client that connected under this request id left. */
export interface ClientDisconnectedEvent {
  request_id: string;
  type: "client_disconnected";
  /** When the event happened. */
  time: string;
}
/** The client that connected under this request id was cut off. */
export interface ClientDroppedEvent {
  detail: string;
  request_id: string;
  rule: string;
  type: "client_dropped";
  /** When the event happened. */
  time: string;
}
/**
 * Code ran on the session's files. `fell_back_from` is the isolation that its tier asked for,
 * if the host lacks it.
 */
export interface CodeRanEvent {
  fell_back_from?: string | null;
  isolation: string;
  rule?: string | null;
  run_id: string;
  success: boolean;
  type: "code_ran";
  /** When the event happened. */
  time: string;
}
/**
 * An action as a computer-use model has written it. Give at most one of `anthropic`, `openai` and
 * `gemini`. Without any, the request only takes a screenshot.
 */
export interface ComputerRequest {
  /** A `tool_use` block of Anthropic's computer tool, or only its `input`. */
  anthropic?: {
    [k: string]: unknown;
  } | null;
  /** Whether the user has agreed to an action for which the provider asks for confirmation. */
  confirmed?: boolean;
  /** A function call of Gemini's, with its `name` and `args`. */
  gemini?: {
    [k: string]: unknown;
  } | null;
  /** A `computer_call` item of OpenAI's, or only one action. */
  openai?: {
    [k: string]: unknown;
  } | null;
}
/** The screen after a computer-use action. */
export interface ComputerResult {
  /**
   * The edits that turn the previous snapshot into the present one. If the page is new, or the
   * edits would not fit, this is a snapshot instead.
   */
  changes: string;
  dialog?: Dialog | null;
  /** For a list of actions, the index of the one that failed. No later action was tried. */
  failed_index?: number | null;
  /** True while a file chooser is open. The `upload` action answers it. */
  file_chooser?: boolean;
  /** What `changes` cannot show, such as an action without effect or a request that has failed. */
  notes?: string[];
  /** The value that `evaluate` returned. */
  result?: unknown;
  /** For a list of actions, one entry for each action that was tried. */
  results?: StepResult[] | null;
  /** The page's HTTP status, if that is 400 or above. */
  status?: number | null;
  /** Every tab. This is present after a `tabs` action, and when a tab has opened or closed. */
  tabs?: Tab[] | null;
  /** The page's title. */
  title: string;
  /** The page's URL. */
  url: string;
  /**
   * The requests that wait for a person's approval, and those that have stopped waiting since the
   * last action.
   */
  approvals?: ApprovalStatus[];
  /** The latest requests that a network rule or a scope denied while the action ran. */
  denied?: Denial[];
  /** The downloads that the action started. */
  downloads?: Download[];
  /** The pointer's `x` and `y` on that screen. */
  cursor: number[];
  /** The height in pixels of that screen. */
  height: number;
  /** The screenshot, as a PNG in base64. There is none while a dialog blocks the page. */
  screenshot: string | null;
  /** The width in pixels of the screen that the model's coordinates refer to. */
  width: number;
}
export interface ConnectToSessionQuery {
  /** With `true`, the session ends when this connection closes. */
  ends_session?: boolean;
  /** Steel's clients add their key to a URL that already has a token. The token decides. */
  apiKey?: string;
}
/** A console message, or an exception that a page threw. */
export interface ConsoleMessage {
  /** The message's level: `error`, `warning`, `info` or `debug`. */
  level: string;
  /** The message's text. */
  text: string;
  /** The URL of the script or resource that the message is about, without credentials. */
  url: string;
}
/** A person handed control back, or lost it when their viewer closed. */
export interface ControlReleasedEvent {
  handed_back: boolean;
  link: string;
  request_id: string;
  type: "control_released";
  /** When the event happened. */
  time: string;
}
/** A person took control, using the viewer link `link`. */
export interface ControlTakenEvent {
  link: string;
  request_id: string;
  type: "control_taken";
  /** When the event happened. */
  time: string;
}
/** The declaration of a tool. */
export interface Declaration {
  audit?: Audit;
  /** The description of the tool that a model sees. */
  description: string;
  handler: Handler;
  /** A JSON Schema for the tool's arguments, which must be an object. */
  input_schema: {
    [k: string]: unknown;
  };
  /** The tool's name, made of letters, digits, `_` and `-`. */
  name: string;
  /** The hosts that the tool may reach. By default it may reach none. */
  network?: {
    [k: string]: unknown;
  } | null;
  /**
   * The names of the secrets that the tool may use. Without `network`, the tool may reach those
   * secrets' hosts.
   */
  secrets?: string[];
  tier?: Level | null;
  /** The time limit of a call in seconds. The default is the tier's. */
  timeout_s?: number | null;
}
/**
 * A tool's code. In Python and JavaScript it defines `handler`, which takes the arguments and
 * returns the result. In bash it reads JSON from its input and prints JSON.
 */
export interface Handler {
  /** The source code. */
  code: string;
  language: Language;
}
/** One difference between a replay and its record. */
export interface Difference {
  /** A description of the step. */
  action: string;
  /** A unified diff, from the record to the replay. */
  diff: string;
  /** The step, counted from 1. */
  step: number;
  /** The part of the result that differs, such as `stdout` or `title`. */
  what: string;
}
/** Some pages of a document. Their names and text are untrusted. */
export interface Document {
  format: DocumentFormat;
  /** The `page` that continues the document, if there is more. */
  next_page: number | null;
  /** The number of pages in the whole document. */
  page_count: number;
  /** The pages that fit the budget. */
  pages: DocumentPage[];
}
/** One page of a document. */
export interface DocumentPage {
  /** The page's number, counted from 1. */
  number: number;
  /** For a workbook, the name of the sheet that the page is a part of. */
  sheet?: string | null;
  /** The page's text. A scanned page has none. */
  text: string;
}
export interface DocumentPictureQuery {
  /** One of the session's files, such as a download. */
  path?: string;
  /** The ref of a `document` line in a snapshot. */
  ref?: string;
  /** The page to start at, counted from 1. */
  page?: number;
  /**
   * The approximate maximum number of tokens of text. The default is 10,000, and a page is never
   * cut.
   */
  max_tokens?: number;
}
export interface DocumentQuery {
  /** One of the session's files, such as a download. */
  path?: string;
  /** The ref of a `document` line in a snapshot. */
  ref?: string;
  /** The page to start at, counted from 1. */
  page?: number;
  /**
   * The approximate maximum number of tokens of text. The default is 10,000, and a page is never
   * cut.
   */
  max_tokens?: number;
}
/** A download could not be saved. */
export interface DownloadFailedEvent {
  detail: string;
  name: string;
  request_id: string;
  rule?: string | null;
  type: "download_failed";
  /** When the event happened. */
  time: string;
}
/** A download was saved among the session's files. */
export interface DownloadSavedEvent {
  path: string;
  size: number;
  type: "download_saved";
  /** When the event happened. */
  time: string;
}
export interface ErasePayloadsQuery {
  /** Matches the SHA-256 of a record's payload. For a run, the payload is its code. */
  payload_sha256?: string;
  /** Matches the records of this session. */
  session_id?: string;
  /** Matches the records of this run. */
  run_id?: string;
  /** Matches the records of this kernel. */
  kernel_id?: string;
  /** Matches the records of this request. */
  request_id?: string;
  /** Matches the record that has this hash. */
  hash?: string;
  /** Matches the records of this type, or of any of up to 64 types that are separated by commas. */
  type?: string;
  /** Matches the denials of connections to this host, and the uses of secrets there. */
  host?: string;
  /** Matches the records of storing, using and deleting the secret that has this name. */
  secret?: string;
  /** Matches the records of the API key that has this id. */
  actor?: string;
  /** Matches the records from this time on. */
  since?: string;
  /** Matches the records from before this time. */
  until?: string;
  /**
   * Matches the records of this tenant. It is for the administrator, who otherwise gets the
   * records of all tenants.
   */
  tenant?: string;
  /** The maximum number of entries to return. The default is 100. */
  limit?: number;
  /** The `next_cursor` of the previous page. */
  cursor?: string;
}
/** The result of erasing audit payloads. */
export interface Erased {
  /** The number of payloads that were erased. */
  erased: number;
}
/** The session started and is ready for use. */
export interface SessionStartedEvent {
  request_id: string;
  type: "session_started";
  /** When the event happened. */
  time: string;
}
/** The session ended. */
export interface SessionEndedEvent {
  detail: string;
  end_reason: EndReason;
  request_id: string;
  type: "session_ended";
  /** When the event happened. */
  time: string;
}
/**
 * The session was paused. With `on_disk`, it holds no memory and survives a restart of the
 * server.
 */
export interface SessionPausedEvent {
  on_disk: boolean;
  request_id: string;
  type: "session_paused";
  /** When the event happened. */
  time: string;
}
/** The session was resumed. */
export interface SessionResumedEvent {
  request_id: string;
  type: "session_resumed";
  /** When the event happened. */
  time: string;
}
/** The session could not be resumed, or could not pause automatically and will not try again. */
export interface PauseFailedEvent {
  detail: string;
  request_id: string;
  rule?: string | null;
  type: "pause_failed";
  /** When the event happened. */
  time: string;
}
/** A client began to expose these addresses of its own machine to the session. */
export interface TunnelOpenedEvent {
  addresses: string[];
  request_id: string;
  type: "tunnel_opened";
  /** When the event happened. */
  time: string;
}
/**
 * The tunnel that opened under this request id closed. The session had `reached` these
 * destinations through it.
 */
export interface TunnelClosedEvent {
  reached: string[];
  request_id: string;
  type: "tunnel_closed";
  /** When the event happened. */
  time: string;
}
/**
 * A rule refused a connection or a request. `request` has its method and path, if the proxy has
 * read them.
 */
export interface NetworkDeniedEvent {
  detail: string;
  host: string;
  port: number;
  request?: string | null;
  request_id: string;
  rule: string;
  type: "network_denied";
  /** When the event happened. */
  time: string;
}
/** A scope that only watches would have denied a request, or held it for approval. */
export interface ScopeWouldStopEvent {
  detail: string;
  host: string;
  port: number;
  request: string;
  request_id: string;
  rule: string;
  type: "scope_would_stop";
  /** When the event happened. */
  time: string;
}
/** A scope was added to the session's. */
export interface ScopeNarrowedEvent {
  request_id: string;
  type: "scope_narrowed";
  /** When the event happened. */
  time: string;
}
/** A permitted destination could not be reached. */
export interface NetworkFailedEvent {
  detail: string;
  host: string;
  port: number;
  type: "network_failed";
  /** When the event happened. */
  time: string;
}
/** An agent asked for a person. */
export interface HumanRequestedEvent {
  reason: string;
  request_id: string;
  type: "human_requested";
  /** When the event happened. */
  time: string;
}
/** A person left a note for the agent, which had not asked for a person. */
export interface NoteLeftEvent {
  link: string;
  note: string;
  type: "note_left";
  /** When the event happened. */
  time: string;
}
/** A secret was sent to a host. `mode` says how it was delivered. */
export interface SecretUsedEvent {
  host: string;
  mode: string;
  name: string;
  port: number;
  request_id: string;
  type: "secret_used";
  /** When the event happened. */
  time: string;
}
/**
 * The session saved its profile. This is reported for the first save, and at the end if there
 * were later ones.
 */
export interface ProfileSavedEvent {
  name: string;
  request_id: string;
  type: "profile_saved";
  version: number;
  /** When the event happened. */
  time: string;
}
/** The session could not save its profile, which keeps its earlier content. */
export interface ProfileNotSavedEvent {
  detail: string;
  name: string;
  request_id: string;
  rule?: string | null;
  type: "profile_not_saved";
  /** When the event happened. */
  time: string;
}
/** The session was rolled back to a checkpoint. */
export interface RolledBackEvent {
  checkpoint_id: string;
  request_id: string;
  type: "rolled_back";
  /** When the event happened. */
  time: string;
}
/** Part of a profile or a checkpoint could not be read from the browser, or loaded into it. */
export interface StateLeftOutEvent {
  detail: string;
  type: "state_left_out";
  /** When the event happened. */
  time: string;
}
/** The recording received its first frame. */
export interface RecordingStartedEvent {
  type: "recording_started";
  /** When the event happened. */
  time: string;
}
/** The recording ended before the session did. */
export interface RecordingStoppedEvent {
  detail: string;
  request_id: string;
  rule?: string | null;
  type: "recording_stopped";
  /** When the event happened. */
  time: string;
}
/** The video stopped, and the session went on. */
export interface StreamFailedEvent {
  detail: string;
  request_id: string;
  rule: string;
  type: "stream_failed";
  /** When the event happened. */
  time: string;
}
/** A limit was enforced `count` times since the last such event. */
export interface ResourceLimitEvent {
  count: number;
  detail: string;
  request_id: string;
  rule: string;
  type: "resource_limit";
  /** When the event happened. */
  time: string;
}
/** The session has had too many actions, other events, hosts or routes to store more of them. */
export interface EventsTruncatedEvent {
  detail: string;
  request_id: string;
  rule: string;
  type: "events_truncated";
  /** When the event happened. */
  time: string;
}
/** A request and its response, without their credentials. */
export interface Exchange {
  /** The reason that the request failed, if it did. */
  error?: string | null;
  /** The request's number in the session, counted from 1. */
  index: number;
  /** The request's HTTP method. */
  method: string;
  /** The HTTP status, once a response has arrived. */
  status?: number | null;
  /** The resource type, such as `Document`, `Fetch` or `Image`. */
  type: string;
  /** The request's URL, without a login or the values of parameters such as `token`. */
  url: string;
  request: HttpMessage;
  response?: HttpMessage | null;
}
/** The headers and the body of a request or a response. */
export interface HttpMessage {
  /** The body, if there is one and it is text. */
  body?: string | null;
  /** Why the body is not given, if there was one. */
  body_left_out?: string | null;
  /** The headers. The value of one that holds a credential is `***`. */
  headers: HttpHeader[];
}
/** An HTTP header. */
export interface HttpHeader {
  name: string;
  value: string;
}
export interface ExportAuditQuery {
  /** Matches the SHA-256 of a record's payload. For a run, the payload is its code. */
  payload_sha256?: string;
  /** Matches the records of this session. */
  session_id?: string;
  /** Matches the records of this run. */
  run_id?: string;
  /** Matches the records of this kernel. */
  kernel_id?: string;
  /** Matches the records of this request. */
  request_id?: string;
  /** Matches the record that has this hash. */
  hash?: string;
  /** Matches the records of this type, or of any of up to 64 types that are separated by commas. */
  type?: string;
  /** Matches the denials of connections to this host, and the uses of secrets there. */
  host?: string;
  /** Matches the records of storing, using and deleting the secret that has this name. */
  secret?: string;
  /** Matches the records of the API key that has this id. */
  actor?: string;
  /** Matches the records from this time on. */
  since?: string;
  /** Matches the records from before this time. */
  until?: string;
  /**
   * Matches the records of this tenant. It is for the administrator, who otherwise gets the
   * records of all tenants.
   */
  tenant?: string;
  /** The maximum number of entries to return. The default is 100. */
  limit?: number;
  /** The `next_cursor` of the previous page. */
  cursor?: string;
}
export interface ExportProfileQuery {
  /** The version number. The default is the latest version. */
  version?: number;
}
/** The properties that are fixed when a session starts. */
export interface Facts {
  /** The sandbox backend that runs the session. */
  backend: string;
  browser: Browser;
  /** The browser's name and version, as the guest reports them. */
  browser_version: string;
  /** Whether the sandbox's CPU is emulated. */
  emulated: boolean;
  /** When the session's lifetime runs out. */
  expires_at: string;
  /** The checkpoint that the session started from. */
  from_checkpoint?: string | null;
  /** How many seconds the session may go without a command before it ends, unless it is paused. */
  idle_timeout_s: number;
  /** The digest of the session's guest image, or null if it runs the host's own Chromium. */
  image?: string | null;
  isolation: Isolation;
  /** The metadata that the caller gave the session. */
  metadata: {
    [k: string]: unknown;
  };
  /** The protections that this host could not give the session. */
  missing_layers: MissingLayer[];
  network: SessionNetwork;
  /** The number of seconds without a command after which the session pauses automatically. */
  pause_after_s?: number | null;
  /** The name of the session's profile. */
  profile?: string | null;
  /** The profile version that the session loaded, or null if the profile was new. */
  profile_version?: number | null;
  /** Whether the session is recorded. */
  record?: boolean;
  /** Whether the session saves changes to its profile. */
  save_profile?: boolean;
  scopes?: Scopes;
  /** The names of the secrets that the session may use. */
  secrets?: string[];
  settings?: PageSettings;
  start: Start;
  /** The session's lifetime in seconds. */
  timeout_s: number;
  viewport: Viewport;
}
/**
 * How a session reaches the network. Its lists can only narrow what the operator allows. A pattern is
 * a host, `*.domain`, `*`, an address or a CIDR range, with an optional `:PORT` or `:LOW-HIGH`.
 */
export interface SessionNetwork {
  /**
   * The destinations to allow. If the list is not empty, everything else is denied.
   *
   * @maxItems 1024
   */
  allow?: string[];
  /**
   * Certificate authorities that the session trusts as well, in PEM. They cause a cold start.
   *
   * @maxItems 16
   */
  ca_certs?: string[];
  /**
   * The destinations to deny, even if `allow` matches them.
   *
   * @maxItems 1024
   */
  deny?: string[];
  proxy?: Proxy | null;
}
/** An HTTP, HTTPS or SOCKS5 proxy. */
export interface ProxyParts {
  /**
   * The destinations that are reached without the proxy, as in Chromium's `--proxy-bypass-list`.
   *
   * @maxItems 1024
   */
  bypass?: string[];
  /** The password to log in with. */
  password?: string | null;
  /** The proxy's URL, such as `http://proxy.example:3128` or `socks5://proxy.example:1080`. */
  server: string;
  /** The user name to log in with. */
  username?: string | null;
}
/** The environment that the session's pages see, and the headers that their requests carry. */
export interface PageSettings {
  /** The resource types whose requests are blocked. */
  block?: ResourceType[];
  /** The number of device pixels for each CSS pixel. Setting it causes a cold start. */
  device_scale?: number | null;
  /**
   * The names of the extensions to load, among those that the operator has installed. Extensions
   * need full Chromium and cause a cold start.
   */
  extensions?: string[];
  geolocation?: Geolocation | null;
  /**
   * Headers to add to every request, to every host. Responses that describe the session show
   * only their names.
   */
  headers?: {
    [k: string]: string;
  };
  /** A language tag such as `de-DE`, for `Accept-Language`, `navigator.language` and `Intl`. */
  locale?: string | null;
  /**
   * Switches to launch Chromium with, among those that change only what pages see or may do. They
   * cause a cold start.
   *
   * @maxItems 32
   */
  switches?: string[];
  /** An IANA time zone such as `Europe/Berlin`. */
  timezone?: string | null;
  /** The `User-Agent` of requests. */
  user_agent?: string | null;
}
/** A geographic position. */
export interface Geolocation {
  /** The accuracy in metres. */
  accuracy?: number;
  /** The latitude in degrees north. */
  latitude: number;
  /** The longitude in degrees east. */
  longitude: number;
}
/** A page's size in CSS pixels. */
export interface Viewport {
  /** The height in CSS pixels. */
  height: number;
  /** The width in CSS pixels. */
  width: number;
}
export interface FileList {
  items: FileEntry[];
}
/** How a request for a person ended. */
export interface HandBack {
  /** The id of the link that the person used. It is null if nobody came. */
  link: string | null;
  /** The notes that people have written for the agent since it last read any, one after another. */
  note?: string | null;
  outcome: HumanOutcome;
}
/** Asks a person to take over. */
export interface HumanRequest {
  /** What the person should do. The viewer and the console show this text. */
  reason: string;
  /** How many seconds to wait for the person. The default is 300. */
  timeout_s?: number | null;
}
/** Whose an API key is, and what it may do. */
export interface Identity {
  /** When the key expires. */
  expires_at: string | null;
  /** The key's id, which is `admin` for the administrator's key. */
  id: string;
  /** Whether this is the administrator's key. */
  is_admin: boolean;
  /** The tenants that the key can make keys for, by name. Only the administrator's key has any. */
  managed_tenants: string[];
  /** Whether both the key's scopes and the policy allow raw CDP. */
  may_use_cdp: boolean;
  /** The key's label. */
  name: string;
  /** The key's permissions. The administrator's key has all of them. */
  scopes: KeyScope[];
  /** The key's tenant. */
  tenant: string;
}
/** An API key that has just been created. */
export interface IssuedKey {
  /** When the key was created. */
  created_at: string;
  /** When the key expires. */
  expires_at?: string | null;
  /** The key's id, which is the `actor` of its audit records. */
  id: string;
  /** The key's label. */
  name: string;
  /** When the key was revoked. */
  revoked_at?: string | null;
  /** The key's permissions. */
  scopes: KeyScope[];
  /** The key's tenant. */
  tenant: string;
  /** The key itself, which is never shown again. */
  key: string;
}
/** An interpreter that keeps its variables from one run to the next. */
export interface Kernel {
  fell_back_from?: Isolation | null;
  isolation: Isolation;
  language: Language;
  /** The protections that this host could not give the sandbox. */
  missing_layers: MissingLayer[];
  start: Start;
  tier: Level;
  /** When the kernel was created. */
  created_at: string;
  /** The limit on memory, idle time or lifetime that ended the kernel, if any did. */
  end_rule?: string | null;
  /** When the kernel's lifetime runs out. */
  expires_at: string;
  /** The kernel's id. */
  id: string;
  /** How many seconds the kernel may go without a run before it ends, unless it is paused. */
  idle_timeout_s: number;
  /** The number of seconds without a run after which the kernel pauses automatically. */
  pause_after_s?: number | null;
  state: State;
}
/** A link to a session's viewer. */
export interface Link {
  access: LinkAccess;
  /** When the link stops working, even for viewers that are already open. */
  expires_at: string;
  /** The link's id, which is `main` for the session's `viewer_url`. */
  id: string;
  /** Whether the link was created with the session's token instead of an API key. */
  made_by_token: boolean;
  /** The link's URL. Whoever has it needs no API key. */
  url: string;
}
export interface ListCheckpointsQuery {
  /** Lists only the checkpoints of this session. */
  session_id?: string;
}
export interface ListEventsQuery {
  /** The maximum number of entries to return. The default is 100. */
  limit?: number;
  /** The `next_cursor` of the previous page. */
  cursor?: string;
}
export interface ListSessionsQuery {
  /**
   * Lists only the sessions whose id or metadata contains each of these words, in either case. An
   * entry of the metadata is searched as `KEY=VALUE`. There can be up to 10 words.
   */
  q?: string;
  /** Lists only the sessions that ended for this reason. */
  end_reason?:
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
  /** Lists only the sessions that were created at this time or later. */
  since?: string;
  /** Lists only the sessions that were created before this time. */
  until?: string;
  /** Lists only the sessions in this state. */
  state?: "running" | "paused" | "ended";
  /** The maximum number of entries to return. The default is 100. */
  limit?: number;
  /** The `next_cursor` of the previous page, or the id of its last session. */
  cursor?: string;
}
/** A network request that a page made. */
export interface NetworkRequest {
  /** The reason that the request failed, if it did. */
  error?: string | null;
  /** The request's number in the session, counted from 1. */
  index: number;
  /** The request's HTTP method. */
  method: string;
  /** The HTTP status, once a response has arrived. */
  status?: number | null;
  /** The resource type, such as `Document`, `Fetch` or `Image`. */
  type: string;
  /** The request's URL, without a login or the values of parameters such as `token`. */
  url: string;
}
/**
 * Lists of patterns: a host, `*.domain`, `*`, an address or a CIDR range, each with an optional
 * `:PORT` or `:LOW-HIGH`.
 */
export interface NetworkRules {
  /**
   * The destinations to allow. If the list is not empty, everything else is denied.
   *
   * @maxItems 1024
   */
  allow?: string[];
  /**
   * The destinations to deny, even if `allow` matches them.
   *
   * @maxItems 1024
   */
  deny?: string[];
}
/** A request to call a tool. */
export interface NewCall {
  /** The arguments, which must match the tool's `input_schema`. */
  arguments?: {
    [k: string]: unknown;
  };
}
/** The options of a new checkpoint. */
export interface NewCheckpoint {
  /** A label for the checkpoint, of at most 200 characters. */
  name?: string | null;
}
/** The options of a new kernel. */
export interface NewKernel {
  /** How many seconds the kernel may go without a run before it ends. */
  idle_timeout_s?: number | null;
  language: Language;
  /** A memory limit in MiB that is lower than the tier's. */
  memory_mb?: number | null;
  min_isolation?: Isolation | null;
  /** Pauses the kernel after this many seconds without a run. The next run resumes it. */
  pause_after_s?: number | null;
  /**
   * In a fleet, starts the kernel on this session's node. A run that names both a kernel and a
   * session needs them on one node.
   */
  session_id?: string | null;
  tier?: Level | null;
}
/** The options of a new API key. Every field is optional. */
export interface NewKey {
  /** The key's lifetime in seconds. By default it never expires. */
  expires_in_s?: number | null;
  /** A label for the key, of at most 200 characters. */
  name?: string | null;
  /** The key's permissions. The default is `sessions`, `cdp` and `exec`. */
  scopes?: KeyScope[] | null;
  /** The key's tenant, which the policy must define. The default is `default`. */
  tenant?: string | null;
}
/** The options of a new viewer link. */
export interface NewLink {
  access?: LinkAccess | null;
  /**
   * The link's lifetime in seconds. The default is an hour, and a link never outlasts its
   * session.
   */
  timeout_s?: number | null;
}
/** A request to replay a run or a session. */
export interface NewReplay {
  /** Replays even if the image or the limits differ from the recorded ones. */
  force?: boolean;
  /** The id of the run or session to replay. */
  id: string;
}
/** A request to run code. */
export interface NewRun {
  /** The source code. */
  code: string;
  /** Text files to write to the working folder before the code starts, keyed by path. */
  files?: {
    [k: string]: string;
  };
  /** The kernel to run the code in, instead of a new sandbox. */
  kernel_id?: string | null;
  language?: Language | null;
  /** A memory limit in MiB that is lower than the tier's. */
  memory_mb?: number | null;
  min_isolation?: Isolation | null;
  network?: NetworkRules | null;
  /**
   * The hosts that the code may read. It may write nothing, and reach nothing else.
   *
   * @maxItems 1024
   */
  read_only?: string[] | null;
  scope?: ScopeChoice | null;
  /**
   * The names of the secrets whose placeholders the code may use. Without `network`, the code
   * may reach those secrets' hosts.
   *
   * @maxItems 64
   */
  secrets?: string[];
  /** The session whose files are the run's working folder. */
  session_id?: string | null;
  /** The text to give the code as standard input. */
  stdin?: string | null;
  /**
   * Whether to respond with server-sent events: `started`, `stdout`, `stderr`, and then
   * `result`.
   */
  stream?: boolean;
  tier?: Level | null;
  /** The time limit in seconds. The default is the tier's. */
  timeout_s?: number | null;
  /**
   * The tools that the code may call. `browser` grants the actions and snapshots of the run's
   * session, and gives JavaScript Playwright's `page`.
   */
  tools?: string[];
  /** How many seconds to wait for the run to end before responding with 202. The default is 60. */
  wait_s?: number | null;
}
/** A scope to add to those of a session. The body may also be the scope alone. */
export interface NewScope {
  scope: ScopeChoice;
}
/** A secret to store, with the hosts that it may be sent to. */
export interface NewSecret {
  /**
   * With `true`, a typed secret is also typed into sessions whose agent can run scripts, and so can
   * read it.
   */
  allow_scripts?: boolean;
  field?: SecretField | null;
  /** The header in which the proxy inserts the secret. The default is `Authorization`. */
  header?: string | null;
  /**
   * The hosts that the secret may be sent to, each as `HOST` or `HOST:PORT`.
   *
   * @minItems 1
   * @maxItems 32
   */
  hosts: string[];
  /**
   * The methods of the requests that get a header secret, as in a scope's rules. The default is all.
   *
   * @maxItems 64
   */
  methods?: string[];
  mode?: SecretMode;
  /**
   * The paths of the requests that get a header secret, as in a scope's rules. The default is all.
   *
   * @maxItems 64
   */
  paths?: string[];
  /** The secret's value, which no route returns. */
  value: string;
}
/** The options of a new session. Every field is optional. */
export interface NewSession {
  browser?: Browser | null;
  /**
   * The checkpoint to start from. The checkpoint's viewport, browser, settings, network and
   * secrets become the defaults, and its scopes always apply.
   */
  from_checkpoint?: string | null;
  /** How many seconds the session may go without a command before it ends. */
  idle_timeout_s?: number | null;
  /** Any metadata of the caller's, at most 16 KiB as JSON. */
  metadata?: {
    [k: string]: unknown;
  } | null;
  min_isolation?: Isolation | null;
  network?: SessionNetwork | null;
  /**
   * Pauses the session after this many seconds without a command or a viewer. The next command
   * or viewer resumes it.
   */
  pause_after_s?: number | null;
  /**
   * The name of the profile to load, or to create if it does not exist. The session saves its
   * changes to that profile.
   */
  profile?: string | null;
  /** An earlier version of the profile to load instead of the latest. */
  profile_version?: number | null;
  /**
   * The hosts that the session may read. It may write nothing, and reach nothing else.
   *
   * @maxItems 1024
   */
  read_only?: string[] | null;
  /** Whether to record a video of the session. */
  record?: boolean | null;
  /** With `false`, the profile is loaded but not saved. */
  save_profile?: boolean | null;
  scope?: ScopeChoice | null;
  /**
   * The names of the secrets whose placeholders the session may use.
   *
   * @maxItems 64
   */
  secrets?: string[] | null;
  settings?: PageSettings | null;
  /** The cookies and storage to start with, as Playwright's `storageState`. Nothing stores them. */
  storage_state?: {
    [k: string]: unknown;
  } | null;
  /** The session's lifetime in seconds. */
  timeout_s?: number | null;
  viewport?: Viewport | null;
}
/** A request to verify the audit log. Every field is optional. */
export interface NewVerification {
  /**
   * Hashes that were noted earlier, and must still be in the log. Without one, records that were
   * cut from the end of a chain are not noticed.
   *
   * @maxItems 1000
   */
  heads?: string[];
  /**
   * The tenant whose chains to verify. It is for the administrator, who otherwise verifies those of
   * all tenants.
   */
  tenant?: string | null;
}
/** One line of a snapshot. */
export interface Node {
  box?: Bounds | null;
  /** The line's nesting depth. */
  depth: number;
  /** Text that identifies a control that has no name. */
  hint?: string | null;
  /** The element's accessible name, or its text. */
  name: string;
  /** The ref by which actions address the element. */
  ref?: string | null;
  /** The element's role, such as `button` or `link`. */
  role: string;
  /** The element's states, such as `checked` or `disabled`. */
  states: string[];
  /**
   * The words that no person sees, if the line has other words too. A line whose whole name is
   * unseen has the state `unseen` instead.
   */
  unseen?: string | null;
  /** The target URL of a link. */
  url?: string | null;
  /** The value of a form field. */
  value?: string | null;
}
export interface OpenTunnelQuery {
  /** The network patterns that the session reaches through the tunnel, separated by commas. */
  expose?: string;
}
export interface OpenViewerQuery {
  /**
   * A random secret that the viewer has made up. A viewer that reconnects with the same one keeps
   * control.
   */
  viewer_id?: string;
}
/** The page after an action, once it has settled. */
export interface Outcome {
  /**
   * The edits that turn the previous snapshot into the present one. If the page is new, or the
   * edits would not fit, this is a snapshot instead.
   */
  changes: string;
  dialog?: Dialog | null;
  /** For a list of actions, the index of the one that failed. No later action was tried. */
  failed_index?: number | null;
  /** True while a file chooser is open. The `upload` action answers it. */
  file_chooser?: boolean;
  /** What `changes` cannot show, such as an action without effect or a request that has failed. */
  notes?: string[];
  /** The value that `evaluate` returned. */
  result?: unknown;
  /** For a list of actions, one entry for each action that was tried. */
  results?: StepResult[] | null;
  /** The page's HTTP status, if that is 400 or above. */
  status?: number | null;
  /** Every tab. This is present after a `tabs` action, and when a tab has opened or closed. */
  tabs?: Tab[] | null;
  /** The page's title. */
  title: string;
  /** The page's URL. */
  url: string;
}
/** The people in a running session. */
export interface Presence {
  /** Whether a viewer has control. */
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
  /** The id of this request in the server's log. */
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
  /** The profile's name. */
  name: string;
  /** When the version was saved. */
  saved_at: string;
  /** The session that saved the version, or null for an import. */
  session_id?: string | null;
  /** The version's size in bytes. */
  size: number;
  /** The version number, counted from 1. */
  version: number;
}
/** A destination that a session has connected to. */
export interface ReachedHost {
  /** When the session first connected to the destination. */
  first_reached_at: string;
  /** The destination's name or address. */
  host: string;
  /** The destination's port. */
  port: number;
}
/** The result of a replay. */
export interface Replay {
  /** The differences from the recorded results. The list is empty if all results were the same. */
  differences: Difference[];
  /** The id of the new run or session. */
  id: string;
  /** Notes on anything that could not be repeated as it was recorded. */
  notes: string[];
  /** The number of runs, or of requests with actions, that were repeated. */
  steps: number;
}
/** A request to roll a session back to a checkpoint. */
export interface Rollback {
  /**
   * The checkpoint to restore: one of the session's own, or the one that the session started
   * from.
   */
  checkpoint_id: string;
}
/** A run, with its output so far. */
export interface Run {
  fell_back_from?: Isolation | null;
  isolation: Isolation;
  language: Language;
  /** The protections that this host could not give the sandbox. */
  missing_layers: MissingLayer[];
  start: Start;
  tier: Level;
  /** The CPU time in milliseconds, as the guest reports it. */
  cpu_time_ms: number;
  /** The first connections that a network rule denied. */
  denied: Denial[];
  /** The number of times that each system call was denied, as the guest reports it. */
  denied_syscalls: {
    [k: string]: number;
  };
  /** A readable explanation of the failure. */
  detail?: string | null;
  error_type?: ErrorType | null;
  /** The run's duration in milliseconds, measured by the host. */
  execution_time_ms: number;
  /** The exit code. After a signal it is 128 plus the signal's number. */
  exit_code?: number | null;
  /** The files that the run created or changed. */
  files: FileEntry[];
  /** The reasons that files in the working folder were not kept. */
  files_lost?: string[];
  /** Whether the kernel ended together with the run. */
  kernel_ended?: boolean;
  /** The peak memory use in MiB, as the guest reports it. */
  peak_memory_mb: number;
  /** The id under which the server's log records the end of the run. */
  request_id?: string | null;
  /** The limit or rule that caused the failure. */
  rule?: string | null;
  /** Whether the code ended by itself with the exit code 0. */
  success: boolean;
  /** The number of times that each allowed system call was made, if the tier counts them. */
  syscalls?: {
    [k: string]: number;
  };
  /** The run's latest requests that have needed approval. */
  approvals?: ApprovalStatus[];
  cut: Cut;
  error?: Exception | null;
  /** The run's id. */
  id: string;
  /** Rich output, each item keyed by media type. Images are in base64. */
  results: {
    [k: string]: unknown;
  }[];
  /** The risky calls that a static review found in the code. The review is only advice. */
  review: Finding[];
  state: State;
  /** The run's standard error. */
  stderr: string;
  /** The bytes of `stderr` in base64, present only if they are not valid UTF-8. */
  stderr_base64?: string | null;
  /** The run's standard output. */
  stdout: string;
  /** The bytes of `stdout` in base64, present only if they are not valid UTF-8. */
  stdout_base64?: string | null;
  /** Whether any output was left out. */
  truncated: boolean;
}
export interface RunOptions {
  /** Text files to write to the working folder before the code starts, keyed by path. */
  files?: {
    [k: string]: string;
  };
  /** The kernel to run the code in, instead of a new sandbox. */
  kernel_id?: string | null;
  language?: Language | null;
  /** A memory limit in MiB that is lower than the tier's. */
  memory_mb?: number | null;
  min_isolation?: Isolation | null;
  network?: NetworkRules | null;
  /**
   * The hosts that the code may read. It may write nothing, and reach nothing else.
   *
   * @maxItems 1024
   */
  read_only?: string[] | null;
  scope?: ScopeChoice | null;
  /**
   * The names of the secrets whose placeholders the code may use. Without `network`, the code
   * may reach those secrets' hosts.
   *
   * @maxItems 64
   */
  secrets?: string[];
  /** The session whose files are the run's working folder. */
  session_id?: string | null;
  /** The text to give the code as standard input. */
  stdin?: string | null;
  tier?: Level | null;
  /** The time limit in seconds. The default is the tier's. */
  timeout_s?: number | null;
  /**
   * The tools that the code may call. `browser` grants the actions and snapshots of the run's
   * session, and gives JavaScript Playwright's `page`.
   */
  tools?: string[];
  /** How many seconds to wait for the run to end before responding with 202. The default is 60. */
  wait_s?: number | null;
}
/** How a run ended. These fields are empty while the run is in progress. */
export interface RunOutcome {
  /** The CPU time in milliseconds, as the guest reports it. */
  cpu_time_ms: number;
  /** The first connections that a network rule denied. */
  denied: Denial[];
  /** The number of times that each system call was denied, as the guest reports it. */
  denied_syscalls: {
    [k: string]: number;
  };
  /** A readable explanation of the failure. */
  detail?: string | null;
  error_type?: ErrorType | null;
  /** The run's duration in milliseconds, measured by the host. */
  execution_time_ms: number;
  /** The exit code. After a signal it is 128 plus the signal's number. */
  exit_code?: number | null;
  /** The files that the run created or changed. */
  files: FileEntry[];
  /** The reasons that files in the working folder were not kept. */
  files_lost?: string[];
  /** Whether the kernel ended together with the run. */
  kernel_ended?: boolean;
  /** The peak memory use in MiB, as the guest reports it. */
  peak_memory_mb: number;
  /** The id under which the server's log records the end of the run. */
  request_id?: string | null;
  /** The limit or rule that caused the failure. */
  rule?: string | null;
  /** Whether the code ended by itself with the exit code 0. */
  success: boolean;
  /** The number of times that each allowed system call was made, if the tier counts them. */
  syscalls?: {
    [k: string]: number;
  };
}
/** The narrowest rules that would have let a session's requests through. */
export interface ScopeSuggestion {
  /** Whether every route of the session is known. Only its first 1,000 are stored. */
  is_complete: boolean;
  scope: Scope;
  /** The hosts whose requests the proxy did not read, so that the scope allows all requests to them. */
  unread_hosts: string[];
}
export interface ScreenshotQuery {
  /** Captures this element instead of the viewport. */
  ref?: string;
  /** Captures the whole page instead of the viewport. */
  full_page?: boolean;
  /** The factor by which the image is scaled. */
  scale?: number;
  /** Draws the ref of each interactive element on the image. */
  refs?: boolean;
  /** The image format. */
  format?: "png" | "jpeg" | "webp";
}
export interface SearchAuditQuery {
  /** Matches the SHA-256 of a record's payload. For a run, the payload is its code. */
  payload_sha256?: string;
  /** Matches the records of this session. */
  session_id?: string;
  /** Matches the records of this run. */
  run_id?: string;
  /** Matches the records of this kernel. */
  kernel_id?: string;
  /** Matches the records of this request. */
  request_id?: string;
  /** Matches the record that has this hash. */
  hash?: string;
  /** Matches the records of this type, or of any of up to 64 types that are separated by commas. */
  type?: string;
  /** Matches the denials of connections to this host, and the uses of secrets there. */
  host?: string;
  /** Matches the records of storing, using and deleting the secret that has this name. */
  secret?: string;
  /** Matches the records of the API key that has this id. */
  actor?: string;
  /** Matches the records from this time on. */
  since?: string;
  /** Matches the records from before this time. */
  until?: string;
  /**
   * Matches the records of this tenant. It is for the administrator, who otherwise gets the
   * records of all tenants.
   */
  tenant?: string;
  /** The maximum number of entries to return. The default is 100. */
  limit?: number;
  /** The `next_cursor` of the previous page. */
  cursor?: string;
}
/** A secret, without its value. */
export interface SecretSummary {
  /**
   * With `true`, a typed secret is also typed into sessions whose agent can run scripts, and so can
   * read it.
   */
  allow_scripts?: boolean;
  /** The methods of the requests that get a header secret, as in a scope's rules. The default is all. */
  methods?: string[];
  /** The paths of the requests that get a header secret, as in a scope's rules. The default is all. */
  paths?: string[];
  field?: SecretField | null;
  /** The header in which the proxy inserts the secret. */
  header?: string | null;
  /** The hosts that the secret may be sent to, each as `HOST` or `HOST:PORT`. */
  hosts: string[];
  mode: SecretMode;
  /** The secret's name. */
  name: string;
  /** The text that a sandbox writes in place of the secret's value. */
  placeholder: string;
  /** Where the value is kept: `stored`, `file` or `vault`. */
  source: string;
}
/**
 * These narrow a secret's use within its hosts. A stored value is tied to its binding's JSON, so
 * defaults are not written.
 */
export interface SecretUseLimits {
  /**
   * With `true`, a typed secret is also typed into sessions whose agent can run scripts, and so can
   * read it.
   */
  allow_scripts?: boolean;
  /** The methods of the requests that get a header secret, as in a scope's rules. The default is all. */
  methods?: string[];
  /** The paths of the requests that get a header secret, as in a scope's rules. The default is all. */
  paths?: string[];
}
/** A browser session. */
export interface Session {
  /** The sandbox backend that runs the session. */
  backend: string;
  browser: Browser;
  /** The browser's name and version, as the guest reports them. */
  browser_version: string;
  /** Whether the sandbox's CPU is emulated. */
  emulated: boolean;
  /** When the session's lifetime runs out. */
  expires_at: string;
  /** The checkpoint that the session started from. */
  from_checkpoint?: string | null;
  /** How many seconds the session may go without a command before it ends, unless it is paused. */
  idle_timeout_s: number;
  /** The digest of the session's guest image, or null if it runs the host's own Chromium. */
  image?: string | null;
  isolation: Isolation;
  /** The metadata that the caller gave the session. */
  metadata: {
    [k: string]: unknown;
  };
  /** The protections that this host could not give the session. */
  missing_layers: MissingLayer[];
  network: SessionNetwork;
  /** The number of seconds without a command after which the session pauses automatically. */
  pause_after_s?: number | null;
  /** The name of the session's profile. */
  profile?: string | null;
  /** The profile version that the session loaded, or null if the profile was new. */
  profile_version?: number | null;
  /** Whether the session is recorded. */
  record?: boolean;
  /** Whether the session saves changes to its profile. */
  save_profile?: boolean;
  scopes?: Scopes;
  /** The names of the secrets that the session may use. */
  secrets?: string[];
  settings?: PageSettings;
  start: Start;
  /** The session's lifetime in seconds. */
  timeout_s: number;
  viewport: Viewport;
  /**
   * The URL of the browser-level CDP WebSocket, with a token for this session alone. It is null
   * once the session has ended, and if the key or a scope does not permit CDP.
   */
  cdp_url: string | null;
  /** When the session was created. */
  created_at: string;
  /** A readable explanation of why the session ended. */
  end_detail?: string | null;
  end_reason?: EndReason | null;
  /** When the session ended. */
  ended_at?: string | null;
  /** The session's id. */
  id: string;
  presence: Presence | null;
  /**
   * The URL of the session's recording, with a token that opens only the recording and lasts a
   * day. It is null if there is no recording.
   */
  recording_url: string | null;
  state: State;
  /**
   * The URL at which a person can watch and take control. It is null once the session has ended
   * or the link `main` is revoked, and for the session's own token.
   */
  viewer_url: string | null;
}
/** The present scopes of a session. */
export interface SessionScopes {
  scopes: Scopes;
}
/** The environment that code runs in. */
export interface Setting {
  fell_back_from?: Isolation | null;
  isolation: Isolation;
  language: Language;
  /** The protections that this host could not give the sandbox. */
  missing_layers: MissingLayer[];
  start: Start;
  tier: Level;
}
export interface ShowRunQuery {
  /** How many seconds to wait for the run to end. By default the request does not wait. */
  wait_s?: number;
}
/** A page as text. Everything except the structure comes from the page, and is untrusted. */
export interface Snapshot {
  dialog?: Dialog | null;
  /** The `cursor` that fetches the lines that were left out. */
  next_cursor: string | null;
  /** The lines as data, for `format=json`. */
  nodes?: Node[] | null;
  /** The page's HTTP status, if that is 400 or above. */
  status?: number | null;
  /** The snapshot's text. */
  text: string;
  /** The page's title. */
  title: string;
  /** Whether lines were left out. */
  truncated: boolean;
  /** The page's URL. */
  url: string;
}
export interface SnapshotQuery {
  /**
   * The approximate maximum number of tokens to return. The default is 10,000. Content in the
   * viewport comes first.
   */
  max_tokens?: number;
  /**
   * The `next_cursor` of a truncated snapshot. Apart from `max_tokens`, other options must be
   * left out or be the same as they were.
   */
  cursor?: string;
  /** Whether to return all lines, or only those of interactive elements. */
  filter?: "all" | "interactive";
  /** Limits the snapshot to this element and its descendants. */
  ref?: string;
  /** Limits the snapshot to this many levels of nesting. */
  depth?: number;
  /**
   * Limits the snapshot to the lines that contain this text, with their context. Case and white
   * space are ignored.
   */
  find?: string;
  /** The format: `text` for indented lines, `json` to add `nodes`, or `markdown`. */
  format?: "text" | "json" | "markdown";
}
/** A server's backend and its current load. */
export interface Status {
  /** The backend that sessions run on. */
  backend: string;
  /** The version of the default browser. */
  browser_version: string;
  /** Whether the server is shutting down. */
  draining: boolean;
  /** Whether its processor is emulated. */
  emulated: boolean;
  isolation: Isolation;
  /** The protections that this host cannot give. */
  missing_layers: MissingLayer[];
  /** In a fleet, the node that responded. All other fields describe that node alone. */
  node: string | null;
  /** How many browsers are ready in the warm pool. */
  pool_ready: number;
  /** The target size of the warm pool. */
  pool_size: number;
  /** The maximum number of sessions. */
  sessions_max: number;
  /** How many sessions are paused. */
  sessions_paused: number;
  /** How many sessions are running. */
  sessions_running: number;
  /** Glovebox's version. */
  version: string;
}
export interface SuggestScopeQuery {
  /** What the scope does with the writes that the session has sent. The default is `allow`. */
  writes?: "allow" | "ask" | "deny";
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
  /** The description of the tool that a model sees. */
  description?: string;
  /** A JSON Schema for the tool's arguments, which must be an object. */
  input_schema?: {
    [k: string]: unknown;
  };
  /** The tool's name, made of letters, digits, `_` and `-`. */
  name?: string;
  /** The hosts that the tool may reach. By default it may reach none. */
  network?: {
    [k: string]: unknown;
  } | null;
  /**
   * The names of the secrets that the tool may use. Without `network`, the tool may reach those
   * secrets' hosts.
   */
  secrets?: string[];
  tier?: Level | null;
  /** The time limit of a call in seconds. The default is the tier's. */
  timeout_s?: number | null;
}
export interface UploadFileQuery {
  /** When the file was last changed, which pages see as its `lastModified`. */
  modified?: string;
}
/** A file that a browser has been given. */
export interface Uploaded {
  /** The file's path in the sandbox, which CDP commands such as `DOM.setFileInputFiles` take. */
  path: string;
}
/** Up to 64 samples of the host's counters for a session, as columns of equal length. */
export interface UsageSamples {
  /** The CPU time that had been used, in milliseconds. It is null without cgroups. */
  cpu_ms: (number | null)[];
  /** The memory that was in use, in KiB. It is null without cgroups. */
  memory_kb: (number | null)[];
  /** The bytes that had been received from the proxy. */
  received_bytes: number[];
  /** The bytes that had been sent to the proxy. */
  sent_bytes: number[];
  /** The milliseconds from the start of the measuring to each sample. */
  t_ms: number[];
}
/** The result of verifying the audit log. */
export interface Verification {
  broken: ChainBreak | null;
  /** The chains that were verified. The list is empty unless `ok` is true. */
  chains: AuditChain[];
  /** Whether every chain is whole. */
  ok: boolean;
  /** The number of records that passed, up to the first that did not. */
  records: number;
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
