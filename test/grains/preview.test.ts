import { format, inspect } from 'node:util';
import { Grain } from 'gpu-actors';
import { expect, test } from 'vitest';
import { previewOf } from '../../src/grains/preview.js';
import { host } from './support.js';

class Holder extends Grain {
  static id = 'Holder';
  static options = { reentrant: true };
  state = {};
  async keep() {
    this.state.friend = this.context.silo.get(Holder, 'b', { request: { own: 'secret' } });
    await this.context.save();
    this.context.deactivate();
    return this.print();
  }
  async print() {
    const { friend } = this.state;
    const deep = { depth: 8, customInspect: false };
    const promise = inspect(Promise.resolve(), { depth: 8 });
    return [inspect(friend), JSON.stringify(friend), format('%o', friend) + inspect(friend, deep) + promise];
  }
}

test("a reference prints as a type and a key, and never with anyone's request", async () => {
  const { silo } = await host([Holder]);
  const holder = silo.get(Holder, 'a', { request: { user: 'secret' } });
  const printed = [await holder.keep(), ...(await Promise.all([holder.print(), holder.print()]))];
  for (const texts of printed)
    expect(texts).toEqual(["Holder('b')", '{"grain":"Holder","key":"b"}', expect.not.stringContaining('secret')]);
});

test('writing a reference as JSON calls no grain, even if its class is not known here', async () => {
  const { silo } = await host([]);
  expect(JSON.stringify(silo.get(Holder, 1))).toBe('{"grain":"Holder","key":"1"}');
});

test("a preview shows what could be saved, names all else, and runs none of the user's code", () => {
  const refuse = () => expect.unreachable();
  class Pool {
    password = 'secret';
  }
  const loop = { [Symbol('hidden')]: 'secret', [inspect.custom]: refuse };
  loop.loop = loop;
  const cases = [
    [new Map([[1, new Set([new Date(0), /x/])]]), 'Map(1) { 1 => Set(2) { 1970-01-01T00:00:00.000Z, /x/ } }'],
    [[Buffer.of(1), BigInt64Array.of(2n)], '[ Uint8Array(1) [ 1 ], BigInt64Array(1) [ 2n ] ]'],
    [Object.assign(new Error('no'), { pool: new Pool() }), "{ message: 'no', pool: [Pool] }"],
    [[Promise.resolve(), refuse, new Proxy({}, { ownKeys: refuse })], '[ [Promise], [Function], [Proxy] ]'],
    [Object.defineProperty({}, 'x', { get: refuse, enumerable: true }), '{ x: [Getter] }'],
    [loop, '{ loop: [Circular] }'],
  ];
  for (const [value, text] of cases) expect(previewOf(value).replace(/\s+/g, ' ')).toBe(text);
});

test('a preview visits a bounded part of any state', () => {
  let shared = 0;
  for (let level = 0; level < 15; level++) shared = new Array(200).fill(shared);
  expect(previewOf(shared).length).toBeLessThanOrEqual(100_001);
  expect(previewOf(new Float64Array(1e6))).toMatch(/^Float64Array\(1000000\) \[[\s0,]+… 999800 more\s+\]$/);
});
