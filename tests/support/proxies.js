// HTTP, HTTPS and SOCKS5 proxies on loopback, which send everything to one site and remember it.

import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import net from "node:net";

const SOCKS_PASSWORD_METHOD = 2;
const SOCKS_NAME = 3;

export class TestProxy {
  /** What the proxy has carried, each as `METHOD TARGET`. */
  seen = [];

  /**
   * `login` is `USER:PASSWORD`. A tunnel to port 443 leads to `secureSite`, and all else to `site`.
   */
  static async start({ scheme = "http", login, tls, site, secureSite }) {
    const proxy = Object.assign(new TestProxy(), { login, site, secureSite });
    const server = scheme === "socks5" ? proxy.#socksServer() : proxy.#httpServer(tls);
    server.on("connection", (socket) => socket.unref().on("error", () => {}));
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    proxy.host = `127.0.0.1:${server.address().port}`;
    proxy.server = `${scheme}://${proxy.host}`;
    return proxy;
  }

  #isLoggedIn({ headers }) {
    return !this.login || headers["proxy-authorization"] === `Basic ${btoa(this.login)}`;
  }

  #httpServer(tls) {
    const server = tls ? https.createServer(tls) : http.createServer();
    server.on("request", (request, response) => {
      if (!this.#isLoggedIn(request)) {
        return response.writeHead(407, { "proxy-authenticate": 'Basic realm="test"' }).end();
      }
      const { method, headers } = request;
      this.seen.push(`${method} ${request.url}`);
      delete headers["proxy-authorization"];
      const { pathname, search } = new URL(request.url);
      const onward = http.request(this.site.url(pathname + search), { method, headers });
      onward.on("response", (answer) => {
        answer.pipe(response.writeHead(answer.statusCode, answer.headers));
      });
      request.pipe(onward.on("error", () => response.destroy()));
    });
    server.on("connect", (request, socket) => {
      if (!this.#isLoggedIn(request)) {
        return socket.end('HTTP/1.1 407 No\r\nProxy-Authenticate: Basic realm="test"\r\n\r\n');
      }
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      this.#join(socket, request.url);
    });
    return server;
  }

  #socksServer() {
    const serve = async (socket) => {
      const next = async () => (await once(socket, "data"))[0];
      await next();
      socket.write(Buffer.of(5, this.login ? SOCKS_PASSWORD_METHOD : 0));
      if (this.login) {
        const sent = await next();
        const given = `${sent.subarray(2, 2 + sent[1])}:${sent.subarray(3 + sent[1])}`;
        if (given !== this.login) return socket.end(Buffer.of(1, 1));
        socket.write(Buffer.of(1, 0));
      }
      const request = await next();
      const host =
        request[3] === SOCKS_NAME ? request.subarray(5, -2) : request.subarray(4, -2).join(".");
      socket.write(Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
      this.#join(socket, `${host}:${request.readUInt16BE(request.length - 2)}`);
    };
    return net.createServer((socket) => serve(socket).catch(() => socket.destroy()));
  }

  #join(socket, target) {
    this.seen.push(`CONNECT ${target}`);
    const { port } = target.endsWith(":443") ? this.secureSite : this.site;
    const onward = net.connect(port, "127.0.0.1").unref();
    socket.pipe(onward.on("error", () => socket.destroy())).pipe(socket);
  }
}
