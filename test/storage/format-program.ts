// One of everything that can be stored. What is in formats/ was written by `fill` and `fillTimed`, so neither those nor
// these types may change.

import {
  actor,
  array,
  bool,
  dense,
  f32,
  f64,
  Grain,
  i16,
  i64,
  list,
  map,
  oneOf,
  optional,
  set,
  struct,
  text,
  u32,
  u8,
  uuid,
} from 'gpu-actors';

export const Cell = actor('Cell', {
  key: dense(10),
  state: { flag: bool, wide: i64, draw: f64 },
  messages: { set: { args: { wide: i64 }, returns: f64 }, leave: {} },
  events: { changed: { wide: i64 } },
});

export const Sheet = actor('Sheet', {
  key: text(12),
  version: 3,
  state: { title: text(9), points: array(struct({ x: f32, tag: u8 }), 600) },
  tables: { weights: array(f32) },
  messages: { put: { args: { at: u32, title: text(9) } }, weight: { readonly: true, args: { at: u32 }, returns: f32 } },
});

export class Note extends Grain {
  static id = 'Note';
  state = { value: undefined, heard: [] };

  async keep(value) {
    this.state.value = value;
    await this.context.setReminder('yearly', { periodMs: 100 * 365 * 86_400_000 });
    await this.context.subscribe(this.context.silo.stream('news'), 'hear');
    await this.context.save();
  }

  async hear(items) {
    this.state.heard.push(...items);
    await this.context.save();
  }

  async onReminder() {}

  async read() {
    return { ...this.state, reminders: (await this.context.reminders()).map(({ name }) => name) };
  }
}

export const actors = [
  Cell.implement({
    set({ state, emit, random }, { wide }) {
      state.flag = true;
      state.wide = wide;
      emit.changed({ wide });
      return (state.draw = random());
    },
    leave: ({ remove }) => remove(),
  }),
  Sheet.implement({
    put({ state }, { at, title }) {
      state.title = title;
      state.points[at] = { x: at / 2, tag: 7 };
    },
    weight: ({ tables }, { at }) => tables.weights[at],
  }),
  Note,
];

export const VALUE = { at: new Date(5), tags: new Map([['a', 1n]]), bytes: Float32Array.of(1.5) };

export async function fill(silo) {
  silo.events(Cell, 'changed', { consumer: 'late' });
  await silo.stream('news').items({ consumer: 'late' }).return();
  await silo.many(Cell, Uint32Array.of(1, 2, 9)).set({ wide: BigInt64Array.of(-1n, 2n, 2n ** 60n) });
  await silo.get(Cell, 2).leave();
  await silo.get(Cell, 3, { idempotencyKey: 'once' }).set({ wide: 3n });
  await silo.setTables(Sheet, { weights: Float32Array.of(0.5, 0.25) });
  for (const at of [0, 599]) await silo.get(Sheet, 'größe').put({ at, title: 'süß' });
  await silo.get(Note, 'n').keep({ ...VALUE, self: silo.get(Note, 'n') });
  await silo.stream('news').publish('first');
}

// Format 2 adds what follows.

export const Alarm = actor('Alarm', {
  key: text(8),
  state: { rings: u8, rungAtMs: f64 },
  timers: ['ring', 'snooze'],
  ttlMs: 1000,
  messages: { set: { args: { atMs: f64 } }, tell: { args: { to: text(8), atMs: f64 } } },
});

export const Basket = actor('Basket', {
  key: struct({ shop: uuid, till: i16 }),
  state: {
    stage: oneOf('open', 'paid'),
    buyer: uuid,
    tip: optional(f32),
    coupon: optional(u8),
    items: list(struct({ id: u32, size: oneOf('small', 'large') })),
    counts: map(i16, f64),
    tags: set(text(6)),
  },
  messages: { put: { args: { id: u32, tag: text(6) } }, take: {} },
});
export const BASKET_KEY = { shop: '0f8fad5b-d9cb-469f-a165-70867728950e', till: -3 };

export const TIMED = {
  clock: 'manual',
  actors: [
    ...actors,
    Alarm.implement({
      set({ timers }, { atMs }) {
        if (atMs < 0) throw new Error('too early');
        timers.snooze.set(atMs);
      },
      tell: ({ send }, { to, atMs }) => send(Alarm, to).set({ atMs }),
      ring() {},
      snooze: ({ state, now }) => void Object.assign(state, { rings: state.rings + 1, rungAtMs: now }),
    }),
    Basket.implement({
      put({ state, key }, { id, tag }) {
        Object.assign(state, { stage: 'paid', buyer: key.shop, tip: 0.5 });
        state.items.push({ id, size: id % 2 ? 'large' : 'small' });
        state.counts.set(-id, id / 4);
        state.tags.add(tag);
      },
      take: ({ state }) => void state.counts.delete(-state.items.shift().id),
    }),
  ],
};

/**
 * For a silo with the options `TIMED`. One timer has fired and one is pending, and of two dead letters one has been read.
 * The basket's list wraps round its block, and its map has a deleted entry.
 */
export async function fillTimed(silo) {
  await fill(silo);
  const basket = silo.get(Basket, BASKET_KEY);
  for (let id = 1; id <= 14; id++) {
    await basket.put({ id, tag: id % 3 ? 'süß' : '' });
    if (id === 13) await basket.take();
  }
  await silo.many(Alarm, ['fired', 'pending']).set({ atMs: Float64Array.of(30, 700) });
  for (const atMs of [-1, -2]) await silo.get(Alarm, 'teller').tell({ to: 'nobody', atMs });
  await silo.advance(50);
  for await (const { args } of silo.deadLetters({ consumer: 'late' })) if (args.atMs === -2) break;
}
