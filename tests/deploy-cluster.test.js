// The Helm chart against a real kube-apiserver on loopback. It has no nodes, so no pod runs.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { request } from "node:https";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { after, before, describe, test } from "node:test";

import yaml from "js-yaml";

import { chart, fromRoot, needs, program, render, tool, valuesFlags } from "./support/deploy.js";
import { Manual } from "./support/manual.js";
import { scratch } from "./support/server.js";
import { eventually } from "./support/wait.js";

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await new Promise((closed) => server.close(closed));
  return port;
}

class Cluster {
  #children = [];
  #log = "";
  #token = randomUUID();
  folder = scratch();

  async start() {
    const file = (name) => join(this.folder, name);
    const [clients, peers] = [await freePort(), await freePort()].map(
      (port) => `http://127.0.0.1:${port}`,
    );
    this.#spawn("etcd", {
      "data-dir": file("etcd"),
      "listen-client-urls": clients,
      "advertise-client-urls": clients,
      "listen-peer-urls": peers,
    });

    const subject = "-subj /CN=cluster -addext subjectAltName=IP:127.0.0.1";
    const make = `req -x509 -newkey rsa:2048 -nodes -keyout key -out cert ${subject}`;
    execFileSync("openssl", make.split(" "), { cwd: this.folder, stdio: "pipe" });
    writeFileSync(file("tokens"), `${this.#token},test,test,system:masters\n`);
    const port = await freePort();
    [this.url, this.ca] = [`https://127.0.0.1:${port}`, readFileSync(file("cert"))];
    const cluster = { server: this.url, "certificate-authority": file("cert") };
    const kubeconfig = {
      clusters: [{ name: "test", cluster }],
      users: [{ name: "test", user: { token: this.#token } }],
      contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
      "current-context": "test",
    };
    writeFileSync(this.#env.KUBECONFIG, yaml.dump(kubeconfig), { mode: 0o600 });
    this.#spawn("kube-apiserver", {
      "etcd-servers": clients,
      "bind-address": "127.0.0.1",
      "advertise-address": "127.0.0.1",
      "endpoint-reconciler-type": "none",
      "secure-port": port,
      "tls-cert-file": file("cert"),
      "tls-private-key-file": file("key"),
      "token-auth-file": file("tokens"),
      "service-account-issuer": this.url,
      "service-account-key-file": file("key"),
      "service-account-signing-key-file": file("key"),
      "service-cluster-ip-range": "192.0.2.0/24",
    });
    await eventually(async () => {
      assert.ok(!this.#children.some(({ exitCode }) => exitCode), this.#log.slice(-3000));
      return (await this.call("GET", "/api/v1/namespaces/default").catch(() => {}))?.status === 200;
    }, 180);
  }

  #spawn(name, flags) {
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
    const child = spawn(program(name), args, { env: {}, stdio: ["ignore", "ignore", "pipe"] });
    child.stderr.on("data", (text) => (this.#log += text));
    this.#children.push(child);
  }

  async stop() {
    await Promise.all(this.#children.map((child) => child.kill("SIGKILL") && once(child, "close")));
  }

  async call(method, path, body) {
    const headers = { authorization: `Bearer ${this.#token}`, "content-type": "application/json" };
    const sent = request(this.url + path, { method, headers, ca: this.ca, agent: false });
    const [response] = await once(sent.end(JSON.stringify(body)), "response");
    const { statusCode: status, headers: answered } = response;
    return { status, warning: answered.warning, body: await json(response) };
  }

  /** Asks whether an object would be admitted. A field that the server does not know is an error. */
  submit(object, namespace, { keep = false } = {}) {
    const group = object.apiVersion === "v1" ? "api" : "apis";
    const plural = `${object.kind.toLowerCase().replace(/y$/, "ie").replace(/s$/, "se")}s`;
    const scope = namespace ? `namespaces/${namespace}/` : "";
    const query = `fieldValidation=Strict${keep ? "" : "&dryRun=All"}`;
    return this.call("POST", `/${group}/${object.apiVersion}/${scope}${plural}?${query}`, object);
  }

  async create(apiVersion, kind, metadata, rest) {
    const object = { apiVersion, kind, metadata, ...rest };
    const { status, body } = await this.submit(object, metadata.namespace, { keep: true });
    assert.equal(status, 201, body.message);
  }

  /** A namespace that enforces a Pod Security level. */
  async namespace(level) {
    const [name, labels] = [randomUUID(), { "pod-security.kubernetes.io/enforce": level }];
    await this.create("v1", "Namespace", { name, labels });
    return name;
  }

  helm(namespace, ...args) {
    return tool("helm", args, { env: { ...this.#env, HELM_NAMESPACE: namespace } });
  }

  /** Runs a script in the checkout. Every command of it has to succeed. */
  sh(script, variables) {
    const PATH = [...["helm", "kubectl"].map((name) => dirname(program(name))), process.env.PATH];
    const env = { ...this.#env, ...variables, PATH: PATH.join(":") };
    return tool("bash", ["-ec", script], { env, cwd: fromRoot("") });
  }

  get #env() {
    return { HOME: this.folder, KUBECONFIG: join(this.folder, "kubeconfig") };
  }
}

/** The first pod that the StatefulSet's controller would make. */
function podOf(objects) {
  const { template, volumeClaimTemplates = [] } = objects.find(
    ({ kind }) => kind === "StatefulSet",
  ).spec;
  const claims = volumeClaimTemplates.map(({ metadata: { name } }) => ({
    name,
    persistentVolumeClaim: { claimName: name },
  }));
  const spec = { ...template.spec, volumes: [...claims, ...template.spec.volumes] };
  return { apiVersion: "v1", kind: "Pod", metadata: { ...template.metadata, name: "pod" }, spec };
}

const options = process.env.TEST_FULL
  ? needs("helm", "kube-apiserver", "kubectl", "etcd")
  : { skip: "it is slow; pass --full" };

describe("an API server", options, () => {
  const cluster = new Cluster();
  after(() => cluster.stop());
  before(async () => {
    await cluster.start();
    await cluster.create("node.k8s.io/v1", "RuntimeClass", { name: "kata" }, { handler: "kata" });
    const priority = ["PriorityClass", { name: "important" }, { value: 1 }];
    await cluster.create("scheduling.k8s.io/v1", ...priority);
  });

  for (const name of readdirSync(join(chart, "ci"))) {
    test(`admits and installs ${name}, and its pod`, async () => {
      // That kind is the Prometheus operator's.
      const values = {
        ...yaml.load(readFileSync(join(chart, "ci", name), "utf8")),
        podMonitor: { enabled: false },
      };
      const [namespace, objects] = [await cluster.namespace("privileged"), render(values)];
      const assertAdmitted = async (object) => {
        const { status, warning, body } = await cluster.submit(object, namespace);
        assert.deepEqual([status, warning], [201, undefined], `${object.kind}: ${body.message}`);
      };
      for (const object of objects) await assertAdmitted(object);

      cluster.helm(namespace, "install", "glovebox", chart, ...valuesFlags(values));
      await assertAdmitted(podOf(objects));
      const changes = ["--set", "image.tag=next,settings.sessions.max=8"];
      cluster.helm(namespace, "upgrade", "glovebox", chart, ...valuesFlags(values), ...changes);
      const path = `/apis/apps/v1/namespaces/${namespace}/statefulsets/glovebox`;
      assert.equal((await cluster.call("GET", path)).body.metadata.generation, 2);
    });
  }

  test("takes the manual's commands, whose image and Secret are the pod's", async () => {
    const manual = new Manual();
    cluster.sh(manual.example("deployment", "helm install"), { DATABASE_URL: "postgres://db/a" });
    const get = (what) =>
      JSON.parse(cluster.sh(`kubectl --namespace glovebox get ${what} -o json`));
    const pod = podOf([get("statefulset glovebox")]);
    const { status, warning, body } = await cluster.submit(pod, "glovebox");
    assert.deepEqual([status, warning], [201, undefined], body.message);

    const [{ image, env }] = pod.spec.containers;
    assert.equal(image, manual.example("deployment", "docker push").match(/push (.*)/)[1]);
    const mounted = pod.spec.volumes.flatMap(({ secret }) => secret?.items ?? []);
    const variables = env.flatMap(({ valueFrom }) => valueFrom?.secretKeyRef ?? []);
    const needed = [...mounted, ...variables].filter(({ optional }) => !optional);
    assert.deepEqual(needed.map(({ key }) => key).sort(), Object.keys(get("secret glovebox").data));
  });

  test("refuses a misspelt field, so the checks above can fail", async () => {
    const set = render().find(({ kind }) => kind === "StatefulSet");
    set.spec.template.spec.runtimeClass = "kata";
    assert.match((await cluster.submit(set, "default")).body.message, /unknown field/);
  });

  test("keeps a pod from the baseline level for the documented reasons alone", async () => {
    const namespace = await cluster.namespace("baseline");
    await cluster.create("v1", "ServiceAccount", { name: "glovebox", namespace });
    const refusal = async (values) => {
      const { message } = (await cluster.submit(podOf(render(values)), namespace)).body;
      return message.split('"baseline:latest": ')[1];
    };
    const reasons = (await refusal()).replaceAll(/ \(.*?\)/g, "").split(", ");
    assert.deepEqual(reasons, [
      "forbidden AppArmor profile",
      "non-default capabilities",
      "hostPort",
      "seccompProfile",
    ]);
    const own = { type: "Localhost", localhostProfile: "glovebox" };
    assert.match(
      await refusal({ seccompProfile: own, appArmorProfile: own, webrtc: { expose: "podIP" } }),
      /^non-default capabilities \(container "glovebox" must not include "SYS_ADMIN" in \S+\)$/,
    );
  });
});
