/**
 * Runs in an isolated world of each frame while a person has control, and reports what the video
 * cannot show: drop-down lists, pickers, the focused field, the pointer's shape, and what is copied.
 *
 * @param {(json: string) => void} report
 */
export default function (report) {
  const MAX_OPTIONS = 5000;
  const MAX_LABEL = 200;
  const MAX_COPIED = 200_000;
  const MAX_SUGGESTIONS = 100;
  const MAX_SUGGESTED_VALUE = 2000;
  const PICKER_TYPES = /^(color|date|datetime-local|month|time|week)$/;

  /** The picker that a page's own button opens may follow the click by this many milliseconds. */
  const PICKER_DELAYS = [0, 100, 500];

  /** The on-screen keyboard for each type of input that takes text. */
  const INPUT_MODES = new Map([
    ["email", "email"],
    ["number", "decimal"],
    ["password", "password"],
    ["search", "search"],
    ["tel", "tel"],
    ["text", "text"],
    ["url", "url"],
  ]);

  const ending = new AbortController();
  /** @type {{ select: HTMLSelectElement, options: HTMLOptionElement[] } | undefined} */
  let open;
  /** @type {HTMLInputElement | undefined} The input whose picker or suggestions the person sees. */
  let prompting;
  /** @type {{ element: HTMLElement, id: number } | undefined} */
  let focused;
  let cursor = "";

  /** @param {object | string} message */
  const send = (message) => report(JSON.stringify(message));

  /**
   * Listens to a person's own events: by default before the page can stop them.
   *
   * @template {keyof WindowEventMap} Type
   * @param {Type} type
   * @param {(event: WindowEventMap[Type], target: EventTarget) => void} listener
   * @param {boolean} capture
   */
  function listen(type, listener, capture = true) {
    /** @param {WindowEventMap[Type]} event */
    const ifTrusted = (event) => event.isTrusted && listener(event, event.composedPath()[0]);
    addEventListener(type, ifTrusted, { capture, signal: ending.signal });
  }

  /**
   * @param {Event} event
   * @param {EventTarget} select
   */
  function offer(event, select) {
    if (!(select instanceof HTMLSelectElement) || select.matches(":disabled")) return;
    // These are drawn in the page itself.
    if (select.size > 1 || select.multiple) return;
    if (getComputedStyle(select).appearance === "base-select") return;
    event.preventDefault();
    select.focus();
    const all = [...select.options].filter((option) => !option.hidden);
    open = { select, options: all.slice(0, MAX_OPTIONS) };
    const options = open.options.map((option) => ({
      label: option.label.slice(0, MAX_LABEL).toWellFormed(),
      group: (option.closest("optgroup")?.label ?? "").slice(0, MAX_LABEL).toWellFormed(),
      disabled: option.matches(":disabled"),
      selected: option.selected,
    }));
    send({ select: { options, left_out: all.length - options.length } });
  }

  /**
   * @param {ClipboardEvent} event
   * @param {EventTarget} target
   */
  function copy(event, target) {
    if (target instanceof HTMLInputElement && target.type === "password") return;
    const own = event.defaultPrevented ? event.clipboardData?.getData("text/plain") : "";
    const text = own || String(getSelection());
    if (text) send({ copied: text.slice(0, MAX_COPIED + 1).toWellFormed() });
  }

  /** @type {(input: HTMLInputElement, isOpen: boolean) => void} */
  function offerPicker(input, isOpen) {
    prompting = input;
    const { type, value, min, max, step } = input;
    send({ picker: { picker: { kind: type, value, min, max, step }, is_open: isOpen } });
  }

  /** @type {(target: EventTarget | null) => target is HTMLInputElement} */
  function hasPicker(target) {
    return target instanceof HTMLInputElement && PICKER_TYPES.test(target.type);
  }

  /**
   * No event says that a picker has opened, and a page can open one itself, so this looks for one.
   * @param {EventTarget} target
   */
  async function findOpenPicker(target) {
    if (!CSS.supports("selector(:open)")) return;
    const root = target instanceof Node ? target.getRootNode() : document;
    const scope = root instanceof ShadowRoot ? root : document;
    for (const delay of PICKER_DELAYS) {
      await new Promise((resolve) => setTimeout(resolve, delay));
      const input = scope.querySelector("input:open");
      if (!hasPicker(input)) continue;
      if (input !== prompting) offerPicker(input, true);
      return;
    }
  }

  /** @type {(input: HTMLInputElement) => {value: string, label: string}[]} */
  function suggestionsFor(input) {
    const typed = input.value.toLowerCase();
    const matches = [...(input.list?.options ?? [])].filter(
      ({ value, label, disabled }) =>
        value &&
        value.length <= MAX_SUGGESTED_VALUE &&
        !disabled &&
        [value, label].some((text) => text.toLowerCase().includes(typed)),
    );
    return matches.slice(0, MAX_SUGGESTIONS).map(({ value, label }) => ({
      value: value.toWellFormed(),
      label: label.slice(0, MAX_LABEL).toWellFormed(),
    }));
  }

  /** @type {(target: EventTarget | null, suggests: boolean) => void} */
  function reportField(target, suggests) {
    if (!(target instanceof HTMLElement) || !target.matches(":read-write")) return;
    const isInput = target instanceof HTMLInputElement;
    const usualMode = isInput ? INPUT_MODES.get(target.type) : "text";
    if (!usualMode) return;
    if (focused?.element !== target)
      focused = { element: target, id: crypto.getRandomValues(new Uint32Array(1))[0] };
    const suggestions = isInput && suggests ? suggestionsFor(target) : [];
    if (isInput && suggestions.length > 0) prompting = target;
    const input_mode = usualMode === "password" ? usualMode : target.inputMode || usualMode;
    send({ field: { id: focused.id, input_mode, suggestions } });
  }

  function reportBlur() {
    if (focused) send({ field: null });
    focused = undefined;
  }

  /** @type {(element: HTMLElement) => void} Tells the page that a control has a new value. */
  function announceChange(element) {
    element.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
    element.dispatchEvent(new Event("change", { bubbles: true }));
  }

  listen("focusin", (_, target) => reportField(target, false));
  listen("focusout", reportBlur);
  listen("pagehide", reportBlur);
  listen("input", (_, target) => {
    if (target instanceof HTMLInputElement && target.list) reportField(target, target.value !== "");
  });
  listen("click", (event, target) => {
    prompting = undefined;
    if (target === focused?.element) {
      // A new id opens the keyboard again, and ends a composition, whose caret has moved.
      focused = undefined;
      reportField(target, true);
    }
    // A finger cannot type into the parts of a date, so the whole field opens its picker.
    if (event.pointerType === "touch" && hasPicker(target) && !target.readOnly) {
      event.preventDefault();
      offerPicker(target, false);
    } else findOpenPicker(target);
  });
  listen("mousedown", (event, target) => event.button === 0 && offer(event, target));
  listen("keydown", (event, target) => {
    const opens = [" ", "Enter", "F4"].includes(event.key);
    if (opens || (event.altKey && event.key === "ArrowDown")) {
      offer(event, target);
      prompting = undefined;
      findOpenPicker(target);
    }
    if (event.key === "ArrowDown") reportField(target, true);
  });
  listen("copy", copy, false);
  listen("cut", copy, false);
  const { signal } = ending;
  // Only a secure context has this API, and only there can a page copy without a `copy` event.
  navigator.clipboard?.addEventListener("clipboardchange", () => send("clipboard_changed"), {
    signal,
  });
  // A phone's keyboard makes the viewport shorter, and must not hide the field that it is for.
  listen("resize", () => focused?.element.scrollIntoView({ block: "nearest" }));
  listen("mouseover", (event, target) => {
    if (!(target instanceof Element)) return;
    let shape = getComputedStyle(target).cursor;
    if (shape === "auto") shape = target.matches(":read-write") ? "text" : "default";
    if (shape !== cursor || !event.relatedTarget) send({ cursor: (cursor = shape).slice(0, 20) });
  });

  const [load] = performance.getEntriesByType("navigation");
  if (self === top && load instanceof PerformanceNavigationTiming && load.responseStatus === 401)
    send({ unauthorized: { is_error_page: location.protocol === "chrome-error:" } });
  if (document.hasFocus()) reportField(document.activeElement, false);

  return {
    /** @param {string} value */
    pick(value) {
      const input = prompting;
      prompting = undefined;
      if (!input) return;
      if (input.value !== value) {
        input.value = value;
        announceChange(input);
      }
      if (input === focused?.element) reportField(input, false);
    },
    /** @param {number} index */
    choose(index) {
      const select = open?.select;
      const option = open?.options[index];
      open = undefined;
      if (!select || !option || option.selected || option.matches(":disabled")) return;
      option.selected = true;
      announceChange(select);
    },
    stop: () => ending.abort(),
  };
}
