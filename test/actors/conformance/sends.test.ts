import { readFileSync } from 'node:fs';
import { actor, array, bool, dense, f64, i32, startSilo, text, u32, u8 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { hastenAbandonmentChecks } from '../../engine/grace.js';
import { DEVICES, oneShardTest, unclusteredTest, nonServiceTest } from '../../support/devices.js';
import { drain, start, TINY } from '../../support/silo.js';
import { expectRejection, upTo } from '../fixtures.js';

const [LIST, REFUSED] = [400, 666];

/** Keeps a list of the numbers that it is sent. */
const Diary = actor('Diary', {
  key: text(4),
  state: { length: u32, entries: array(u32, LIST) },
  messages: { note: { args: { n: u32 } }, read: { readonly: true, returns: array(u32, LIST) } },
});
const diaries = Diary.implement({
  note({ state }, { n }) {
    if (n === REFUSED) throw new Error('not that one');
    state.entries[state.length++] = n;
  },
  read: ({ state }) => state.entries,
});
const Bin = actor('Bin', { key: text(4), state: { total: f64 }, messages: { note: { args: { n: u32 } } } });
const bins = Bin.implement({ note: ({ state }, { n }) => void (state.total += n) });

const Node = actor('Node', {
  key: dense(100),
  state: { turns: u32 },
  messages: {
    branch: { args: { n: u32, below: u32 } },
    list: { args: { first: i32, count: u32, fail: bool } },
    misaddress: { args: { key: i32, name: text(8) } },
    sort: { args: { n: u32 } },
    circle: {},
    double: {},
  },
  events: { listed: { first: i32 } },
});
const nodes = Node.implement({
  /** Walks the binary tree in which n has the children 2n and 2n + 1. */
  branch({ send }, { n, below }) {
    for (let child = 2 * n; child < Math.min(below, 2 * n + 2); child++) {
      send(Node, (child * 37) % 100).branch({ n: child, below });
    }
    send(Diary, 'a').note({ n });
  },
  list({ send, emit }, { first, count, fail }) {
    emit.listed({ first });
    for (let i = 0; i < count; i++) send(Diary, 'a').note({ n: first + i });
    if (fail) throw new Error('second thoughts');
  },
  misaddress({ send }, { key, name }) {
    send(Diary, name).note({ n: 1 });
    send(Node, key).sort({ n: 2 });
  },
  sort: ({ send }, { n }) => send(n % 2 === 0 ? Diary : Bin, 'a').note({ n }),
  circle({ state, send, key }) {
    state.turns++;
    send(Node, key).circle();
  },
  double({ state, send, key }) {
    state.turns++;
    send(Node, (2 * key) % 100).double();
    send(Node, (2 * key + 1) % 100).double();
  },
});

const noted = async (silo) => [...(await silo.get(Diary, 'a').read())].filter(Boolean);
const turns = (silo) => silo.sum(Node, ({ state }) => state.turns);
const list = (first, count, fail = false) => ({ first, count, fail });

describe.each(DEVICES)('on %s', (device) => {
  const open = (limits = {}) => start({ actors: [diaries, bins, nodes], device, limits }, TINY);

  oneShardTest('messages run round by round, in the order of those that sent them', async () => {
    const silo = await open();
    await silo.get(Node, 0).branch({ n: 1, below: 300 });
    expect(await noted(silo)).toEqual(upTo(299, (i) => i + 1));
  });

  test('a batch’s sends run after all its calls, and before the next batch', async () => {
    const silo = await open();
    const diary = silo.get(Diary, 'a');
    const batch = [silo.get(Node, 9).list(list(2, 2)), diary.note({ n: 1 }), silo.get(Node, 0).list(list(4, 1))];
    const bulk = silo.many(Node, Uint32Array.of(7, 3, 7)).list(list(Int32Array.of(5, 7, 9), 2));
    await Promise.all([...batch, bulk, diary.note({ n: 11 })]);
    expect(await noted(silo)).toEqual(upTo(11, (i) => i + 1));
  });

  test('a call settles only once all that it caused has run', async () => {
    const silo = await open();
    // The one message that fails is in the last round.
    const replies = await silo.many(Node, Uint32Array.of(0)).branch({ n: 83, below: 700 });
    expect(replies).toMatchObject({ errors: [], failedSends: 1 });
  });

  nonServiceTest('the last round’s dead letter comes before a single call settles', async () => {
    const silo = await open();
    const deadLetter = silo.deadLetters().next();
    const first = await Promise.race([
      silo.get(Node, 0).branch({ n: 83, below: 700 }),
      deadLetter.then(() => 'the last round'),
    ]);
    expect(first).toBe('the last round');
  });

  test('a turn that fails, or whose key or argument does not fit, sends and emits nothing', async () => {
    const silo = await open();
    const events = drain(silo.events(Node, 'listed'));
    const node = silo.get(Node, 0);
    await expectRejection(node.list(list(1, 3, true)), 'HANDLER_THREW');
    await expectRejection(node.list(list(-1, 3)), 'VALUE_OUT_OF_RANGE');
    for (const key of [-1, 100]) await expectRejection(node.misaddress({ key, name: 'a' }), 'VALUE_OUT_OF_RANGE');
    await expectRejection(node.misaddress({ key: 0, name: 'too long' }), 'VALUE_OUT_OF_RANGE');
    const { errors, failedSends } = await silo
      .many(Node, new Uint32Array(4))
      .list(list(Int32Array.of(1, 50, -1, 3), 2, Uint8Array.of(0, 1, 0, 0)));
    expect([errors.map(({ index }) => index), failedSends]).toEqual([[1, 2], 0]);
    expect(await noted(silo)).toEqual([1, 2, 3, 4]);
    await silo.stop();
    expect((await events).flatMap(({ values }) => [...values.first])).toEqual([1, 3]);
  });

  test('a handler may choose the type that it sends to', async () => {
    const silo = await open();
    await silo.many(Node, new Uint32Array(5)).sort({ n: Uint32Array.of(1, 2, 3, 4, 5) });
    expect([await noted(silo), await silo.sum(Bin, ({ state }) => state.total)]).toEqual([[2, 4], 9]);
  });

  test('a sent message that fails is a dead letter, which waits for a reader', async () => {
    const silo = await open();
    const replies = await silo.many(Node, Uint32Array.of(1, 2)).list(list(REFUSED - 1, 3));
    expect(replies).toMatchObject({ errors: [], failedSends: 2 });
    expect(await noted(silo)).toEqual([665, 667, 665, 667]);
    const [early, late] = [drain(silo.deadLetters()), drain(silo.deadLetters())];
    await silo.get(Node, 1).list(list(REFUSED, 1));
    await silo.stop();
    const dead = {
      actor: 'Diary',
      key: 'a',
      message: 'note',
      error: { code: 'HANDLER_THREW', reason: 'not that one' },
    };
    expect(await early).toMatchObject([dead, dead, dead]);
    expect(await late).toMatchObject([dead]);
  });

  oneShardTest('the limit on sends cuts in message order, for single and bulk calls', async () => {
    const silo = await open({ sends: 25 });
    const deadLetters = drain(silo.deadLetters());
    await silo.get(Node, 0).list(list(1, 25));
    const calls = [silo.get(Node, 9).list(list(26, 20)), silo.get(Node, 1).list(list(46, 7))];
    await Promise.all(calls.map((call) => expectRejection(call, 'PARTLY_APPLIED', /limits\.sends/)));
    const bulk = silo.many(Node, Uint32Array.of(9, 5, 1)).list(list(Int32Array.of(51, 61, 71), 10));
    await expectRejection(bulk, 'PARTLY_APPLIED', /limits\.sends/);
    expect(await noted(silo)).toEqual(upTo(75, (i) => i + 1));
    await silo.stop();
    expect((await deadLetters).map(({ error }) => error.code)).toEqual(Array(2 + 5).fill('LIMIT_EXCEEDED'));
  });

  oneShardTest('messages that never end, or that multiply, are cut off, and the silo goes on', async () => {
    const silo = await open({ rounds: 5000, sends: 6000 });
    await expectRejection(silo.get(Node, 1).circle(), 'PARTLY_APPLIED', /limits\.rounds/);
    expect(await turns(silo)).toBe(1 + 5000);
    await expectRejection(silo.get(Node, 1).double(), 'PARTLY_APPLIED', /limits\.sends/);
    expect(await turns(silo)).toBe(1 + 5000 + 1 + 6000);
    await silo.get(Node, 1).list(list(1, 2));
    expect(await noted(silo)).toEqual([1, 2]);
  });

  unclusteredTest('an abort ends a call during its rounds, which still run to their end', async () => {
    // Nothing tells of a batch while it runs. So it is tried again if the abort came before it began, or after it ended.
    for (let rounds = device === 'cpu' ? 400_000 : 6000; ;) {
      const silo = await open({ rounds });
      const controller = new AbortController();
      const events = silo.events(Node, 'listed');
      const node = silo.get(Node, 1, { signal: controller.signal });
      const calls = [node.list(list(REFUSED, 1)), node.circle()].map((call) => call.catch(({ code }) => code));
      setTimeout(() => controller.abort(), 2);
      const [codes, ran] = [await Promise.all(calls), await turns(silo)];
      if (ran === 0) continue;
      expect((await events.next()).value.values.first).toEqual(Int32Array.of(REFUSED));
      expect(ran).toBe(1 + rounds);
      if (codes[0] !== 'PARTLY_APPLIED') return expect(codes).toEqual(['OUTCOME_UNKNOWN', 'OUTCOME_UNKNOWN']);
      rounds *= 2;
    }
  });
});

test('messages that no one waits for any more become dead letters in the end, and the silo goes on', async () => {
  const Mill = actor('Mill', { key: u32, state: { noise: i32 }, messages: { grind: {} } });
  const mills = Mill.implement({
    grind({ state, send, key }) {
      for (let i = 0; i < 10_000; i++) state.noise = Math.imul(state.noise, 69069) | 1;
      send(Mill, key).grind();
    },
  });
  const silo = await start({ actors: [mills], device: 'cpu', limits: { rounds: 2 ** 31 } });
  hastenAbandonmentChecks();
  await expectRejection(silo.get(Mill, 1, { timeoutMs: 200 }).grind(), 'OUTCOME_UNKNOWN');
  expect(await silo.count(Mill)).toBe(1);
  await silo.stop();
  const dead = { actor: 'Mill', key: 1, message: 'grind', error: { code: 'TIMEOUT' } };
  expect(await drain(silo.deadLetters())).toMatchObject([dead]);
});

test('a silo keeps every dead letter of many large batches until they are read', async () => {
  const Wall = actor('Wall', { key: u32, state: {}, messages: { toss: {}, hit: {} } });
  const walls = Wall.implement({
    toss: ({ send, key }) => send(Wall, key).hit(),
    hit() {
      throw new Error('ouch');
    },
  });
  const silo = await start({ actors: [walls], device: 'cpu' }, TINY);
  for (let batch = 0; batch < 25; batch++) {
    const keys = Uint32Array.from(upTo(1500, (i) => 2000 * batch + i));
    expect((await silo.many(Wall, keys).toss()).failedSends).toBe(1500);
  }
  await silo.stop();
  const keys = (await drain(silo.deadLetters())).map(({ key }) => key);
  expect(keys).toEqual(upTo(25 * 1500, (i) => 2000 * Math.floor(i / 1500) + (i % 1500)));
});

describe('a compile error points to the handler’s line', () => {
  const lines = readFileSync(new URL(import.meta.url), 'utf8').split('\n');
  const Probe = actor('Probe', {
    key: u32,
    state: {},
    tables: { rates: array(f64) },
    messages: { go: { readonly: true }, take: { args: { n: u8 } } },
    events: { went: { n: u8 } },
  });

  test.each([
    ['send(Bin', /does not host/, ({ send }) => send(Bin, 'a').note({ n: 1 })],
    ['send(LIST', /actor/, ({ send }) => send(LIST, 1).take({ n: 1 })],
    ['send(key', /actor/, ({ send, key }) => send(key, 1).take({ n: 1 })],
    ['.tkae(', /tkae/, ({ send }) => send(Probe, 1).tkae({ n: 1 })],
    ['emit.wnet', /wnet/, ({ emit }) => emit.wnet({ n: 1 })],
    ['.take()', /\bn\b/, ({ send }) => send(Probe, 1).take()],
    ['.take({ m', /\b[mn]\b/, ({ send }) => send(Probe, 1).take({ m: 1 })],
    ["Probe, 'one'", /text|string/, ({ send }) => send(Probe, 'one').take({ n: 1 })],
    ['emit.went({})', /\bn\b/, ({ emit }) => emit.went({})],
    ['tables.rates[0] =', /table cannot be changed/, ({ tables }) => void (tables.rates[0] = 1)],
    ['remove()', /readonly message cannot remove/, ({ remove }) => remove()],
  ])('%s', async (code, problem, go) => {
    const started = startSilo({ actors: [Probe.implement({ go, take() {} })], device: 'cpu' });
    const { message } = await expectRejection(started, 'COMPILE_ERROR');
    expect(message.split('\n')[0]).toMatch(problem);
    const [, line] = message.match(/^ {2}in .*sends\.test\.ts:(\d+):\d+\)$/m);
    expect(lines[line - 1]).toContain(code);
  });
});
