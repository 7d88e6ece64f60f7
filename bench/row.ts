/** One line of the table. */
export interface Row {
  readonly device: 'cpu' | 'cuda';
  readonly measure: string;
  readonly unit: string;
  readonly subject: (setting: Setting) => Promise<Required<Trial>>;
  readonly baseline?: Baseline;
  /** A bound on the ratio of the figure to the baseline's, or on the figure itself in a row with no baseline. */
  readonly goal?: Goal;
  /** Its goal bounds the figure itself, and its baseline is only for comparison. */
  readonly absolute?: boolean;
  /** Its figure is a count, which takes no warm-up and no second round. */
  readonly exact?: boolean;
}

export interface Baseline {
  readonly name: string;
  /** What it does, for the notes under the table. */
  readonly description: string;
  readonly start: (setting: Setting) => Promise<Trial>;
}

export interface Trial {
  /** Runs one round and gives its figure. State carries over to the next round. */
  run(): Promise<number>;
  /** Throws unless the last round's replies are those of plain JavaScript, which itself needs no check. */
  check?(): void | Promise<void>;
}

export type Goal = readonly ['at least' | 'at most' | 'under', number];

export interface Setting {
  readonly device: Row['device'];
  readonly sizes: Sizes;
  /** The folder that `bench/programs` is built into. */
  readonly programs: string;
  /** Has `release` run when the row ends, before those deferred earlier. */
  defer(release: () => unknown): void;
}

export const FULL_SIZES = {
  warmUpRounds: 2,
  rounds: 9,
  actors: 2 ** 20,
  bulkRows: { cpu: 2 ** 22, cuda: 2 ** 24 },
  /** In each round of single calls: one at a time, and in waves of 1,024. */
  loneCalls: 20_000,
  waves: 250,
  durableWaves: 50,
  /** In each round: of calls that are awaited one at a time for their rate, of sends, and of small bulk calls' rows. */
  awaitedCalls: 2 ** 19,
  sends: 2 ** 21,
  smallBulkRows: 2 ** 21,
  textRows: 2 ** 21,
  grainWaves: 200,
  /** The rows of each call that fills a silo. */
  fillRows: 1024,
  zipfRows: 2 ** 20,
  liveActors: { dense: 1e9, hashed: 250e6 },
  graph: { cpu: { vertices: 1e6, edges: 6e6 }, cuda: { vertices: 4e6, edges: 64e6 } },
  hops: 200_000,
  /** The actors that each have a set or a map, the entries of one large collection, and the changes that test a heap. */
  collections: { actors: 100_000, entries: 1e6, changes: 1e8 },
  /** Pending timers: the most, and the fewest that they are compared with. How many are due at a step, and the steps in a round. */
  timers: { most: 1e7, fewest: 1e5, due: 1000, steps: 40 },
  /** How long lateness is watched for. */
  watchMs: 2000,
  /** The actors whose queries must not stall the event loop, those with long keys, and those of a small query and its calls. */
  queries: { most: 1e7, longKeyed: 300_000, few: 1000, calls: 20_000 },
  /** On a GPU service: calls one at a time, the words of a transfer, and the lanes of 10 ms or more of work. */
  remote: { calls: 3000, words: 2 ** 25, lanes: 300_000 },
  /** The library's defaults, on three NATS servers. */
  cluster: { servers: 3, mostSilos: 3, shards: 16, leaseMs: 5000 },
  vectorLength: 2 ** 26,
  options: 2 ** 24,
  gpuBodies: 2 ** 18,
  gpuMatrixSide: 4096,
  cpuMatrixSide: 1024,
  cpuBodies: 8192,
  symbols: 10_000,
  orders: { cpu: 2 ** 19, cuda: 2 ** 22 },
  /** For the ready-made parts: values in columns, and rows as objects. */
  partValues: 2 ** 23,
  partRows: 2 ** 20,
  nexmark: { events: 1e7, rounds: 3 },
};
export type Sizes = typeof FULL_SIZES;

export const QUICK_SIZES: Sizes = {
  warmUpRounds: 1,
  rounds: 1,
  actors: 256,
  bulkRows: { cpu: 10_000, cuda: 500 },
  loneCalls: 20,
  waves: 1,
  durableWaves: 1,
  awaitedCalls: 20,
  sends: 300,
  smallBulkRows: 1024,
  textRows: 300,
  grainWaves: 1,
  fillRows: 128,
  zipfRows: 500,
  liveActors: { dense: 1200, hashed: 700 },
  graph: { cpu: { vertices: 1000, edges: 6000 }, cuda: { vertices: 50, edges: 300 } },
  hops: 50,
  collections: { actors: 50, entries: 200, changes: 20_000 },
  timers: { most: 400, fewest: 100, due: 10, steps: 2 },
  watchMs: 20,
  queries: { most: 9000, longKeyed: 300, few: 50, calls: 10 },
  remote: { calls: 5, words: 600, lanes: 50 },
  cluster: { servers: 1, mostSilos: 2, shards: 2, leaseMs: 1000 },
  vectorLength: 600,
  options: 300,
  gpuBodies: 64,
  gpuMatrixSide: 8,
  cpuMatrixSide: 70,
  cpuBodies: 100,
  symbols: 4,
  orders: { cpu: 2000, cuda: 200 },
  partValues: 128,
  partRows: 200,
  nexmark: { events: 500, rounds: 1 },
};

/** Thrown when this machine lacks what a row or its baseline needs. */
export class Unavailable extends Error {}

export const deviceLabel = ({ device }: Pick<Row, 'device'>, standIn?: string): string =>
  device === 'cpu' ? 'CPU' : standIn ? 'Stand-in' : 'GPU';
export const nameOf = (row: Pick<Row, 'device' | 'measure'>): string => `${deviceLabel(row)} ${row.measure}`;
