// Copies files between this sandbox and the browser's, through the host. Each file has a connection
// of its own, with a line of JSON in each direction and then the file's bytes.

"use strict";

const { once } = require("node:events");
const fs = require("node:fs");
const net = require("node:net");
const path = require("node:path");
const { pipeline } = require("node:stream/promises");

/** Each upload goes to a new folder, because a page may not have read an earlier one yet. */
const nextFolder = () => require("node:crypto").randomBytes(8).toString("hex");

/**
 * Connects to one of the host's channels.
 *
 * @param {"BROWSER" | "FILES" | "CLIENT"} name
 */
function openChannel(name) {
  const [host, port] = `${process.env[`GLOVEBOX_${name}_CHANNEL`]}`.split(":");
  return net.connect({ host, port: Number(port), noDelay: true });
}

/**
 * Reads the host's line, and leaves what follows it in the socket.
 *
 * @param {net.Socket} socket
 * @returns {Promise<{ path: string, size: number }>}
 */
async function readAnswer(socket) {
  let received = Buffer.alloc(0);
  for await (const chunk of socket.iterator({ destroyOnReturn: false })) {
    received = Buffer.concat([received, chunk]);
    if (received.includes("\n")) break;
  }
  const end = received.indexOf("\n");
  if (end < 0) throw new Error("the host closed the connection");
  const answer = JSON.parse(`${received.subarray(0, end)}`);
  if (answer.error) throw new Error(answer.error);
  socket.unshift(received.subarray(end + 1));
  return answer;
}

/**
 * Sends one file, and returns its path in the browser's sandbox.
 *
 * @param {string} file
 * @param {string} name
 */
async function sendFile(file, name) {
  const { size, mtime } = fs.statSync(file);
  const socket = openChannel("FILES");
  const content = fs.createReadStream(file);
  try {
    await once(content, "open");
    socket.write(
      `${JSON.stringify({ upload: { name, size, modified_ms: Math.max(0, mtime.getTime()) } })}\n`,
    );
    content.on("error", (error) => socket.destroy(error)).pipe(socket, { end: false });
    return (await readAnswer(socket)).path;
  } finally {
    content.destroy();
    socket.destroy();
  }
}

/**
 * Sends a file or a folder, and returns its path in the browser's sandbox.
 *
 * @param {string} source
 */
async function upload(source) {
  const name = `${nextFolder()}/${path.basename(source)}`;
  if (!fs.statSync(source).isDirectory()) return sendFile(source, name);
  let folder;
  for (const entry of fs.readdirSync(source, { recursive: true, encoding: "utf8" })) {
    const file = path.join(source, entry);
    if (!fs.statSync(file).isFile()) continue;
    const sent = await sendFile(file, `${name}/${entry}`);
    folder = sent.slice(0, -`/${entry}`.length);
  }
  if (!folder) throw new Error("the folder has no files");
  return folder;
}

/**
 * Fetches the download that the browser calls `guid`.
 *
 * @param {string} guid
 * @param {string} destination
 */
async function download(guid, destination) {
  const socket = openChannel("FILES");
  try {
    socket.write(`${JSON.stringify({ download: { guid } })}\n`);
    const { size } = await readAnswer(socket);
    await pipeline(socket, fs.createWriteStream(destination));
    if (fs.statSync(destination).size !== size) throw new Error("it broke off");
  } finally {
    socket.destroy();
  }
}

module.exports = { download, openChannel, upload };
