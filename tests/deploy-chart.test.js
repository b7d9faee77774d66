// What the Helm chart renders, and whether a real server agrees with it.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import yaml from "js-yaml";

import { assertAreSettings, chart, needs, render, unitSetting } from "./support/deploy.js";
import { Server, scratch } from "./support/server.js";

const helm = needs("helm");
const example = (name) => yaml.load(readFileSync(join(chart, `ci/${name}-values.yaml`), "utf8"));

function parts(values) {
  const objects = render(values);
  const spec = (kind) => objects.find((object) => object.kind === kind)?.spec;
  const pod = spec("StatefulSet").template.spec;
  const files = objects.find(({ kind }) => kind === "ConfigMap").data;
  return { spec, pod, container: pod.containers[0], files };
}

const variable = ({ env }, name) => env.find((one) => one.name === name);

test("a pod gets KVM from a plugin, and no more privilege than the unit", helm, () => {
  const { pod, container } = parts();
  const { capabilities, privileged, ...rest } = container.securityContext;
  assert.deepEqual(
    capabilities.add.map((name) => `CAP_${name}`).sort(),
    unitSetting("CapabilityBoundingSet").sort(),
  );
  assert.deepEqual(capabilities.drop, ["ALL"]);
  assert.ok(!privileged && rest.readOnlyRootFilesystem && rest.allowPrivilegeEscalation === false);
  assert.equal(pod.automountServiceAccountToken, false);
  assert.doesNotMatch(JSON.stringify(pod), /host(Path|Network|PID|IPC)/);
  assert.deepEqual(container.resources.limits, { "devices.kubevirt.io/kvm": 1 });
});

test("a projected token stays readable once the server has given up root", helm, () => {
  // The kubelet gives a token the mode 0600 as soon as a pod names its user or its fsGroup.
  assert.doesNotMatch(JSON.stringify(parts().pod), /runAsUser|fsGroup/);
});

test("jails in another runtime ask for no device", helm, () => {
  const { pod, container } = parts(example("kata"));
  assert.equal(pod.runtimeClassName, "kata");
  assert.equal(container.resources.limits, undefined);
  assert.ok(!container.securityContext.capabilities.add.includes("MKNOD"));
});

test("viewers are sent to a port that is published and open", helm, () => {
  for (const [expose, field, hostPort] of [
    ["hostPort", "status.hostIP", 9000],
    ["podIP", "status.podIP", undefined],
  ]) {
    const { spec, container } = parts({ webrtc: { expose, port: 9000 } });
    const udp = container.ports.find(({ protocol }) => protocol === "UDP");
    assert.deepEqual([udp.containerPort, udp.hostPort], [9000, hostPort]);
    assert.equal(variable(container, "GLOVEBOX_VIEWER_UDP_LISTEN").value, "0.0.0.0:9000");
    const { fieldRef } = variable(container, "GLOVEBOX_VIEWER_ADVERTISE").valueFrom;
    assert.equal(fieldRef.fieldPath, field);
    const open = spec("NetworkPolicy").ingress.filter(({ from }) => !from);
    assert.deepEqual(open, [{ ports: [{ protocol: "UDP", port: 9000 }] }]);
  }
});

test("with no clients, the network policy admits only the fleet's own link", helm, () => {
  const { spec } = parts({ networkPolicy: { clients: [] }, webrtc: { expose: "none" } });
  const { ingress, podSelector } = spec("NetworkPolicy");
  assert.deepEqual(ingress, [{ from: [{ podSelector }], ports: [{ port: 7879 }] }]);
});

test("the grace period and the autoscaler follow the settings", helm, () => {
  const settings = { sessions: { max: 15, drain_s: 1000 } };
  const { spec, pod, container } = parts({ settings, autoscaling: { enabled: true } });
  const delay = container.lifecycle.preStop.sleep.seconds;
  assert.equal(pod.terminationGracePeriodSeconds, delay + 1000 + 45);
  assert.equal(spec("HorizontalPodAutoscaler").metrics[0].pods.target.averageValue, "10500m");
  assert.equal(spec("StatefulSet").replicas, undefined);
});

test("new settings restart the pods, and a new policy does not", helm, () => {
  const template = (values) => parts(values).spec("StatefulSet").template;
  const before = template();
  assert.deepEqual(template({ policy: "[tenants.new]" }), before);
  assert.notDeepEqual(template({ settings: { sessions: { pool: 3 } } }), before);
});

test("values that cannot work are refused, with the reason", helm, () => {
  for (const [values, reason] of [
    [{ secretName: "" }, /set secretName/],
    [{ image: { repository: "" } }, /set image.repository/],
    [{ fleet: { blobsUrl: "" } }, /set fleet.blobsUrl/],
    [{ fleet: { enabled: false }, autoscaling: { enabled: true } }, /needs fleet.enabled/],
    [{ hostUsers: false }, /needs backend: jail/],
    [{ settings: { tls: { cert: "a.pem" } } }, /plain HTTP/],
    [{ runtimeClass: "kata" }, /runtimeClass/],
  ]) {
    assert.throws(
      () => render(values),
      ({ stderr }) => reason.test(stderr),
    );
  }
});

for (const name of ["single", "everything"]) {
  test(`the server takes the settings and the policy of ${name}-values.yaml`, helm, async () => {
    const [{ container, files }, folder] = [parts(example(name)), scratch()];
    for (const [file, text] of Object.entries(files)) writeFileSync(join(folder, file), text);
    const supplied = { "metadata.name": "glovebox-0", "database-url": "postgres://database/name" };
    const value = ({ value, valueFrom: { fieldRef, secretKeyRef } = {} }) =>
      value?.replace("/etc/glovebox/", `${folder}/`) ??
      supplied[fieldRef?.fieldPath ?? secretKeyRef.key] ??
      "127.0.0.1";
    await assertAreSettings(Object.fromEntries(container.env.map((one) => [one.name, value(one)])));
  });
}

test("a server answers the probes, and has the autoscaler's metric", helm, async (t) => {
  const { spec, container } = parts({ autoscaling: { enabled: true } });
  const server = await Server.during(t, { config: { sessions: { pool: 0 } } });
  for (const probe of ["startupProbe", "livenessProbe", "readinessProbe"]) {
    const { status } = await server.request("GET", container[probe].httpGet.path, { token: null });
    assert.equal(status, 200, probe);
  }
  await server.create();
  const { name } = spec("HorizontalPodAutoscaler").metrics[0].pods.metric;
  assert.match(await server.get("/metrics"), RegExp(`^${name} 1$`, "m"));
});
