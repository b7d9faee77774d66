// What a page holds by Chromium's own account, to check a snapshot against.

import { Cdp } from "./cdp.js";

const OPERABLE =
  /^(button|checkbox|combobox|link|menuitem\w*|radio|searchbox|slider|spinbutton|switch|tab|textbox|DisclosureTriangle)$/;

const REGION = /^(banner|complementary|contentinfo|main|navigation|scrollable|table)$/;

const fold = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

/**
 * What Chromium has laid out and would let a person click, in all frames and shadow roots of a
 * Playwright page: each text with its left edge, and the names of the controls.
 */
export async function layoutOf(page) {
  const texts = [];
  const controls = [];
  for (const frame of page.frames()) {
    // Only a frame with a process of its own has a session, which covers the frames inside it.
    const cdp = await page
      .context()
      .newCDPSession(frame)
      .catch(() => undefined);
    if (!cdp) continue;
    const snapshot = await cdp.send("DOMSnapshot.captureSnapshot", { computedStyles: [] });
    for (const { nodes, layout, frameId } of snapshot.documents) {
      const clickable = new Set(nodes.isClickable.index);
      layout.nodeIndex.forEach((node, index) => {
        const text = snapshot.strings[layout.text[index]]?.trim();
        if (text) texts.push({ text, left: layout.bounds[index][0] });
        if (text && clickable.has(nodes.parentIndex[node])) controls.push(text);
      });
      const tree = await cdp.send("Accessibility.getFullAXTree", {
        frameId: snapshot.strings[frameId],
      });
      const operable = tree.nodes.filter(
        ({ ignored, role }) => !ignored && OPERABLE.test(role.value),
      );
      controls.push(...operable.map(({ name }) => name.value.trim()));
    }
    await cdp.detach();
  }
  return { texts, controls: [...new Set(controls)] };
}

/** Runs in the page: the box of each of these elements that a person can see. */
function visibleBoxes(...elements) {
  return elements.map((element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    // The parts of a date field are operated through the field.
    const isShown =
      !(element.getRootNode().host instanceof HTMLInputElement) &&
      width * height > 0 &&
      element.checkVisibility({ visibilityProperty: true, opacityProperty: true });
    const hit = document.elementFromPoint(x + width / 2, y + height / 2);
    const name = `${element.localName}#${element.id}.${element.getAttribute("class")}`;
    return isShown && { x, y, width, height, name, isOnTop: element.contains(hit) };
  });
}

async function boxesOf(cdp, backendNodeIds) {
  if (backendNodeIds.length === 0) return [];
  const resolve = (backendNodeId) => cdp.send("DOM.resolveNode", { backendNodeId });
  const resolved = await Promise.all(backendNodeIds.map(resolve));
  const objects = resolved.map(({ object }) => ({ objectId: object.objectId }));
  const call = { functionDeclaration: `${visibleBoxes}`, arguments: objects, returnByValue: true };
  return (await cdp.send("Runtime.callFunctionOn", { ...objects[0], ...call })).result.value;
}

const middleOf = ({ x, y, width, height }) => ({ x: x + width / 2, y: y + height / 2 });

function contains({ x, y, width, height }, point) {
  return (
    x - 1 <= point.x && point.x <= x + width + 1 && y - 1 <= point.y && point.y <= y + height + 1
  );
}

/**
 * What the snapshot of the session's only tab lacks: the controls of the accessibility tree and the
 * uncovered elements with a listener that have no ref, and the words of `innerText` that are in no line.
 */
export async function lost(agent) {
  const { nodes } = await agent.snapshot({ format: "json", max_tokens: 1e7 });
  const [{ webSocketDebuggerUrl }] = (
    await agent.server.get(`/json?session_id=${agent.session.id}`)
  ).filter(({ type }) => type === "page");
  const cdp = await Cdp.connect(webSocketDebuggerUrl);
  const withRefs = nodes.filter(({ ref }) => ref);

  const tree = (await cdp.send("Accessibility.getFullAXTree")).nodes;
  const controls = tree.filter(
    ({ ignored, role, backendDOMNodeId }) =>
      !ignored && backendDOMNodeId && OPERABLE.test(role.value),
  );
  const places = await boxesOf(
    cdp,
    controls.map(({ backendDOMNodeId }) => backendDOMNodeId),
  );
  const middles = withRefs.map(({ box }) => middleOf(box));
  const hasRef = (box) =>
    middles.some(
      ({ x, y }) => Math.max(Math.abs(middleOf(box).x - x), Math.abs(middleOf(box).y - y)) < 2,
    );
  const missing = controls
    .filter((_, index) => places[index] && !hasRef(places[index]))
    .map(({ role, name }) => `${role.value} ${name?.value}`);

  const { documents, strings } = await cdp.send("DOMSnapshot.captureSnapshot", {
    computedStyles: [],
  });
  const { isClickable, nodeName, nodeType, backendNodeId } = documents[0].nodes;
  const listeners = isClickable.index.filter(
    (node) =>
      nodeType[node] === 1 && !/^(HTML|BODY|LABEL|OPTION|::.*)$/.test(strings[nodeName[node]]),
  );
  const operable = withRefs.filter(({ role }) => !REGION.test(role)).map(({ box }) => box);
  const isReachable = (box) =>
    operable.some((other) => contains(box, middleOf(other)) || contains(other, middleOf(box)));
  const clickable = await boxesOf(
    cdp,
    listeners.map((node) => backendNodeId[node]),
  );
  missing.push(
    ...clickable.filter((box) => box?.isOnTop && !isReachable(box)).map(({ name }) => name),
  );

  const { result } = await cdp.send("Runtime.evaluate", { expression: "document.body.innerText" });
  const said = fold(nodes.map(({ name, value = "" }) => name + value).join(""));
  const words = [...new Set(result.value.split(/\s+/).map(fold))].filter(
    (word) => !said.includes(word),
  );
  await cdp.close();
  return { controls: missing, words };
}

/** Runs in the page. */
function isCoveredInMiddle(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return !element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}

/** Clicks up to `count` of the page's refs, and returns those whose click did not reach them. */
export async function missed(agent, count, { allowsCovered = false } = {}) {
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
    if (results[1]?.result) continue;
    // A refusal is right if the browser's own hit test finds something else there.
    const isCovered =
      /is covered by/.test(results[0].detail) &&
      (await agent.act({ type: "evaluate", ref, expression: `${isCoveredInMiddle}` })).result;
    if (!isCovered || !allowsCovered)
      failures.push(results[0].detail ?? `${role} ${name} was not hit`);
  }
  return failures;
}
