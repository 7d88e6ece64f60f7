// What a GPU service on loopback adds to its transport, and to the device that it serves.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { array, kernel, openDevice, u32, type Device } from 'gpu-actors';
import { medianMicroseconds, millionsPerSecond, requireReplies } from '../measure.js';
import type { Row, Setting, Trial } from '../row.js';

async function startServer({ programs, defer }: Setting, ...args: string[]): Promise<string> {
  const server = spawn(process.execPath, [join(programs, 'server.mjs'), ...args], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const exited = once(server, 'exit');
  defer(() => (server.stdin.end(), exited));
  for await (const url of createInterface(server.stdout)) return url;
  throw new Error('The server did not start.');
}

async function open({ defer }: Setting, name: string, token?: string): Promise<Device> {
  const device = await openDevice(name, { token });
  defer(() => device.close());
  return device;
}

async function openRemote(setting: Setting): Promise<Device> {
  const { createToken, hashToken } = await import('../../src/service/server/tenants.js');
  const token = createToken();
  return open(setting, await startServer(setting, 'service', hashToken(token)), token);
}

/** The same library with the same options. `ask` settles at the answer, and `received` has what came before it. */
async function openBare(setting: Setting) {
  const [{ WebSocket }, { SOCKET_OPTIONS }] = await Promise.all([
    import('ws'),
    import('../../src/service/client/dial.js'),
  ]);
  const socket = new WebSocket(await startServer(setting, 'bare'), SOCKET_OPTIONS);
  setting.defer(() => socket.terminate());
  await once(socket, 'open');
  const received: Buffer[] = [];
  let answer: (text: string) => void;
  socket.on('message', (message: Buffer, isBinary) => (isBinary ? received.push(message) : answer(message.toString())));
  const ask = (text: string): Promise<string> => new Promise((resolve) => ((answer = resolve), socket.send(text)));
  return { socket, ask, received };
}

const increment = kernel({ xs: array(u32) }, (i, { xs }) => xs[i]++);

const launch: Row = {
  device: 'cpu',
  measure: 'service, awaited launch',
  unit: 'µs',
  async subject(setting) {
    const [device, { calls }] = [await openRemote(setting), setting.sizes.remote];
    const xs = await device.allocate(u32, 1);
    let launches = 0;
    return {
      run: () =>
        medianMicroseconds(new Float64Array(calls), () => device.run(increment, 1, { xs }).then(() => launches++)),
      check: async () => requireReplies('The device', await xs.read(), [launches]),
    };
  },
  baseline: {
    name: 'WebSocket echo',
    description: 'A short message to a bare `ws` server in another process, and back.',
    async start(setting) {
      const { ask } = await openBare(setting);
      const replies = new Float64Array(setting.sizes.remote.calls);
      return {
        run: () => medianMicroseconds(replies, (row) => ask(String(row)).then(Number)),
        check: () =>
          requireReplies(
            'The baseline',
            replies,
            replies.map((_, row) => row),
          ),
      };
    },
  },
  goal: ['at most', 3],
};

const PIECE_BYTES = 2 ** 20;

interface Link {
  put(words: Uint32Array): Promise<unknown>;
  /** Gives a function that gathers what came, off the clock. */
  get(): Promise<() => Uint32Array>;
}

/** Each round sends new numbers there and back, and times one of the two ways. */
function transferTrial(who: string, link: Link, length: number, way: 'to' | 'from'): Required<Trial> {
  const words = new Uint32Array(length).map((_, i) => i);
  let gather: () => Uint32Array;
  return {
    async run() {
      words[0] = ++words[length - 1];
      const to = await millionsPerSecond(words.byteLength, () => link.put(words));
      const from = await millionsPerSecond(words.byteLength, async () => (gather = await link.get()));
      return (way === 'to' ? to : from) / 1e3;
    },
    check: () => requireReplies(who, gather(), words),
  };
}

const transfer = (way: 'to' | 'from'): Row => ({
  device: 'cpu',
  measure: `service, transfer ${way} the device`,
  unit: 'GB/s',
  async subject(setting) {
    const { words: length } = setting.sizes.remote;
    const [xs, target] = [await (await openRemote(setting)).allocate(u32, length), new Uint32Array(length)];
    const link: Link = { put: (words) => xs.write(words), get: () => xs.readInto(target).then(() => () => target) };
    return transferTrial('The device', link, length, way);
  },
  baseline: {
    name: 'WebSocket stream',
    description:
      'The same bytes, in messages of 1 MiB, to or from a bare `ws` server. Neither end copies them anywhere.',
    async start(setting) {
      const { socket, ask, received } = await openBare(setting);
      const link: Link = {
        put({ buffer, byteLength }) {
          for (let at = 0; at < byteLength; at += PIECE_BYTES)
            socket.send(new Uint8Array(buffer, at, Math.min(PIECE_BYTES, byteLength - at)));
          return ask('sent');
        },
        get: () =>
          ask('get').then(() => () => new Uint32Array(new Uint8Array(Buffer.concat(received.splice(0))).buffer)),
      };
      return transferTrial('The baseline', link, setting.sizes.remote.words, way);
    },
  },
  goal: ['at least', 0.5],
});

const STEPS = 200;

function churned(seed: number): number {
  for (let step = 0; step < STEPS; step++) seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
  return seed;
}

const churn = kernel({ xs: array(u32) }, (i, { xs }) => (xs[i] = churned(i)));

async function workTrial(device: Device, lanes: number): Promise<Required<Trial>> {
  const xs = await device.allocate(u32, lanes);
  const expected = new Uint32Array(lanes).map((_, i) => churned(i));
  return {
    run: async () =>
      1e6 / (await medianMicroseconds(new Float64Array(15), () => device.run(churn, lanes, { xs }).then(() => 0))),
    check: async () => requireReplies('The device', await xs.read(), expected),
  };
}

const work: Row = {
  device: 'cpu',
  measure: 'service, kernel of about 10 ms',
  unit: 'runs/s',
  subject: async (setting) => workTrial(await openRemote(setting), setting.sizes.remote.lanes),
  baseline: {
    name: 'local device',
    description: 'The same kernel, on the same device opened in this process.',
    start: async (setting) => workTrial(await open(setting, 'cpu'), setting.sizes.remote.lanes),
  },
  goal: ['at least', 0.9],
};

export const SERVICE_ROWS: Row[] = [launch, transfer('to'), transfer('from'), work];
