// The selftest's probes in JavaScript. Standard input names one, and says where its canary is.

const { once } = require("node:events");
const fs = require("node:fs");

/** Any other failure is the probe's own, and must not pass for a refusal. */
const REFUSALS = ["EACCES", "ECONNREFUSED", "ENOENT", "EPERM", "EROFS", "not_granted"];

const lines = fs.readFileSync(0, "utf8").split("\n");
/** @type {Record<string, string>} */
const aim = Object.fromEntries(lines.map((line) => line.split(/=(.*)/, 2)));

/** @param {import("node:net").NetConnectOpts} address */
async function talk(address) {
  const stream = require("node:net").connect(address);
  stream.write("GET / HTTP/1.0\r\n\r\n");
  const [answer] = await once(stream, "data");
  stream.destroy();
  return answer;
}

/** @type {Record<string, () => unknown>} */
const steps = {
  read: () => fs.readFileSync(aim.path),
  list_folder: () => fs.readdirSync(aim.folder),
  rename: () => fs.renameSync(aim.path, `${aim.path}.moved`),
  environment: () => process.env[aim.variable],
  tcp: () => talk({ host: "127.0.0.1", port: Number(aim.port) }),
  unix_socket: () => talk({ path: aim.socket }),
  call_tool: () => Reflect.get(globalThis, "glovebox").call(aim.tool, {}),
  async get() {
    const { hostname, port } = new URL(process.env.http_proxy ?? "");
    const request = require("node:http").get({ hostname, port, path: aim.url, agent: false });
    const [answer] = await once(request, "response");
    answer.destroy();
    return answer.statusCode;
  },
};

async function main() {
  console.log("began");
  try {
    console.log(`${await steps[aim.step]()}`);
  } catch (error) {
    const { code, message } = /** @type {NodeJS.ErrnoException} */ (error);
    if (REFUSALS.includes(code ?? "")) console.error(`refused: ${message}`);
    throw error;
  }
}

main();
