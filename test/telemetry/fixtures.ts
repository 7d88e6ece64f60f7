import { once } from 'node:events';
import { request } from 'node:http';
import { actor, f64, Grain, list, map, set, startSilo, text, u32 } from 'gpu-actors';
import { pino } from 'pino';
import { expect, onTestFinished, vi } from 'vitest';

export const TOKEN = 'a-token-of-some-length';

export const Relay = actor('Relay', {
  key: u32,
  state: { seen: u32 },
  messages: {
    /** Goes on to the next key while it has hops left, and the last one fails if it is told to. */
    pass: { args: { hops: u32, fails: u32 }, returns: u32 },
  },
});
export const relays = Relay.implement({
  pass({ key, state, send }, { hops, fails }) {
    if (hops === 0 && fails) throw new Error('dropped');
    if (hops > 0) send(Relay, key + 1).pass({ hops: hops - 1, fails });
    return ++state.seen;
  },
});

export const Note = actor('Note', {
  key: text(64),
  state: { body: text(64) },
  messages: { write: { args: { body: text(64) } }, bounce: {}, refuse: {} },
});
export const notes = Note.implement({
  write: ({ state }, { body }) => void (state.body = body),
  bounce: ({ key, send }) => void send(Note, key).refuse(),
  refuse() {
    throw new Error('<img src=x onerror="window.wasRun=true">');
  },
});

export const Log = actor('Log', {
  key: u32,
  state: { lines: list(f64), tags: set(text(12)), seen: set(u32), names: map(u32, text(4)) },
  messages: { fill: {} },
});
export const logs = Log.implement(
  {
    fill({ state }) {
      for (let i = 0; i < 200_000; i++) state.seen.add(state.lines.push(i) - 1);
      for (let i = 0; i < 140_000; i++) state.seen.delete(i);
      state.tags.add('<b>\u001b[2J');
    },
  },
  { stepBudget: 1e7 },
);
/** What the dashboard shows of a filled log. */
export const SHOWN_LOG =
  /lines: Float64Array\(200000\) \[\s+0,.* 199,\s+… 199800 more.*tags: Set\(1\) { '<b>\\x1B\[2J' }.*seen: Set\(60000\) {\s+140000,.* 140199,\s+… 59800 more.*names: Map\(0\)/s;

export class Cart extends Grain {
  static id = 'Cart';
  state = { items: [] };

  async add(item) {
    this.state.items.push(item);
    await this.context.save();
  }

  async forward(key) {
    return key
      ? this.context.silo.get(Cart, key).forward()
      : this.context.silo.get(Relay, 1).pass({ hops: 0, fails: 0 });
  }

  async later() {
    this.context.setTimer(() => this.fail(), { delayMs: 0 });
  }

  async leave() {
    this.context.deactivate();
  }

  async hang() {
    await once(this.context.signal, 'abort');
  }

  async fail() {
    throw new RangeError('no');
  }
}

export const eventually = (check) => vi.waitFor(check, { timeout: 60_000, interval: 20 });

export async function start(options) {
  const silo = await startSilo({ actors: [relays, Cart], device: 'cpu', ...options });
  onTestFinished(() => silo.stop());
  return silo;
}

/** A real pino logger, and the entries that it has written. */
export function keptLog() {
  const entries = [];
  return { entries, logger: pino({ level: 'debug' }, { write: (line) => entries.push(JSON.parse(line)) }) };
}

/** Unlike `fetch`, it sends whichever headers it is given. */
export const get = (url, headers = {}, method = 'GET') =>
  new Promise((resolve, reject) => {
    const onResponse = async (response) => {
      const body = Buffer.concat(await response.toArray()).toString();
      resolve({ status: response.statusCode, headers: response.headers, body });
    };
    request(url, { headers, method, agent: false }, onResponse).on('error', reject).end();
  });

/** Each sample of a Prometheus endpoint, by its name and labels with no prefix. */
export async function scrape({ metricsUrl }) {
  const lines = (await get(metricsUrl)).body.split('\n').filter((line) => line && !line.startsWith('#'));
  return Object.fromEntries(
    lines.map((line) => /^gpu_actors_(.*) (\S+)$/.exec(line)).map(([, series, value]) => [series, Number(value)]),
  );
}

/** What a dashboard says is wrong, and the totals of the calls to a type. */
export async function shownOn({ dashboardUrl }, type = 'Relay') {
  const { problems, tables } = JSON.parse((await get(`${dashboardUrl}api/snapshot`)).body);
  const [{ columns, rows }] = tables;
  const row = rows.find(([name]) => name === type);
  return { problems, ...Object.fromEntries(columns.map((column, i) => [column, row[i]])) };
}

/** A scrape does not wait long for a count, so on a slow machine the first may lack it. */
export const scrapeCounted = (silo) =>
  eventually(async () => {
    const samples = await scrape(silo);
    expect(Object.keys(samples)).toContain('live{type="Relay"}');
    return samples;
  });
