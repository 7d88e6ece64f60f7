// One message in each round, so the figure is what a round itself costs.
import { actor, dense, startSilo, u32 } from 'gpu-actors';
import { millionsPerSecond, requireReplies } from '../measure.js';
import type { Baseline, Row, Setting, Trial } from '../row.js';

const LINKS = 1024;
const after = (link: number): number => (5 * link + 1) % LINKS;

const Link = actor('Link', { key: dense(LINKS), state: { visits: u32 }, messages: { pass: { args: { left: u32 } } } });
const links = Link.implement({
  pass({ key, state, send }, { left }) {
    state.visits++;
    if (left > 0) send(Link, after(key)).pass({ left: left - 1 });
  },
});

async function startChain(setting: Setting, hops: number, driver: 'device' | 'host'): Promise<Required<Trial>> {
  const silo = await startSilo({ actors: [links], device: setting.device });
  setting.defer(() => silo.stop());
  async function travel(): Promise<void> {
    if (driver === 'device') return silo.get(Link, 0).pass({ left: hops });
    for (let hop = 0, link = 0; hop <= hops; hop++, link = after(link)) await silo.get(Link, link).pass({ left: 0 });
  }
  const expected = new Uint32Array(LINKS);
  return {
    run: async () => 1 / (await millionsPerSecond(hops, travel)),
    async check() {
      for (let hop = 0, link = 0; hop <= hops; hop++, link = after(link)) expected[link]++;
      const { keys, state } = await silo.scan(Link);
      const visits = new Uint32Array(LINKS);
      keys.forEach((link, row) => (visits[link] = state.visits[row]));
      requireReplies('The silo', visits, expected);
    },
  };
}

const awaitedHops: Baseline = {
  name: 'awaited hops',
  description: 'The same actors on the same device, but the host makes and awaits a call for each hop.',
  start: (setting) => startChain(setting, setting.sizes.loneCalls, 'host'),
};

const chain: Omit<Row, 'device'> = {
  measure: 'chain of sends, per hop',
  unit: 'µs',
  subject: (setting) => startChain(setting, setting.sizes.hops, 'device'),
  baseline: awaitedHops,
};

export const CHAIN_ROWS: Row[] = [
  { ...chain, device: 'cuda', goal: ['under', 2], absolute: true },
  { ...chain, device: 'cpu' },
];
