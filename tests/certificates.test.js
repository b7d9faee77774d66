// Client certificates, and the certificate authorities of one session.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";

import { Cdp } from "./support/cdp.js";
import { assertHas } from "./support/code.js";
import { Server } from "./support/server.js";
import { Site, certificates } from "./support/site.js";

const text = (path) => readFileSync(path, "utf8");

// The server's operator trusts neither authority.
const company = certificates();
const staff = certificates();
const intranet = await Site.start(company.tls);
const payroll = await Site.start({ ...company.tls, ca: text(staff.ca), requestCert: true });
payroll.routes["/who"] = ({ socket }, _, response) => {
  response.end(
    `Hello ${socket.getPeerCertificate().issuer.CN}'s ${socket.getPeerCertificate().subject.CN}`,
  );
};
const server = await Server.start({
  config: { network: { allow: [intranet.host, payroll.host] } },
});
after(() => server.stop());

const network = { ca_certs: [text(company.ca)] };

async function open(t, options) {
  const session = await server.create(options);
  t.after(() => server.end(session));
  return { session, tab: await (await Cdp.connect(session.cdp_url)).firstTab() };
}

const putSecret = (name, body) => server.request("PUT", `/v1/secrets/${name}`, { body });

test("an authority is trusted by its own session, and by no other", async (t) => {
  const created = await server.cli(["sessions", "create", "--ca-cert", company.ca, "--json"]);
  const session = JSON.parse(created.stdout);
  t.after(() => server.end(session));
  const tab = await (await Cdp.connect(session.cdp_url)).firstTab();
  assert.equal(await tab.goto(intranet.url()), undefined);
  const other = await open(t);
  assert.equal(await other.tab.goto(intranet.url()), "net::ERR_CERT_AUTHORITY_INVALID");
});

test("the proxy presents a client certificate, until that is deleted", async (t) => {
  const put = ["secrets", "put", "badge", "--host", payroll.host, "--mode", "client_certificate"];
  const pem = text(staff.ca) + text(staff.key) + text(staff.cert);
  assert.equal((await server.cli(put, pem.replaceAll("\n", "\r\n"))).code, 0);
  const { session, tab } = await open(t, { network, secrets: ["badge"] });
  assert.equal(await tab.goto(payroll.url("/who")), undefined);
  assert.equal(await tab.text(), "Hello ca's leaf");
  const [used] = await server.audit({ session_id: session.id, type: "secret_used" });
  assertHas(used, { name: "badge", port: payroll.port, mode: "client_certificate" });
  assert.deepEqual(server.filesWith(text(staff.key).split("\n")[1]), []);

  await server.request("DELETE", "/v1/secrets/badge");
  assert.match(await tab.goto(payroll.url("/who")), /^net::ERR_/);
  assert.equal(payroll.requests.filter((path) => path === "/who").length, 1);
});

test("a session's authority cannot vouch for a host that gets a secret", async (t) => {
  for (const mode of ["proxy", "type"]) {
    await putSecret(mode, { value: "the-real-value", hosts: [intranet.host], mode });
    const { session, tab } = await open(t, { network, secrets: [mode] });
    assert.equal(await tab.goto(intranet.url("/posing")), "net::ERR_BLOCKED_BY_ADMINISTRATOR");
    assert.match((await server.events(session, "network_denied"))[0].rule, /\.certificate$/);
  }
  assert.ok(!intranet.requests.includes("/posing"));
});

test("what is not a certificate is refused with the cause", async () => {
  const locked = execFileSync("openssl", [
    "pkey",
    "-in",
    staff.key,
    "-aes256",
    "-passout",
    "pass:x",
  ]);
  for (const [value, words] of [
    [text(staff.cert), /no private key/],
    [text(staff.cert) + locked, /has a password/],
    [text(staff.cert) + text(company.key), /belongs to its private key/],
  ]) {
    const { body } = await putSecret("bad", {
      value,
      hosts: ["a.test"],
      mode: "client_certificate",
    });
    assert.match(body.detail, words);
  }
  for (const [pem, words] of [
    ["hello", /ca_certs\[0\]: it is not a certificate in PEM/],
    [text(company.ca) + text(company.key), /has a private key/],
    [text(company.ca).repeat(17), /at most 16/],
  ]) {
    const body = { network: { ca_certs: [pem] } };
    assert.match((await server.request("POST", "/v1/sessions", { body })).body.detail, words);
  }
});
