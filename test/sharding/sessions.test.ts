import { expect, test } from 'vitest';
import { unordered } from '../../src/sharding/links/envelope.js';
import { Sessions } from '../../src/sharding/transport/sessions.js';

const [CALLER, SILO] = ['00000000000000aa', '00000000000000bb'];

/** A caller and a silo. The transport reads a message's bytes only as it delivers them, and timers fire when told to. */
function connected(serve) {
  const [subscribers, steps, timers, sizesToCaller] = [new Map(), [], new Set(), []];
  const transport = {
    clock: {
      immediate: (action) => steps.push(action),
      after: (_, action) => (timers.add(action), () => timers.delete(action)),
    },
    maxMessageBytes: 512 << 10,
    subscribe: (topic, onMessage) => subscribers.set(topic, onMessage),
    publish(topic, bytes) {
      if (topic.endsWith(CALLER)) sizesToCaller.push(bytes.length);
      steps.push(() => subscribers.get(topic)(Buffer.from(bytes)));
    },
  };
  const caller = new Sessions(transport, CALLER, serve);
  new Sessions(transport, SILO, serve);
  const replies = [];
  return {
    replies,
    sizesToCaller,
    timers,
    ask: (request) => caller.request(SILO, unordered('shard', CALLER, request), ({ value }) => replies.push(value)),
    async run() {
      do await new Promise(setImmediate);
      while (steps.splice(0).map((step) => step()).length > 0);
    },
  };
}

test('large messages arrive whole in both directions, though their pieces are used again', async () => {
  const { ask, run, replies } = connected(async ({ request }) => ({ value: request.words }));
  const lengths = [1_200_000, 3, 300_000, 8186, 300_001, 40_000];
  const sent = lengths.map((length) => new Uint32Array(length).map((_, i) => Math.imul(i + 1, length)));
  for (const words of sent) ask({ op: 'many', words });
  await run();
  const bytesOf = ({ buffer, byteOffset, byteLength }) => Buffer.from(buffer, byteOffset, byteLength);
  expect(replies.map((words, i) => bytesOf(words).equals(bytesOf(sent[i])))).toEqual(sent.map(() => true));
});

/** Sends requests together, and gives how to answer each. */
async function asked(...ops) {
  const answers = [];
  const pair = connected(() => new Promise((resolve) => answers.push(resolve)));
  for (const op of ops) pair.ask({ op });
  await pair.run();
  return { ...pair, answer: (i) => (answers[i]({ value: i }), pair.run()) };
}

test("the replies to one wave's single calls share a message", async () => {
  const { answer, replies, sizesToCaller, timers } = await asked('calls', 'calls', 'calls', 'query');
  for (const i of [1, 0, 2]) await answer(i);
  expect([replies, sizesToCaller.length, timers.size]).toEqual([[1, 0, 2], 1, 0]);
});

test('a slow shard holds back neither the rest of its wave for long, nor any other reply', async () => {
  const { answer, ask, run, replies, timers } = await asked('calls', 'calls', 'many');
  await answer(2);
  await answer(0);
  expect(replies).toEqual([2]);
  for (const fire of timers) fire();
  ask({ op: 'calls' });
  await run();
  expect(replies).toEqual([2, 0]);
  await answer(3);
  expect(replies).toEqual([2, 0, 3]);
});
