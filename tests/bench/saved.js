// A fork of a login to Django's admin, beside a plain session that loads the same page.

import assert from "node:assert/strict";

import { Agent } from "../support/agent.js";
import { Cdp } from "../support/cdp.js";
import { Django } from "../support/django.js";
import { Server } from "../support/server.js";
import { inTurns, quiet, time } from "./measure.js";

export async function fork() {
  const django = await Django.start();
  const server = await Server.start({ args: ["--allow", django.host] });
  const first = await Agent.start({ after() {} }, server);
  await django.logIn(first);
  const { body: checkpoint } = await server.request("POST", `${first.route}/checkpoints`);
  const { cookies } = await (await Cdp.connect(first.session.cdp_url)).send("Storage.getCookies");
  await server.end(first.session);

  /** Each is timed until a CDP client has read the title of the loaded page. */
  const sample = (options, load) => async () => {
    await server.warm();
    await quiet();
    let session;
    const took = await time(async () => {
      session = await server.create(options);
      const cdp = await Cdp.connect(session.cdp_url);
      const tab = await cdp.firstTab();
      await load?.(cdp, tab);
      assert.match(await tab.evaluate("document.title"), /Site administration/);
    });
    await server.end(session);
    return took;
  };
  const [ours, peer] = await inTurns(45, [
    sample({ from_checkpoint: checkpoint.id }),
    sample({}, async (cdp, tab) => {
      await cdp.send("Storage.setCookies", { cookies });
      await tab.goto(django.url);
    }),
  ]);
  await server.stop();
  const measure = "a logged-in fork, beside a plain session that loads the page";
  return [{ measure, ours, peer, unit: "ms", target: 1.5 }];
}
