// Run by heap.test.ts in a small heap, which each case would overfill. It prints how many grains saved their state.

import { setTimeout } from 'node:timers/promises';
import { Grain } from '../../src/grains/types.js';
import { Host } from '../../src/grains/host.js';
import { MemoryStore } from '../../src/storage/memory-store.js';

const COUNT = 1500;
const filling = () => new Array(12_800).fill(0.5);
const way = process.argv[2];

class Page extends Grain {
  static id = 'Page';
  state = {};
  async touch() {}
  async load() {
    this.cache = filling();
  }
  async remind() {
    await this.context.setReminder('load', { delayMs: 0 });
  }
  async onReminder() {
    await this.load();
    reminded++;
  }
  async onDeactivate() {
    if (way === 'slow') await setTimeout(10);
    if (way === 'calling' && this.cache) await this.context.silo.get(Page, `heir of ${this.context.key}`).touch();
    if (this.cache) await this.context.save();
  }
}

const store = new MemoryStore();
const grains = { get: (...args) => host.references.get(...args) };
const host = new Host({ classes: [Page], store, grains, silo: { device: { info: { memoryBytes: 1 } } } });
const keys = Array.from({ length: COUNT }, (_, key) => key);
const together = (method) => Promise.all(keys.map((key) => grains.get(Page, key)[method]()));
let reminded = 0;

if (way === 'growing') await together('touch');
if (way === 'burst') await together('load');
else if (way === 'reminders') for (await together('remind'); reminded < COUNT;) await setTimeout(5);
else for (const key of keys) await grains.get(Page, key).load();
await host.stop();
console.log((await store.range(['grain'])).length);
