// Calls that a CPU silo runs at once, outside its queue, must give what they would have in their turn.
import { expect, onTestFinished, test } from 'vitest';
import { actor, f64, GpuActorsError, u32 } from 'gpu-actors';
import { QUEUE_LIMITS } from '../../src/actors/limits.js';
import { endpointOf } from '../../src/actors/call-records.js';
import { SendQueue } from '../../src/actors/sends.js';
import { systemClock } from '../../src/base/clock.js';
import { analysePlan } from '../../src/engine/analysis.js';
import { outlinePlan } from '../../src/engine/plan.js';
import { behaviourOf } from '../../src/schema/actor.js';
import { drain, start } from '../support/silo.js';
import { upTo } from './fixtures.js';

const Cell = actor('Cell', {
  key: u32,
  state: { digest: u32, atMs: f64 },
  messages: {
    mix: { args: { x: u32 }, returns: u32 },
    stamp: { returns: f64 },
    stampByHelper: {},
    stampLater: { args: { x: u32 } },
    tell: { args: { x: u32 } },
    pass: { args: { x: u32 } },
  },
  events: { told: { x: u32 } },
});
const mixed = (digest, x) => (Math.imul(digest, 31) + x) >>> 0;
const fails = (x) => x % 97 === 96;
const timeOf = (turn) => turn.now;
const cells = Cell.implement({
  mix({ state, now: _unused }, { x }) {
    if (fails(x)) throw new Error('refused');
    return (state.digest = mixed(state.digest, x));
  },
  stamp: ({ state, now }) => (state.atMs = now),
  stampByHelper: (turn) => void (turn.state.atMs = timeOf(turn)),
  stampLater({ state, now }, { x }) {
    let atMs = 0;
    for (let i = 0; i < x; i++) [state.atMs, atMs] = [atMs, now];
  },
  tell: ({ emit }, { x }) => emit.told({ x }),
  pass: ({ key, send }, { x }) => send(Cell, key).mix({ x }),
});

/** A silo whose wall clock moves on at every reading, or else stands still so that no call waits for the event loop. */
function open(ticks = false) {
  let nowMs = 1000;
  return start({ actors: [cells], device: 'cpu' }, { clock: { ...systemClock, now: () => (nowMs += Number(ticks)) } });
}

test('only a handler that neither sends, emits nor reads the time can run outside a batch', () => {
  const { isSelfContained } = analysePlan(outlinePlan([behaviourOf(cells)]));
  expect(isSelfContained.slice(1)).toEqual([true, false, false, false, false, false]);
});

test('a call to an idle silo has its reply before any batch could have run', async () => {
  const [silo, order] = [await open(), []];
  const queued = silo.get(Cell, 1, { timeoutMs: 1000 }).mix({ x: 1 });
  expect(await Promise.race([queued, 'waiting'])).toBe('waiting');
  await queued;
  expect(await Promise.race([silo.get(Cell, 1).mix({ x: 2 }), 'waiting'])).toBe(33);
  const { values } = await Promise.race([silo.many(Cell, Uint32Array.of(1)).mix({ x: Uint32Array.of(0) }), {}]);
  expect([...values]).toEqual([33 * 31]);
  const calls = [undefined, { timeoutMs: 1000 }, undefined].map((options) => silo.get(Cell, 2, options).mix({ x: 1 }));
  await Promise.all(calls.map((call) => call.then((reply) => order.push(reply))));
  expect(order).toEqual([1, 32, 993]);
});

test.each([1, 50, 3000])('calls of %i rows go on in the queue from where the table had to grow', async (rows) => {
  const [silo, digests, replies, expected] = [await open(), new Map(), [], []];
  for (let first = 0; first < 6000; first += rows) {
    const x = Uint32Array.from({ length: rows }, (_, i) => first + i);
    const keys = x.map((n) => (n % 3 ? n : n >>> 4));
    keys.forEach((key, i) =>
      expected.push(fails(x[i]) ? 'refused' : digests.set(key, mixed(digests.get(key) ?? 0, x[i])).get(key)),
    );
    if (rows === 1) {
      replies.push(
        await silo
          .get(Cell, keys[0])
          .mix({ x: x[0] })
          .catch(({ reason }) => reason),
      );
      continue;
    }
    const { values, errors } = await silo.many(Cell, keys).mix({ x });
    replies.push(...values);
    for (const { index, error } of errors) replies[first + index] = error.reason;
  }
  expect(replies).toEqual(expected);
});

test('a long run of sends is one batch, with one time, though parts of it run early', async () => {
  const [silo, digests] = [await open(true), Array(20).fill(0)];
  const [letters, events] = [drain(silo.deadLetters()), drain(silo.events(Cell, 'told'))];
  await silo.flush().then(() => silo.count(Cell));
  const mix = (key, x) => fails(x) || (digests[key] = mixed(digests[key], x));
  const xs = upTo(9000);
  for (const x of xs) {
    silo.send(Cell, x % 20).mix({ x });
    silo.send(Cell, x % 20).tell({ x });
    if (x % 450 === 0) silo.send(Cell, x / 450).stamp();
    // What this sends runs only after all the others.
    if (x === 7000) silo.send(Cell, 3).pass({ x });
    mix(x % 20, x);
  }
  mix(3, 7000);
  expect(await silo.flush()).toEqual({ failed: xs.filter(fails).length });
  const { state } = await silo.scan(Cell);
  expect([[...state.digest], new Set(state.atMs).size]).toEqual([digests, 1]);
  await silo.stop();
  expect((await letters).map(({ key }) => key)).toEqual(xs.filter(fails).map((x) => x % 20));
  expect((await events).flatMap(({ values }) => [...values.x])).toEqual(xs);
});

test('an argument whose getter makes a call spoils neither', async () => {
  const silo = await open();
  let inner;
  const args = {
    get x() {
      inner ??= silo.get(Cell, 2).mix({ x: 20 });
      return 10;
    },
  };
  expect([await silo.get(Cell, 1).mix(args), await inner]).toEqual([10, 20]);
  expect([...(await silo.scan(Cell)).state.digest]).toEqual([10, 20]);
});

test.each(['get', 'many'])('a loop of awaited calls by %s lets timers run', async (method) => {
  const silo = await start({ actors: [cells], device: 'cpu' });
  let hasFired = false;
  setTimeout(() => (hasFired = true));
  let calls = 0;
  for (; !hasFired && calls < 1e7; calls++)
    await silo[method](Cell, method === 'get' ? 1 : Uint32Array.of(1)).mix({ x: 0 });
  expect(hasFired).toBe(true);
});

test('a loop of sends and awaited flushes lets timers run', async () => {
  const silo = await start({ actors: [cells], device: 'cpu' });
  let hasFired = false;
  setTimeout(() => (hasFired = true));
  for (let sends = 0; !hasFired && sends < 1e6; sends++) {
    silo.send(Cell, 1).mix({ x: 0 });
    await silo.flush();
  }
  expect(hasFired).toBe(true);
});

test('a batch of sends that is given up after a part of it has run does not claim to have changed nothing', async () => {
  const silo = await open();
  silo.send(Cell, 1).mix({ x: 1 });
  silo.send(Cell, 1).pass({ x: 2 });
  const flushed = silo.flush();
  silo.rejectCalls();
  await expect(flushed).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  expect([...(await silo.scan(Cell)).state.digest]).toEqual([1]);
});

test('every send is refused while the queue is full, and none is lost', async () => {
  const { bytes } = QUEUE_LIMITS;
  onTestFinished(() => void (QUEUE_LIMITS.bytes = bytes));
  QUEUE_LIMITS.bytes = 4096;
  const silo = await open();
  const isTaken = () => {
    try {
      return (silo.send(Cell, 1).pass({ x: 1 }), true);
    } catch (error) {
      return (expect(error.code).toBe('OVERLOADED'), false);
    }
  };
  const taken = upTo(1000).filter(isTaken);
  const flushed = silo.flush();
  expect(upTo(1000).filter(isTaken)).toEqual([]);
  await flushed;
  expect([...(await silo.scan(Cell)).state.digest]).toEqual([taken.reduce((digest) => mixed(digest, 1), 0)]);
});

test('a flush does not say that nothing ran, if only its last batch was lost', async () => {
  const [losing, submitted] = [new GpuActorsError('TIMEOUT', 'It changed nothing.'), []];
  const submit = async () => (submitted.push(1) % 3 === 1 ? 0 : Promise.reject(losing));
  const telemetry = { logger: { error() {} } };
  const queue = new SendQueue(submit, undefined, { clock: systemClock, telemetry });
  const send = queue.senderFor(endpointOf(outlinePlan([behaviourOf(cells)]).methods[1]), () => {});
  send(1, undefined, { x: 1 });
  queue.endBatch();
  send(1, undefined, { x: 2 });
  await expect(queue.flush()).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN', cause: losing });
  send(1, undefined, { x: 3 });
  await expect(queue.flush()).rejects.toBe(losing);
});
