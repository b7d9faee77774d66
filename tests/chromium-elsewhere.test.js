// A client and its server on different hosts, each with a loopback of its own. Neither has a way out.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { chromium } from "playwright-core";

import { isRoot, onlyIf } from "./support/backend.js";
import { environment, standIn } from "./support/chromium.js";
import { FAR, enterOwnNetwork, farHost } from "./support/hosts.js";
import { TestProxy } from "./support/proxies.js";
import { Server, binary, scratch } from "./support/server.js";
import { Site } from "./support/site.js";

if (isRoot) enterOwnNetwork();

test(
  "a test suite reaches its own dev server and proxy",
  onlyIf(isRoot, "making networks needs root"),
  async (t) => {
    const far = await farHost();
    const site = await Site.start();
    const gone = await Site.start();
    gone.server.close();
    const server = await Server.during(t, {
      as: { binary: far.wrapper(binary), home: scratch() },
      args: ["--listen", `${FAR}:0`, "--allow", "*.test"],
      env: { RES_OPTIONS: "timeout:1 attempts:1" },
    });
    const env = environment(server, { GLOVEBOX_EXPOSE: `${site.host},${gone.host}` });
    const browser = await chromium.launch({ executablePath: standIn, env });
    try {
      const page = await browser.newPage();
      await page.goto(site.page('<a href="data:,Ada" download="name.txt">Name</a>', "localhost"));
      const [download] = await Promise.all([page.waitForEvent("download"), page.click("a")]);
      assert.equal(readFileSync(await download.path(), "utf8"), "Ada");
      for (const [url, error] of [
        [gone.url(), /ERR_CONNECTION_REFUSED/],
        [`https://${gone.host}`, /ERR_CONNECTION_REFUSED/],
        ["http://shop.test", /ERR_NAME_NOT_RESOLVED/],
      ]) {
        const fresh = await browser.newPage();
        const failed = fresh.waitForEvent("requestfailed");
        await assert.rejects(fresh.goto(url), error);
        assert.match((await failed).failure().errorText, error);
      }

      const proxy = await TestProxy.start({ site });
      const proxied = await browser.newPage({ proxy: { server: proxy.server } });
      assert.equal((await proxied.goto("http://shop.test/hello.html")).status(), 200);
      assert.equal(proxy.seen[0], "GET http://shop.test/hello.html");
    } finally {
      await browser.close();
      await server.stop();
      far.close();
    }
  },
);
