// The mistakes of someone new to the library. Each error has to name the cause and a remedy.
import { actor, array, f32, f64, Grain, list, map, startSilo, struct, text, u32 } from 'gpu-actors';
import assert from 'node:assert';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';

const FILE = fileURLToPath(import.meta.url);

const CONTRACT = {
  key: u32,
  state: { stock: u32, name: text(8), prices: map(u32, u32), sales: list(u32) },
  timers: ['restock'],
  events: { sold: { count: u32 } },
  messages: { buy: { args: { count: u32, who: text(8) }, returns: u32 }, add: { args: { count: u32 } } },
};
const Shop = actor('Shop', CONTRACT);
const HANDLERS = { buy: () => 0, add() {}, restock() {} };
const shops = Shop.implement(HANDLERS);

class Cart extends Grain {
  static id = 'Cart';
  async add() {}
}

let running, shop;
beforeAll(async () => {
  running = await startSilo({ actors: [shops, Cart], device: 'cpu' });
  shop = running.get(Shop, 1);
});
afterAll(() => running.stop());

/** Each row is what the message has to hold, with … for any text, and then the mistake. */
function refuses(code, make, rows) {
  test.each(rows)('%s', async (expected, mistake) => {
    const error = await (async () => make(mistake))().then(
      () => expect.unreachable('It was accepted.'),
      (thrown) => thrown,
    );
    expect(error).toMatchObject({ name: 'GpuActorsError', code });
    const parts = expected.split('…').map((part) => part.replace(/[^\w\s]/g, '\\$&'));
    expect(error.message).toMatch(new RegExp(parts.join('.*'), 's'));
    if (code === 'COMPILE_ERROR') expect(error.message).toContain(`${FILE}:`);
  });
}
const run = (mistake) => mistake();

describe('a type', () => {
  refuses('INVALID_SCHEMA', (stock) => actor('Shop', { ...CONTRACT, state: { stock } }), [
    ['Shop.state.stock must be a type…is 0. Use f64…the option init', 0],
    ['String]. Use text(32)', String],
    ['Date]. Use f64, for milliseconds', Date],
    ["is 'boolean'. Use bool.", 'boolean'],
    ["Import u32 from 'gpu-actors'", 'u32'],
    ['Call it, as in text(32)', text],
    ['Call it, as in list(u32)', list],
    ['Use struct({', { x: f32 }],
    ['Use list(u32)', [u32]],
    ['Use map(u32, f64)', new Map()],
    ['is undefined. Give one', undefined],
  ]);
  refuses('INVALID_SCHEMA', run, [
    ['is undefined. Write it as in text(32)', () => text()],
    ['elements first, as in array(u32, 8)', () => array(8, u32)],
    ["Write actor('Name', {", () => actor(CONTRACT)],
  ]);
});

describe('a contract', () => {
  refuses('INVALID_SCHEMA', (part) => actor('Shop', { ...CONTRACT, ...part }), [
    ['Shop.state must…is struct({ n: u32 }). Write it as in { count: u32 }', { state: struct({ n: u32 }) }],
    ['buy.args must…is u32. Write it as in { count: u32 }', { messages: { buy: { args: u32 } } }],
    ["'amount'. Arguments go in args", { messages: { buy: { amount: f64 } } }],
    ['buy is a function…give its handler to implement()', { messages: { buy() {} } }],
    ['Shop.messages must…{ add: { args:', { messages: ['buy'] }],
  ]);
});

describe('an implementation', () => {
  refuses('INVALID_SCHEMA', (part) => Shop.implement({ ...HANDLERS, ...part }), [
    ['The message Shop.buy has no handler', { buy: undefined }],
    ["no message or timer 'byu'…one of: buy, add, restock", { byu() {} }],
    ['pass it second, as in implement({…}, { init })', { init() {} }],
    ['cannot be async…in its caller or in a grain', { async buy() {} }],
  ]);
});

describe('a handler', () => {
  let unsetSilo;
  const start = (buy) => startSilo({ actors: [Shop.implement({ ...HANDLERS, buy })], device: 'cpu' });
  refuses('COMPILE_ERROR', start, [
    ["Date.now exists only on the host…the turn's `now`", () => Date.now()],
    ["`new`…the turn's `now`", () => new Date().getTime()],
    ['JSON.stringify exists…Pass the value itself to console.log', ({ state }) => JSON.stringify(state)],
    ['setTimeout exists…timers.name.set(', () => setTimeout(() => {}, 5)],
    ['Promise.resolve exists…cannot wait', () => Promise.resolve(1)],
    ['Object.keys exists…its own size, keys()', ({ state }) => Object.keys(state.prices).length],
    ['In place of assert(test)', ({ state }) => assert(state.stock > 0)],
    ['no field .stok…The fields are: stock, name, prices, sales.', ({ state }) => state.stok + 1],
    ['assigns .stok…The fields are: stock, name', ({ state }) => (state.stok = 1)],
    ['no field .cuont…The fields are: count, who.', ({ state }, { cuont }) => (state.stock = cuont)],
    ['no field .restok…The fields are: restock.', ({ timers }) => timers.restok.set(1)],
    ['no field .slod…The fields are: sold.', ({ emit }) => emit.slod({ count: 1 })],
    ['no field .ad)…The fields are: buy, add.', ({ send }) => send(Shop, 1).ad({ count: 1 })],
    ['Use one of its fields: count, who.', ({ state }, count) => (state.stock -= count)],
    ['A handler has two parameters', ({ state }, _, who) => (state.name = who)],
    ['Write the parameters as in ({ state }, { amount })', (state) => state.stock + 1],
    ['state is not defined…as in ({ state })', () => state.stock],
    ['Use one of its members: sold.', ({ emit }) => emit('sold', { count: 1 })],
    ['leave out the ()', ({ now }) => now()],
    ['Call it, with ()', ({ random }) => random * 2],
    ['an object with no .count…the fields count', ({ emit }) => emit.sold({ cuont: 1 })],
    ['a send returns nothing', ({ send }) => send(Shop, 1).buy({ count: 1, who: '' }) + 1],
    ['Shop.buy returns nothing…returns u32…Add a `return`', ({ state }) => void state.stock++],
    ['this is a string…at its reply', () => 'ok'],
    ['would change nothing in the actor…Object.assign(state', (turn) => (turn.state = { stock: 1 })],
    ["cannot call a silo…the turn's send", () => running.get(Shop, 1).add({ count: 1 })],
    ["or a reference…the turn's send", () => shop.add({ count: 1 })],
    ["unsetSilo had no value…the turn's send", () => unsetSilo.get(Shop, 1).add({ count: 1 })],
    [
      'A handler has no `this`',
      function () {
        return this.state.stock;
      },
    ],
    [
      'cannot join text across the iterations of a loop',
      ({ state }) => {
        let line = '';
        for (const sale of state.sales) line += sale;
        throw new Error(line);
      },
    ],
  ]);
  refuses('COMPILE_ERROR', run, [
    [
      'cannot call a silo',
      async () => {
        const silo = await start(() => silo.get(Shop, 1).add({ count: 1 }));
      },
    ],
  ]);
});

describe('starting a silo', () => {
  refuses('INVALID_ARGUMENT', startSilo, [
    ['the contract Shop, which has no handlers…Shop.implement(', { actors: [Shop] }],
    ['no array named actors', { actors: shops }],
    ['for a grain its class', { actors: [new Cart()] }],
  ]);
  refuses('STORAGE_ERROR', (storage) => startSilo({ actors: [shops], device: 'cpu', storage }), [
    ['is a file…Give the path of a folder', FILE],
    ['or is inside one', `${FILE}/data`],
  ]);
});

describe('a call', () => {
  async function withoutAwait() {
    const silo = startSilo({ actors: [], device: 'cpu' });
    await using _ = await silo;
    silo.get(Shop, 1);
  }
  refuses('INVALID_ARGUMENT', run, [
    ['get() was called on the promise of a silo…await startSilo', withoutAwait],
    ["the implementation of Shop…actor('Shop'", () => running.get(shops, 1)],
    ['To reach a grain, call its methods through get()', () => running.peek(Cart, 'first')],
    ['Shop is a type of actor…no part in a transaction', () => running.transaction(async (tx) => tx.get(Shop, 1))],
    ['Pass { keys, state }', () => running.load(Shop, [{ key: 1, stock: 1 }])],
    ['Options go after it', () => running.scan(Shop, { limit: 1 })],
    ['as in ({ state }) => state.count.', () => running.sum(Shop, 'stock')],
  ]);
});

describe('a query', () => {
  refuses('COMPILE_ERROR', (where) => running.count(Shop, where), [
    ['no field .stock…Write the parameters as in ({ state }).', (state) => state.stock > 0],
    [
      'count(Shop) returns nothing…Add a `return`',
      ({ state }) => {
        state.sales.includes(1);
      },
    ],
  ]);
});

test("Object.assign sets a state's fields, as the error for assigning the whole state says", async () => {
  const buy = ({ state }, { count }) => Object.assign(state, { stock: count }).stock;
  await using silo = await startSilo({ actors: [Shop.implement({ ...HANDLERS, buy })], device: 'cpu' });
  await silo.get(Shop, 1).buy({ count: 3, who: '' });
  expect(await silo.peek(Shop, 1)).toMatchObject({ stock: 3 });
});
