// What a page holds by Chromium's own account, to check a snapshot against.

import { Cdp } from "./cdp.js";

const OPERABLE =
  /^(button|checkbox|combobox|link|menuitem\w*|radio|searchbox|slider|spinbutton|switch|tab|textbox|DisclosureTriangle)$/;

const fold = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

/** Runs in the page: the centre of each of these elements that a person can see. */
function centres(...elements) {
  return elements.map((element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    const isShown =
      width * height > 0 &&
      element.checkVisibility({ visibilityProperty: true, opacityProperty: true });
    return isShown && [x + width / 2, y + height / 2];
  });
}

/**
 * The controls of the accessibility tree that have no ref, and the words of `innerText` that are in
 * no line, for the session's only tab.
 */
export async function lost(agent) {
  const { nodes } = await agent.snapshot({ format: "json", max_tokens: 1e7 });
  const [{ webSocketDebuggerUrl }] = (
    await agent.server.get(`/json?session_id=${agent.session.id}`)
  ).filter(({ type }) => type === "page");
  const cdp = await Cdp.connect(webSocketDebuggerUrl);

  const tree = (await cdp.send("Accessibility.getFullAXTree")).nodes;
  const controls = tree.filter(
    ({ ignored, role, backendDOMNodeId }) =>
      !ignored && backendDOMNodeId && OPERABLE.test(role.value),
  );
  const resolve = ({ backendDOMNodeId }) =>
    cdp.send("DOM.resolveNode", { backendNodeId: backendDOMNodeId });
  const objects = (await Promise.all(controls.map(resolve))).map(({ object }) => ({
    objectId: object.objectId,
  }));
  const call = {
    ...objects[0],
    functionDeclaration: `${centres}`,
    arguments: objects,
    returnByValue: true,
  };
  const places = (await cdp.send("Runtime.callFunctionOn", call)).result.value;
  const boxes = nodes
    .filter(({ ref }) => ref)
    .map(({ box }) => [box.x + box.width / 2, box.y + box.height / 2]);
  const hasRef = ([x, y]) => boxes.some(([a, b]) => Math.abs(a - x) < 2 && Math.abs(b - y) < 2);
  const missing = controls.filter((_, index) => places[index] && !hasRef(places[index]));

  const { result } = await cdp.send("Runtime.evaluate", { expression: "document.body.innerText" });
  const said = fold(nodes.map(({ name, value = "" }) => name + value).join(""));
  const words = [...new Set(result.value.split(/\s+/).map(fold))].filter(
    (word) => !said.includes(word),
  );
  await cdp.close();
  return { controls: missing.map(({ role, name }) => `${role.value} ${name?.value}`), words };
}

/** Clicks up to `count` of the page's refs, and returns those whose click did not reach them. */
export async function missed(agent, count) {
  const { nodes } = await agent.snapshot({
    format: "json",
    filter: "interactive",
    max_tokens: 1e7,
  });
  const enabled = nodes.filter(
    ({ ref, states, role }) => ref && !states.includes("disabled") && role !== "dialog",
  );
  await agent.evaluate(`for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
    addEventListener(type, (event) => {
      window.hit = event.isTrusted ? event.composedPath() : window.hit;
      event.preventDefault();
      event.stopImmediatePropagation();
    }, true);
  }`);
  const failures = [];
  for (const { ref, role, name } of enabled.filter(
    (_, index) => index % Math.ceil(enabled.length / count) === 0,
  )) {
    const expression =
      "(element) => hit.some((node) => node === element || node.control === element)";
    const { results } = await agent.act([
      { type: "click", ref, timeout_ms: 300 },
      { type: "evaluate", ref, expression },
    ]);
    if (!results[1]?.result) failures.push(results[0].detail ?? `${role} ${name} was not hit`);
  }
  return failures;
}
