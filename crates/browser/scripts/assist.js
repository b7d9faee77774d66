/**
 * Runs in an isolated world of each frame while a person has control, and reports what the video
 * cannot show: a drop-down list, the pointer's shape, and what they copy.
 *
 * @param {(json: string) => void} report
 */
export default function (report) {
  const MAX_OPTIONS = 5000;
  const MAX_LABEL = 200;
  const MAX_COPIED = 200_000;

  const ending = new AbortController();
  /** @type {{ select: HTMLSelectElement, options: HTMLOptionElement[] } | undefined} */
  let open;
  let cursor = "";

  /** @param {object} message */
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

  listen("mousedown", (event, target) => event.button === 0 && offer(event, target));
  listen("keydown", (event, target) => {
    const opens = [" ", "Enter", "F4"].includes(event.key);
    if (opens || (event.altKey && event.key === "ArrowDown")) offer(event, target);
  });
  listen("copy", copy, false);
  listen("cut", copy, false);
  listen("mouseover", (event, target) => {
    if (!(target instanceof Element)) return;
    let shape = getComputedStyle(target).cursor;
    if (shape === "auto") shape = target.matches(":read-write") ? "text" : "default";
    if (shape !== cursor || !event.relatedTarget) send({ cursor: (cursor = shape).slice(0, 20) });
  });

  return {
    /** @param {number} index */
    choose(index) {
      const select = open?.select;
      const option = open?.options[index];
      open = undefined;
      if (!select || !option || option.selected || option.matches(":disabled")) return;
      option.selected = true;
      select.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
      select.dispatchEvent(new Event("change", { bubbles: true }));
    },
    stop: () => ending.abort(),
  };
}
