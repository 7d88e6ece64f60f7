import type { Table } from 'apache-arrow';
import { actor, array, createCatalog, f32, f64, Grain, kernel, u32 } from 'gpu-actors';
import type { Device, DeviceArray, Group, Handlers, Silo, SiloOptions, View } from 'gpu-actors';
import type { BackendProvider } from '../../src/backend.js';

/** By page, the values that its code uses without declaring them. */
export interface Givens {
  '*': {
    silo: Silo;
    device: Device;
    signal: AbortSignal;
    token: string;
    actors: SiloOptions['actors'];
    values: Float32Array;
    xs: Float32Array;
    n: number;
    scale: typeof scale;
  };
  'docs/actors.md': { rows: number; payments: { id: bigint; amount: number }[] };
  'docs/catalog.md': {
    cents: Uint32Array;
    round: typeof round;
    results: DeviceArray<Float64Array>;
    lines: AsyncIterable<string>;
  };
  'docs/columns.md': { table: Table; feed: URL };
  'docs/devices.md': { listAcmeDevices: BackendProvider['list']; openAcmeBackend: BackendProvider['open'] };
  'docs/durability.md': {
    paymentId: string;
    report: (from: unknown, args: unknown, error: Error) => Promise<void>;
    mail: (keys: Uint32Array, values: { visits: Uint32Array }) => Promise<void>;
    messages: typeof Product.contract.messages;
    handlers: Handlers<typeof Product.contract>;
  };
  'docs/fast-kernels.md': {
    sums: Float64Array;
    group: Group;
    loadTiles: (lane: number, start: number) => void;
    left: View<number>;
    right: View<number>;
  };
  'docs/grains.md': { Wallet: typeof Wallet; from: string; to: string; amount: number };
  'docs/kernels.md': {
    width: number;
    height: number;
    from: Float32Array;
    to: Float32Array;
    count: number;
    args: { factor: number; xs: Float32Array };
    search: typeof scale;
    forces: typeof scale;
    advance: typeof scale;
  };
  'docs/language.md': {
    state: { at: { x: number } };
    ORIGIN: { x: number };
    out: Float32Array;
    points: View<{ x: number }>;
  };
  'docs/messages.md': { links: Uint32Array };
  'docs/opencl.md': { counters: SiloOptions['actors'][number] };
  'docs/queries.md': { Sensor: typeof Sensor; other: Silo };
}

export const scale = kernel({ factor: f32, xs: array(f32) }, () => {});

export const round = createCatalog()
  .register(
    'round',
    kernel({ amounts: array(f64), rounded: array(f64) }, () => {}),
    { inputs: ['amounts'], outputs: ['rounded'] },
  )
  .on({} as Device);

export const Sensor = actor('Sensor', { key: u32, state: { count: u32, mean: f32, variance: f32 }, messages: {} });

export const Product = actor('Product', {
  version: 2,
  key: u32,
  state: { stock: u32, received: u32 },
  messages: { restock: {} },
});

export declare class Wallet extends Grain {
  static readonly id: string;
  add(amount: number): Promise<void>;
}
