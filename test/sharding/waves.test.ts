import { expect, test } from 'vitest';
import { actor, u32 } from 'gpu-actors';
import { actorShapeOf } from '../../src/schema/actor.js';
import { outlineOf } from '../../src/sharding/actors/contracts.js';
import { Order } from '../../src/sharding/actors/order.js';
import { SingleCaller } from '../../src/sharding/actors/single-calls.js';
import { RequestSender } from '../../src/sharding/links/request-sender.js';
import { NO_TELEMETRY } from '../../src/telemetry/telemetry.js';

const Cell = actor('Cell', { key: u32, state: {}, messages: { poke: {} } });
const [poke] = outlineOf(actorShapeOf(Cell)).endpoints;

/** A caller of three shards, which answer when told to. Its time moves only in `wait`. */
function callerOfThree() {
  const [timers, unanswered] = [new Set(), new Map()];
  let nowMs = 0;
  const clock = {
    now: () => nowMs,
    monotonicMs: () => nowMs,
    immediate: setImmediate,
    after(delayMs, action) {
      const timer = { atMs: nowMs + delayMs, action };
      timers.add(timer);
      return () => timers.delete(timer);
    },
  };
  const sender = new RequestSender({
    member: 'caller',
    lastName: 0,
    clock,
    telemetry: NO_TELEMETRY,
    groupOf: () => ({ name: 'shard', size: 3 }),
    sends: () => false,
    ownerIdOf: () => 'silo',
    watch: () => () => {},
    deliver: ({ shard }, onReply) => unanswered.set(Number(shard.at(-1)), onReply),
  });
  const caller = new SingleCaller(sender, new Order(sender));
  async function wait(ms = 0) {
    nowMs += ms;
    for (const timer of [...timers]) if (timer.atMs <= nowMs && timers.delete(timer)) timer.action();
    for (let turn = 0; turn < 2; turn++) await new Promise(setImmediate);
    return [...unanswered.keys()].sort();
  }
  /** Each step gives the shards that then have a request to answer. */
  return {
    wait,
    callAll() {
      for (let key = 0; key < 30; key++) void caller.call(poke, key, undefined, undefined);
      return wait();
    },
    answer(shard) {
      unanswered.get(shard)({ value: { replies: new Int32Array(0), failures: [] } });
      unanswered.delete(shard);
      return wait();
    },
  };
}

test('a wave waits for the last while its answers keep coming', async () => {
  const { callAll, answer, wait } = callerOfThree();
  expect(await callAll()).toEqual([0, 1, 2]);
  await wait(60);
  await answer(0);
  expect(await callAll()).toEqual([1, 2]);
  await wait(30);
  expect([await answer(1), await wait(30), await answer(2)]).toEqual([[2], [2], [0, 1, 2]]);
});

test('a shard that does not answer holds back one wave briefly, and no later one', async () => {
  const { callAll, answer, wait } = callerOfThree();
  await callAll();
  await answer(0);
  await answer(1);
  expect([await callAll(), await wait(39), await wait(1)]).toEqual([[2], [2], [0, 1, 2]]);
  await answer(0);
  await answer(1);
  expect(await callAll()).toEqual([0, 1, 2]);
});
