// A stream of mixed events, for a million actors of two types with random 32-bit keys.
import { actor, f32, f64, startSilo, u32 } from 'gpu-actors';
import { millionsPerSecond, requireReplies } from '../measure.js';
import type { Baseline, Row, Setting } from '../row.js';
import { scramble } from '../workload.js';

const Shopper = actor('Shopper', {
  key: u32,
  state: { views: u32, spent: f64 },
  messages: { view: {}, buy: { args: { price: f32, quantity: u32 } } },
});
const Product = actor('Product', { key: u32, state: { rating: f64 }, messages: { rate: { args: { stars: f32 } } } });

const shoppers = Shopper.implement({
  view: ({ state }) => void state.views++,
  buy: ({ state }, { price, quantity }) => void (state.spent += price * quantity),
});
const products = Product.implement({
  rate: ({ state }, { stars }) => void (state.rating += (stars - state.rating) / 8),
});

const [VIEW, BUY] = [0, 1];

function eventsOf({ sizes: { actors, sends } }: Setting) {
  const kinds = Uint8Array.from({ length: sends }, (_, row) => Math.min(2, scramble(3 * row) % 4));
  const keys = Uint32Array.from(kinds, (_, row) => scramble(scramble(3 * row + 1) % (actors / 2)));
  return { kinds, keys, values: Float32Array.from(kinds, (_, row) => 5 * (scramble(3 * row + 2) / 2 ** 32)) };
}

function inMaps({ kinds, keys, values }: ReturnType<typeof eventsOf>) {
  const [byShopper, byProduct] = [
    new Map<number, { views: number; spent: number }>(),
    new Map<number, { rating: number }>(),
  ];
  function run(): void {
    for (let row = 0; row < keys.length; row++) {
      // As a signed number, a key is one of V8's small integers, which a Map finds soonest.
      const key = keys[row] | 0;
      if (kinds[row] === VIEW || kinds[row] === BUY) {
        let shopper = byShopper.get(key);
        if (!shopper) byShopper.set(key, (shopper = { views: 0, spent: 0 }));
        if (kinds[row] === VIEW) shopper.views++;
        else shopper.spent += values[row] * 2;
      } else {
        let product = byProduct.get(key);
        if (!product) byProduct.set(key, (product = { rating: 0 }));
        product.rating += (values[row] - product.rating) / 8;
      }
    }
  }
  return { run, byShopper, byProduct };
}

const bySends: Row['subject'] = async (setting) => {
  const events = eventsOf(setting);
  const { kinds, keys, values } = events;
  const silo = await startSilo({ actors: [shoppers, products], device: setting.device });
  setting.defer(() => silo.stop());
  function sendAll(): Promise<unknown> {
    for (let row = 0; row < keys.length; row++) {
      if (kinds[row] === VIEW) silo.send(Shopper, keys[row]).view();
      else if (kinds[row] === BUY) silo.send(Shopper, keys[row]).buy({ price: values[row], quantity: 2 });
      else silo.send(Product, keys[row]).rate({ stars: values[row] });
    }
    return silo.flush();
  }
  const expected = inMaps(events);
  const inKeyOrder = <T>(map: Map<number, T>): T[] =>
    Array.from(Uint32Array.from(map.keys()).sort(), (key) => map.get(key | 0)!);
  let sorted: [{ views: number; spent: number }[], { rating: number }[]] | undefined;
  return {
    run: () => millionsPerSecond(keys.length, sendAll),
    async check() {
      expected.run();
      sorted ??= [inKeyOrder(expected.byShopper), inKeyOrder(expected.byProduct)];
      const [ours, theirs] = [(await silo.scan(Shopper)).state, sorted[0]];
      for (const field of ['views', 'spent'] as const)
        requireReplies(
          'The silo',
          ours[field],
          theirs.map((state) => state[field]),
        );
      const ratings = sorted[1].map(({ rating }) => rating);
      requireReplies('The silo', (await silo.scan(Product)).state.rating, ratings);
    },
  };
};

const maps: Baseline = {
  name: 'Map of objects',
  description: 'One loop, with a Map from key to object for each type.',
  async start(setting) {
    const { run } = inMaps(eventsOf(setting));
    return { run: () => millionsPerSecond(setting.sizes.sends, run) };
  },
};

export const SEND_ROWS: Row[] = [
  {
    device: 'cpu',
    measure: 'send in a loop, then flush',
    unit: 'M/s',
    subject: bySends,
    baseline: maps,
    goal: ['at least', 3],
  },
  { device: 'cuda', measure: 'send in a loop, then flush', unit: 'M/s', subject: bySends, baseline: maps },
];
