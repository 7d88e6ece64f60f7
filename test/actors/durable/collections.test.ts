// What is stored of lists and maps: through crashes, removals and backups, and under a limit on the device's memory.

import { join } from 'node:path';
import { actor, array, dense, list, map, u32, u8 } from 'gpu-actors';
import { expect, test } from 'vitest';
import { seeded } from '../../../scripts/chaos/bank.js';
import { summarise } from '../../../src/cli/stored/summary.js';
import { temporaryFolder } from '../../support/folder.js';
import { start, TINY } from '../../support/silo.js';
import { sized } from '../../support/sizes.js';
import { listed } from '../collection-history.js';
import { upTo } from '../fixtures.js';
import { RESTLESS, TestStore } from './fixtures.js';

const [ADD, DROP, FAIL, LEAVE] = [0, 1, 2, 3];

const handlers = {
  act({ state, remove }, { kind, first, count }) {
    for (let i = first; i < first + count; i++) {
      if (kind === DROP) state.seen.delete(state.log.shift() ?? 0);
      else state.seen.set(i, state.log.push(i));
    }
    if (kind === FAIL) throw new Error('no');
    if (kind === LEAVE) remove();
  },
};
const messages = { act: { args: { kind: u8, first: u32, count: u32 } } };
const COLLECTIONS = { log: list(u32), seen: map(u32, u32) };
const Diary = actor('Diary', { key: u32, state: COLLECTIONS, messages });
const diaries = Diary.implement(handlers);
/** Its keys are slots' positions, and its state is large enough to be stored by the page. */
const Ledger = actor('Ledger', { key: dense(12), state: { filler: array(u32, 767), ...COLLECTIONS }, messages });

async function statesOf(silo, type) {
  const { keys, state } = await silo.scan(type, undefined, { fields: ['log', 'seen'] });
  return new Map(Array.from(keys, (key, row) => [key, listed({ log: state.log[row], seen: state.seen[row] })]));
}

/** Runs a call on Node's own collections. */
function apply(model, key, args) {
  if (args.kind === FAIL) return;
  const { log = [], seen = [] } = model.get(key) ?? {};
  const state = { log: [...log], seen: new Map(seen) };
  handlers.act({ state, remove() {} }, args);
  if (args.kind === LEAVE) model.delete(key);
  else model.set(key, listed(state));
}

test.each([
  ['hashed keys', diaries],
  ['dense keys and a paged state', Ledger.implement(handlers)],
])('with %s, a crash leaves just what was answered, and nothing that was removed', async (_, hosted) => {
  const [draw, model] = [seeded(5), new Map()];
  let store = new TestStore();
  for (let life = 0; life < sized(4, 40); life++) {
    const silo = await start({ actors: [hosted], device: 'cpu' }, { ...TINY, store, durability: RESTLESS });
    expect(await statesOf(silo, hosted.type), `life ${life}`).toEqual(model);
    for (let batches = 5 + draw(30); batches > 0; batches--) {
      const calls = upTo(1 + draw(8), () => {
        const kind = [ADD, ADD, ADD, DROP, DROP, FAIL, LEAVE][draw(7)];
        const [key, args] = [draw(12), { kind, first: draw(500), count: draw(draw(4) ? 6 : 200) }];
        apply(model, key, args);
        return silo.get(hosted.type, key).act(args);
      });
      await Promise.allSettled(calls);
    }
    store = await store.copy();
    await silo.stop();
  }
  const [first] = await store.range(['actors', 'log'], { limit: 1 });
  expect(first.key.at(-1)).toBeGreaterThan(20);
});

test('a backup under load has whole collections, and `inspect` counts them', async () => {
  const [keys, target] = [upTo(8), join(temporaryFolder(), 'new')];
  const open = (storage) => start({ actors: [diaries], device: 'cpu', storage }, { durability: RESTLESS });
  const silo = await open(temporaryFolder());
  let [made, isBusy] = [0, true];
  const add = () => silo.many(Diary, keys).act({ kind: ADD, first: 50 * made++, count: 50 });
  await add();
  await silo.get(Diary, 99).act({ kind: LEAVE, first: 0, count: 9 });
  const load = upTo(3, async () => {
    while (isBusy) await add();
  });
  const least = made;
  await silo.backup(target);
  isBusy = false;
  await Promise.all(load);

  const [{ collections }] = (await summarise(target)).actors;
  const states = await statesOf(await open(target), Diary);
  const { length } = states.get(0).log;
  expect(length).toBeGreaterThanOrEqual(50 * least);
  const state = { log: upTo(length), seen: upTo(length, (i) => [i, i + 1]) };
  expect(states).toEqual(new Map(keys.map((key) => [key, state])));
  expect(collections).toMatchObject(['log', 'seen'].map((name) => ({ name, entries: 8 * length, longest: length })));
});

test('a silo whose collections have pushed its actors to the host opens again under the same limit', async () => {
  const [store, options] = [new TestStore(), { actors: [diaries], device: 'cpu', limits: { deviceBytes: 6 << 20 } }];
  const silo = await start(options, { store });
  for (let i = 0; i < 15; i++) await silo.get(Diary, i).act({ kind: ADD, first: 0, count: 8000 });
  const crowd = Uint32Array.from(upTo(70_000, (i) => 100 + i));
  expect((await silo.many(Diary, crowd).act({ kind: ADD, first: 0, count: 0 })).errors).toEqual([]);

  const again = await start(options, { store: await store.copy() });
  expect(await again.count(Diary)).toBe(70_015);
  expect(await again.sum(Diary, ({ state }) => (state.seen.get(7999) ?? 0) + (state.log.at(-1) ?? 0))).toBe(
    15 * 15_999,
  );
});
