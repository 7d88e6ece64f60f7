import { context, ROOT_CONTEXT, SpanStatusCode, trace } from '@opentelemetry/api';
import { expect, test } from 'vitest';
import { captureTrace, continueTrace } from '../../src/telemetry/trace-context.js';
import { Cart, eventually, Relay, start } from './fixtures.js';
import { useSdk } from './sdk.js';

const { spans, paths, inSpan, collect } = useSdk();
const plain = { hops: 0, fails: 0 };
const joining = { openTelemetry: { traceRatio: 0 } };

test('the SDK collects each silo apart, and a stopped one once more', async () => {
  const [first, second] = [await start(joining), await start(joining)];
  await first.get(Relay, 1).pass(plain);
  await second.many(Relay, Uint32Array.of(1, 2, 3)).pass(plain);
  const valuesOf = (points, type) =>
    points
      .filter((p) => p.attributes.type === type)
      .map(({ value }) => value)
      .sort();
  const running = await collect();
  expect(valuesOf(running.calls, 'Relay')).toEqual([1, 3]);
  await eventually(async () => expect(valuesOf((await collect()).live, 'Relay')).toEqual([1, 3]));
  expect(running['batch.size']).toMatchObject([
    { attributes: { kind: 'single' }, value: { count: 1, sum: 1 } },
    { attributes: { kind: 'bulk' }, value: { count: 1, sum: 3 } },
  ]);
  expect(running['call.duration'][0].value.buckets.boundaries[0]).toBe(1e-6);

  await first.get(Relay, 1).pass(plain);
  await first.stop();
  expect(valuesOf((await collect()).calls, 'Relay')).toEqual([2, 3]);
});

test('a trace goes through grains to actors, and calls that overlap keep to their own', async () => {
  const silo = await start(joining);
  await Promise.all([
    inSpan('one', () => silo.get(Cart, 'a').forward('b')),
    silo.get(Cart, 'a').forward('b'),
    inSpan('two', () => silo.get(Cart, 'b').forward()),
    inSpan('three', () => silo.many(Relay, Uint32Array.of(1)).pass(plain)),
  ]);
  expect(paths()).toEqual([
    'one',
    'one > Cart.forward',
    'one > Cart.forward > Cart.forward',
    'one > Cart.forward > Cart.forward > Relay.pass',
    'three',
    'three > Relay.pass',
    'two',
    'two > Cart.forward',
    'two > Cart.forward > Relay.pass',
  ]);
});

test('a failed call marks its span with a code, and with no key or message', async () => {
  const silo = await start({ openTelemetry: { traceRatio: 1 } });
  await expect(silo.get(Relay, 1).pass({ hops: 0, fails: 1 })).rejects.toMatchObject({ reason: 'dropped' });
  await expect(silo.get(Cart, 'a').fail()).rejects.toThrow('no');
  expect(spans().map(({ status, attributes }) => [status, attributes])).toEqual([
    [{ code: SpanStatusCode.ERROR }, { type: 'Relay', method: 'pass', kind: 'single', 'error.type': 'HANDLER_THREW' }],
    [{ code: SpanStatusCode.ERROR }, { type: 'Cart', method: 'fail', kind: 'grain', 'error.type': 'RangeError' }],
  ]);
});

test("a timer's tick is not in the trace that set it", async () => {
  const silo = await start({ openTelemetry: { traceRatio: 1 }, grains: { onError() {} } });
  await silo.get(Cart, 'a').later();
  await eventually(() => expect(paths()).toEqual(['Cart.later', 'Cart.timer']));
});

test('there are no spans in a trace that is not sampled, or with the switch off', async () => {
  const [on, off] = [await start({ openTelemetry: { traceRatio: 1 } }), await start({ metrics: { port: 0 } })];
  const unsampled = { traceId: 'a'.repeat(32), spanId: 'b'.repeat(16), traceFlags: 0 };
  await context.with(trace.setSpanContext(ROOT_CONTEXT, unsampled), () => on.get(Cart, 'a').forward('b'));
  await inSpan('own', () => off.get(Cart, 'a').forward('b'));
  expect(paths()).toEqual(['own']);
});

test('a trace goes on from plain data, and from none goes nowhere', async () => {
  const silo = await start(joining);
  const sent = await inSpan('here', async () => JSON.stringify(captureTrace()));
  await continueTrace(JSON.parse(sent), () => silo.get(Cart, 'a').add(1));
  await inSpan('other', () => continueTrace(undefined, () => silo.get(Cart, 'a').add(1)));
  expect(captureTrace()).toBeUndefined();
  expect(paths()).toEqual(['here', 'here > Cart.add', 'other']);
});
