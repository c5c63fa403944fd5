// These tests are skiff's own: the package of @kubernetes/client-node holds none.

import assert from 'node:assert/strict';
import { EventEmitter, on } from 'node:events';
import { PassThrough } from 'node:stream';
import { beforeEach, describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import * as k8s from '@kubernetes/client-node';

const config = new k8s.KubeConfig();
config.loadFromDefault();
const core = config.makeApiClient(k8s.CoreV1Api);
const apps = config.makeApiClient(k8s.AppsV1Api);
const custom = config.makeApiClient(k8s.CustomObjectsApi);
const objects = k8s.KubernetesObjectApi.makeApiClient(config);

const as = (strategy) => k8s.setHeaderOptions('Content-Type', strategy);
const configMap = (name, labels) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace, labels } });
const podSpec = { containers: [{ name: 'web', image: 'web' }] };
let namespace;

async function until(condition) {
  const deadline = Date.now() + 30_000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, 'it did not happen in time');
    await sleep(10);
  }
}

/** Starts an informer for the length of a test. `next` gives its next event, as "verb name". */
async function inform(test, path, list, selector) {
  const informer = k8s.makeInformer(config, path, list, selector);
  const emitter = new EventEmitter();
  const events = on(emitter, 'event', { signal: AbortSignal.timeout(30_000) });
  for (const verb of ['add', 'update', 'delete']) {
    informer.on(verb, (object) => emitter.emit('event', `${verb} ${object.metadata.name}`));
  }

  test.after(() => Promise.all([informer.stop(), events.return()]));
  await informer.start();
  return { informer, next: async () => (await events.next()).value[0] };
}

describe('client-node', () => {
  beforeEach(async () => {
    namespace = (await core.createNamespace({ body: { metadata: { generateName: 'node-' } } })).metadata.name;
  });

  it('reads the version and the health', async () => {
    assert.equal((await config.makeApiClient(k8s.VersionApi).getCode()).major, '1');
    assert.equal(await new k8s.Health(config).livez({}), true);
  });

  it('writes back what it has read, with dates as JavaScript spells them', async () => {
    const created = await core.createNamespacedConfigMap({ namespace, body: configMap('a') });
    assert.ok(created.metadata.creationTimestamp instanceof Date);

    const same = await core.replaceNamespacedConfigMap({ namespace, name: 'a', body: created });
    assert.equal(same.metadata.resourceVersion, created.metadata.resourceVersion);
  });

  it('needs six digits in the time of a lease', async () => {
    const leases = config.makeApiClient(k8s.CoordinationV1Api);
    const lease = (renewTime) => ({ namespace, body: { metadata: { name: 'leader' }, spec: { renewTime } } });
    const time = '2030-01-02T03:04:05.678Z';

    await assert.rejects(leases.createNamespacedLease(lease(new Date(time))), { code: 400 });
    const created = await leases.createNamespacedLease(lease(new k8s.V1MicroTime(time)));
    assert.equal(new Date(created.spec.renewTime).toISOString(), time);
  });

  it('patches in each way, and takes a JSON patch unless told otherwise', async () => {
    await objects.create(configMap('a'));
    const patch = async (body, options) =>
      (await core.patchNamespacedConfigMap({ namespace, name: 'a', body }, options)).data;

    assert.deepEqual(await patch([{ op: 'add', path: '/data', value: { a: 'é' } }]), { a: 'é' });
    assert.deepEqual(await patch({ data: { b: '1' } }, as(k8s.PatchStrategy.MergePatch)), { a: 'é', b: '1' });
    assert.deepEqual(await patch({ data: { a: null } }, as(k8s.PatchStrategy.StrategicMergePatch)), { b: '1' });
    await assert.rejects(patch({ data: {} }), { code: 400, body: /cannot unmarshal object into Go value of type/ });
  });

  it('applies any object, by way of discovery', async () => {
    const apply = (value, manager, force) => {
      const object = { ...configMap('a'), data: { value } };
      return objects.patch(object, undefined, undefined, manager, force, k8s.PatchStrategy.ServerSideApply);
    };

    await apply('1', 'first');
    await assert.rejects(apply('2', 'second'), { code: 409 });
    assert.deepEqual((await apply('2', 'second', true)).data, { value: '2' });
    assert.equal((await objects.delete(configMap('a'))).status, 'Success');
    await assert.rejects(objects.read(configMap('a')), { code: 404 });
  });

  it('lists in pages and deletes a collection', async () => {
    await Promise.all(['a', 'b', 'c'].map((name) => objects.create(configMap(name, { tier: 'web' }))));
    const query = { namespace, labelSelector: 'tier in (web, db)' };

    const first = await core.listNamespacedConfigMap({ ...query, limit: 2 });
    const rest = await core.listNamespacedConfigMap({ ...query, _continue: first.metadata._continue });
    assert.deepEqual([...first.items, ...rest.items].map((item) => item.metadata.name), ['a', 'b', 'c']);

    await core.deleteCollectionNamespacedConfigMap(query);
    assert.deepEqual((await core.listNamespacedConfigMap(query)).items, []);
  });

  it('informs of what enters and leaves a selector, also across a pause', async (test) => {
    const labelSelector = 'tier=web';
    const list = () => core.listNamespacedConfigMap({ namespace, labelSelector });
    await objects.create(configMap('a', { tier: 'web' }));

    const { informer, next } = await inform(test, `/api/v1/namespaces/${namespace}/configmaps`, list, labelSelector);
    assert.equal(await next(), 'add a');
    await objects.patch({ ...configMap('a'), data: { text: 'é\n'.repeat(200_000) } });
    assert.equal(await next(), 'update a');
    assert.equal(informer.get('a', namespace).data.text, 'é\n'.repeat(200_000));

    await informer.stop();
    await objects.patch(configMap('a', { tier: 'db' }));
    await informer.start();
    assert.equal(await next(), 'delete a');
  });

  it('informs of a custom resource and its status', async (test) => {
    const schema = { openAPIV3Schema: { type: 'object', x_kubernetes_preserve_unknown_fields: true } };
    const versions = [{ name: 'v1', served: true, storage: true, schema, subresources: { status: {} } }];
    const spec = { group: 'example.com', scope: 'Namespaced', names: { kind: 'Gadget', plural: 'gadgets' }, versions };
    const definitions = config.makeApiClient(k8s.ApiextensionsV1Api);
    await definitions.createCustomResourceDefinition({ body: { metadata: { name: 'gadgets.example.com' }, spec } });

    const gadgets = { group: 'example.com', version: 'v1', plural: 'gadgets', namespace };
    const list = () => custom.listNamespacedCustomObject(gadgets);
    await until(() => list().catch(() => false));
    const { informer, next } = await inform(test, `/apis/example.com/v1/namespaces/${namespace}/gadgets`, list);

    await objects.create({ apiVersion: 'example.com/v1', kind: 'Gadget', metadata: { name: 'g', namespace } });
    assert.equal(await next(), 'add g');
    const body = [{ op: 'add', path: '/status', value: { ready: true } }];
    await custom.patchNamespacedCustomObjectStatus({ ...gadgets, name: 'g', body });
    assert.equal(await next(), 'update g');
    assert.deepEqual(informer.get('g', namespace).status, { ready: true });
  });

  it('scales a deployment and deletes it in the foreground', async () => {
    const labels = { app: 'web' };
    const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: podSpec } };
    const web = { namespace, name: 'web' };
    const pods = async () => (await core.listNamespacedPod({ namespace })).items.length;
    await apps.createNamespacedDeployment({ namespace, body: { metadata: web, spec } });

    await apps.patchNamespacedDeploymentScale({ ...web, body: [{ op: 'replace', path: '/spec/replicas', value: 3 }] });
    await until(async () => (await pods()) === 3);

    await apps.deleteNamespacedDeployment({ ...web, propagationPolicy: 'Foreground' });
    await until(async () => (await apps.listNamespacedDeployment({ namespace })).items.length === 0);
    assert.equal(await pods(), 0);
  });

  it('is refused a WebSocket to a pod that has no node, and evicts the pod', async () => {
    const metadata = { name: 'web', namespace };
    await until(async () => (await core.listNamespacedServiceAccount({ namespace })).items.length > 0);
    await core.createNamespacedPod({ namespace, body: { metadata, spec: podSpec } });

    const exec = new k8s.Exec(config).exec(namespace, 'web', 'web', ['true'], new PassThrough(), null, null, false);
    await assert.rejects(exec, (event) => event.message === 'Unexpected server response: 400');

    await core.createNamespacedPodEviction({ ...metadata, body: { apiVersion: 'policy/v1', kind: 'Eviction', metadata } });
    await assert.rejects(core.readNamespacedPod(metadata), { code: 404 });
  });
});
