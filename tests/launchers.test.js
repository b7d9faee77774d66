// Programs that launch Chromium, each given nothing but the path of `glovebox-chromium`.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import {
  mkdirSync,
  readFileSync,
  readdirSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { after, describe, test } from "node:test";

import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";
import { Builder, By } from "selenium-webdriver";
import chrome from "selenium-webdriver/chrome.js";

import { onlyIf, slow } from "./support/backend.js";
import { environment, standIn } from "./support/chromium.js";
import { Project, inCheckout } from "./support/sdk.js";
import { Server, scratch } from "./support/server.js";
import { Site, certificates } from "./support/site.js";
import { eventually } from "./support/wait.js";

const REPORT = randomBytes(3 << 20);

const site = await Site.start();
site.routes["/report"] = (_request, _body, response) => {
  response.writeHead(200, { "content-disposition": "attachment; filename=report.bin" }).end(REPORT);
};
const PAGE = site.page(`<title>Files</title><a href="/report">Report</a>
  <input id="file" type="file"><input id="folder" type="file" webkitdirectory>`);
const staff = certificates();
const payroll = await Site.start({ ...staff.tls, ca: readFileSync(staff.ca), requestCert: true });

// The server opens nothing on loopback, so every page here comes through the tunnel.
const server = await Server.start();
after(() => server.stop());
const env = environment(server, { GLOVEBOX_EXPOSE: `${site.host},${payroll.host}` });

function newFile(name, content) {
  const path = join(scratch(), name);
  writeFileSync(path, content);
  return path;
}

/** Checks that the latest session was the launcher's, and has ended with it. */
async function assertSessionEnded() {
  const [session] = (await server.get("/v1/sessions?limit=1")).items;
  assert.equal(session.metadata.client, "chromium");
  await server.ended(session);
}

describe("Playwright", async () => {
  const browser = await chromium.launch({ executablePath: standIn, env });
  after(() => browser.close());

  async function open(t, options) {
    const page = await browser.newPage(options);
    t.after(() => page.close());
    await page.goto(PAGE);
    return page;
  }

  const download = async (page) =>
    (await Promise.all([page.waitForEvent("download"), page.click("a")]))[0];

  test("saves, streams and refuses downloads", async (t) => {
    assert.deepEqual(browser.contexts(), []);
    const refusing = await open(t, { acceptDownloads: false });
    const report = await download(await open(t));
    const path = join(scratch(), "copy");
    await report.saveAs(path);
    assert.ok(REPORT.equals(readFileSync(path)));
    assert.ok(REPORT.equals(await buffer(await report.createReadStream())));
    assert.match(await (await download(refusing)).failure(), /acceptDownloads/);
  });

  test("uploads a folder, and a file of over 50 MB with its date", async (t) => {
    const page = await open(t);
    const large = newFile("größe.bin", Buffer.alloc(51 << 20, "ab"));
    utimesSync(large, 1e9, 1e9);
    await page.setInputFiles("#file", large);
    const described = await page.$eval("#file", async ({ files: [file] }) => {
      return [file.name, file.size, file.lastModified, await file.slice(-2).text()];
    });
    assert.deepEqual(described, ["größe.bin", 51 << 20, 1e12, "ab"]);

    const folder = join(scratch(), "photos");
    mkdirSync(join(folder, "2030"), { recursive: true });
    writeFileSync(join(folder, "a.txt"), "A");
    writeFileSync(join(folder, "2030/b.txt"), "B");
    await page.setInputFiles("#folder", folder);
    const files = await page.$eval("#folder", ({ files }) =>
      Promise.all(
        [...files].map(async (file) => `${file.webkitRelativePath} ${await file.text()}`),
      ),
    );
    assert.deepEqual(files.sort(), ["photos/2030/b.txt B", "photos/a.txt A"]);
  });

  test("presents a client certificate through its own proxy", async (t) => {
    const origin = payroll.url("");
    const clientCertificates = [{ origin, certPath: staff.cert, keyPath: staff.key }];
    const page = await open(t, { clientCertificates, ignoreHTTPSErrors: true });
    assert.equal((await page.goto(payroll.url())).status(), 200);
  });

  test("sees the server's own address, the headers as sent, and why a load fails", async (t) => {
    let received;
    site.routes["/headers"] = ({ headers }, _, response) =>
      response.end(String((received = headers)));
    const page = await open(t);
    const response = await page.goto(site.url("/redirect?to=/headers"));
    const redirect = await response.request().redirectedFrom().response();
    for (const one of [response, redirect]) {
      assert.deepEqual(await one.serverAddr(), { ipAddress: "127.0.0.1", port: site.port });
    }
    assert.deepEqual(await response.request().allHeaders(), { ...received });
    const unlisted = await Site.start();
    await assert.rejects(page.goto(unlisted.url()), /ERR_BLOCKED_BY_ADMINISTRATOR/);
  });

  test("takes a result of over 100 MB", slow, async (t) => {
    const page = await open(t);
    assert.equal((await page.evaluate(() => "x".repeat(110 << 20))).length, 110 << 20);
  });
});

test("Playwright's persistent context keeps its storage, and no session cookie", async () => {
  const folder = scratch();
  const visit = async (script) => {
    const context = await chromium.launchPersistentContext(folder, {
      executablePath: standIn,
      env,
    });
    await context.pages()[0].goto(PAGE);
    return context
      .pages()[0]
      .evaluate(script)
      .finally(() => context.close());
  };
  await visit(`localStorage.theme = "dark";
    document.cookie = "login=ada; max-age=600";
    document.cookie = "once=1"`);
  assert.deepEqual(await visit("[localStorage.theme, document.cookie]"), ["dark", "login=ada"]);
  await assertSessionEnded();
});

test("Playwright Test needs only its config changed", async () => {
  const project = new Project(server);
  symlinkSync(inCheckout("tests/node_modules"), join(project.folder, "node_modules"));
  const config = { use: { launchOptions: { executablePath: standIn } }, testMatch: "*.spec.js" };
  writeFileSync(
    join(project.folder, "playwright.config.js"),
    `module.exports = ${JSON.stringify(config)}`,
  );
  const spec = `const { test, expect } = require("@playwright/test");
    test("title", async ({ page }) => {
      await page.goto("${PAGE}");
      await expect(page).toHaveTitle("Files");
    });`;
  writeFileSync(join(project.folder, "shop.spec.js"), spec);
  const cli = "node_modules/@playwright/test/cli.js";
  assert.match(await project.run(process.execPath, [cli, "test"], env), /1 passed/);
  await assertSessionEnded();
});

test("Playwright for Python downloads a file", async () => {
  const script = inCheckout("tests/support/launch_playwright.py");
  const printed = await new Project(server).python([script, standIn, PAGE], { env });
  assert.equal(printed, `report.bin ${REPORT.length}\n`);
  await assertSessionEnded();
});

test("Puppeteer gives each context's downloads to that context's folder", async (t) => {
  const browser = await puppeteer.launch({ executablePath: standIn, headless: "shell", env });
  t.after(() => browser.close());
  const frame = site.page(`<iframe src="${PAGE}"></iframe>`);
  const pages = new Map();
  for (const downloadPath of [scratch(), scratch()]) {
    const downloadBehavior = { policy: "allow", downloadPath };
    pages.set(
      downloadPath,
      await (await browser.createBrowserContext({ downloadBehavior })).newPage(),
    );
  }
  for (const [folder, page] of pages) {
    await page.goto(frame);
    await page.frames()[1].click("a");
    await eventually(() => readdirSync(folder).includes("report.bin"));
    assert.ok(REPORT.equals(readFileSync(join(folder, "report.bin"))));
  }
});

test("a folder that is named through a tab gets only the downloads of that tab's context", async (t) => {
  const browser = await puppeteer.launch({ executablePath: standIn, headless: "shell", env });
  t.after(() => browser.close());
  async function open(downloadPath) {
    const page = await (await browser.createBrowserContext()).newPage();
    await page.goto(site.page(`<a href="/report" target="_blank">Report</a>`));
    const cdp = await page.createCDPSession();
    const behavior = { behavior: "allow", downloadPath };
    if (downloadPath) await cdp.send("Page.setDownloadBehavior", behavior);
    return page;
  }
  let stderr = "";
  browser.process().stderr.on("data", (text) => (stderr += text));
  const firstFolder = scratch();
  const secondFolder = scratch();
  const first = await open(firstFolder);
  await (await open()).click("a");
  await eventually(() => stderr.includes("stays in the session"));
  assert.deepEqual(readdirSync(firstFolder), []);
  await open(secondFolder);
  await first.click("a");
  await eventually(() => readdirSync(firstFolder).includes("report.bin"));
  assert.deepEqual(readdirSync(secondFolder), []);
});

test("a context's locale and time zone override those of the launch", async (t) => {
  const launch = { executablePath: standIn, args: ["--lang=de-DE"] };
  const browser = await chromium.launch({ ...launch, env: { ...env, TZ: "Europe/Berlin" } });
  t.after(() => browser.close());
  async function seenWith(options) {
    const page = await browser.newPage(options);
    await page.goto(PAGE);
    return page.evaluate(() => {
      const { locale, timeZone } = Intl.DateTimeFormat().resolvedOptions();
      return [locale, navigator.language, timeZone];
    });
  }
  const own = { locale: "fr-FR", timezoneId: "Asia/Tokyo" };
  assert.deepEqual(await seenWith(own), ["fr-FR", "fr-FR", "Asia/Tokyo"]);
  assert.deepEqual(await seenWith({}), ["de-DE", "de-DE", "Europe/Berlin"]);
});

const withDriver = onlyIf(
  spawnSync("chromedriver", ["--version"]).status === 0,
  "it needs chromedriver",
);

test(
  "Selenium drives it through Debian's chromedriver, with files both ways",
  withDriver,
  async () => {
    const folder = scratch();
    const options = new chrome.Options()
      .setChromeBinaryPath(standIn)
      .addArguments("--headless=new")
      .setUserPreferences({ "download.default_directory": folder, "intl.accept_languages": "fr" })
      .enableBidi();
    const service = new chrome.ServiceBuilder("chromedriver").setEnvironment(env);
    const builder = new Builder().forBrowser("chrome").setChromeOptions(options);
    const driver = await builder.setChromeService(service).build();
    try {
      await driver.get(PAGE);
      await driver.findElement(By.id("file")).sendKeys(newFile("note.txt", "Dear Ada"));
      assert.equal(await driver.executeScript("return file.files[0].text()"), "Dear Ada");
      assert.equal(await driver.executeScript("return navigator.language"), "fr");
      const context = await driver.getWindowHandle();
      const element = { sharedId: await driver.findElement(By.id("file")).getId() };
      const params = { context, element, files: [newFile("reply.txt", "Dear Bob")] };
      const bidi = await driver.getBidi();
      await bidi.send({ method: "input.setFiles", params });
      assert.equal(await driver.executeScript("return file.files[0].text()"), "Dear Bob");
      for (const name of ["report.bin", "report (1).bin"]) {
        await driver.findElement(By.linkText("Report")).click();
        await eventually(() => readdirSync(folder).includes(name));
        assert.ok(REPORT.equals(readFileSync(join(folder, name))));
      }
      const downloadBehavior = { type: "allowed", destinationFolder: scratch() };
      await bidi.send({ method: "browser.setDownloadBehavior", params: { downloadBehavior } });
      await driver.findElement(By.linkText("Report")).click();
      await eventually(() =>
        readdirSync(downloadBehavior.destinationFolder).includes("report.bin"),
      );
    } finally {
      await driver.quit();
    }
    await assertSessionEnded();
  },
);

test("Lighthouse audits a page", slow, async () => {
  const cli = inCheckout("tests/launchers/node_modules/lighthouse/cli/index.js");
  const args = [cli, PAGE, "--output=json", "--quiet", "--no-enable-error-reporting"];
  const project = new Project(server);
  await project.run(process.execPath, [...args, "--output-path=report.json"], {
    ...env,
    CHROME_PATH: standIn,
  });
  const report = JSON.parse(readFileSync(join(project.folder, "report.json")));
  assert.equal(report.runtimeError, undefined);
  assert.ok(report.categories.performance.score > 0);
  const score = (name) => report.audits[name].score;
  assert.deepEqual([score("document-title"), score("html-has-lang")], [1, 0]);
  await assertSessionEnded();
});

test("browser-use launches it, and reads a page", slow, async () => {
  const project = new Project(server);
  const args = [inCheckout("tests/support/launch_browser_use.py"), standIn, PAGE];
  const options = { environment: "browser-use", env: { ...env, TMPDIR: project.folder } };
  assert.match(await project.python(args, options), /\[\d+\]<a[^]*Report/);
  await assertSessionEnded();
});

test("an extension of the client's is uploaded and loaded", slow, async (t) => {
  const extension = scratch();
  const scripts = [{ matches: ["<all_urls>"], js: ["mark.js"] }];
  const manifest = { manifest_version: 3, name: "Mark", version: "1", content_scripts: scripts };
  writeFileSync(join(extension, "manifest.json"), JSON.stringify(manifest));
  writeFileSync(join(extension, "mark.js"), 'document.title = "Marked"');
  const options = { executablePath: standIn, env, args: [`--load-extension=${extension}`] };
  const context = await chromium.launchPersistentContext(scratch(), options);
  t.after(() => context.close());
  await context.pages()[0].goto(PAGE);
  await eventually(async () => (await context.pages()[0].title()) === "Marked");
});

test("Stagehand launches it, and its extension reaches the debugging port", slow, async () => {
  const page = site.page("<button onclick=\"document.title = 'Bought'\">Buy</button>");
  const options = JSON.stringify({ executablePath: standIn, headless: true });
  const args = [
    "--experimental-websocket",
    inCheckout("tests/launchers/stagehand.js"),
    options,
    page,
  ];
  assert.match(await new Project(server).run(process.execPath, args, env), /^Bought$/m);
  await assertSessionEnded();
});
