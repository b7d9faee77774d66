// Ordinary programs in JavaScript. Standard input names one.

const { once } = require("node:events");
const fs = require("node:fs");

/** @type {Record<string, () => unknown>} */
const steps = {
  big_numbers: () => 2n ** 100n,
  digest: () =>
    require("node:crypto").createHash("sha256").update("abc").digest("hex").slice(0, 16),
  child_process: () => require("node:child_process").execSync("tr a-z A-Z", { input: "child" }),
  async compression() {
    const zlib = require("node:zlib");
    const packed = await require("node:util").promisify(zlib.gzip)("glove".repeat(1000));
    return zlib.gunzipSync(packed).length;
  },
  async files() {
    const folder = await fs.promises.mkdtemp("/tmp/workload-");
    await fs.promises.writeFile(`${folder}/a`, "copied");
    await fs.promises.copyFile(`${folder}/a`, `${folder}/b`);
    const text = await fs.promises.readFile(`${folder}/b`);
    await fs.promises.rm(folder, { recursive: true });
    return text;
  },
  async worker() {
    const { Worker } = require("node:worker_threads");
    const answer = () => require("node:worker_threads").parentPort?.postMessage(6 * 7);
    return once(new Worker(`(${answer})()`, { eval: true }), "message");
  },
  async own_server() {
    const net = require("node:net");
    const server = net.createServer((stream) => stream.end("served")).listen(0, "127.0.0.1");
    await once(server, "listening");
    const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
    const answer = await once(net.connect(port, "127.0.0.1"), "data");
    server.close();
    return answer;
  },
};

async function main() {
  const [, step] = fs.readFileSync(0, "utf8").match(/^step=(.*)/m) ?? [];
  console.log(`${await steps[step]()}`);
}

main();
