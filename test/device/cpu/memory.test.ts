import fc from 'fast-check';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { openCpu } from '../../../src/device/cpu/backend.js';

const MIB = 2 ** 20;
const code = (code, message = /./) => expect.objectContaining({ code, message: expect.stringMatching(message) });
const overlap = (a, b) => a.address < b.address + b.byteLength && b.address < a.address + a.byteLength;

let cpu;
beforeEach(() => void (cpu = openCpu({ threads: 1 })));
afterEach(() => cpu.close());

const requests = (host) =>
  fc.array(fc.record({ host, byteLength: fc.nat(100_000), free: fc.option(fc.nat(), { freq: 2 }) }), {
    size: 'medium',
  });

function replay(history) {
  const [live, everHost] = [[], []];
  for (const { host, byteLength, free } of history) {
    if (free !== null) live.splice(free % live.length, 1)[0]?.free();
    const block = host ? cpu.allocateHost(byteLength) : cpu.allocate(byteLength);
    const bytes = cpu.view(block.address, byteLength);
    expect(block.address > 0 && block.address % 64 === 0).toBe(true);
    expect(Buffer.compare(bytes, Buffer.alloc(byteLength))).toBe(0);
    expect([...live, ...(host ? [] : everHost)].some((other) => overlap(block, other))).toBe(false);
    bytes.fill(0xff);
    live.push(block);
    if (host) everHost.push(block);
  }
  for (const block of live) block.free();
}

test('blocks are zeroed and apart, and host memory never becomes device memory', () => {
  fc.assert(fc.property(requests(fc.boolean()), replay), { seed: 1, numRuns: 30 });
});

test('freed blocks merge back into one', () => {
  const whole = cpu.availableBytes;
  const property = fc.property(requests(fc.constant(false)), (history) => {
    replay(history);
    expect([cpu.availableBytes, cpu.allocatedBytes]).toEqual([whole, 0]);
  });
  fc.assert(property, { seed: 2, numRuns: 30 });
});

test('freed host memory is reused as host memory', () => {
  const first = cpu.allocateHost(MIB);
  first.free();
  expect(cpu.allocateHost(MIB / 2).address).toBe(first.address);
});

test('all of the 4 GiB can be allocated at no cost in RAM, and no more', async () => {
  const before = process.memoryUsage.rss();
  expect(() => cpu.allocate(cpu.availableBytes + 1)).toThrow(code('OUT_OF_MEMORY', /4 GiB/));
  const all = cpu.allocate(cpu.availableBytes);
  expect(all.address + all.byteLength).toBe(2 ** 32);
  expect(process.memoryUsage.rss() - before).toBeLessThan(256 * MIB);
  expect(() => cpu.allocateHost(1)).toThrow(code('OUT_OF_MEMORY', /4 GiB/));

  const [queue, last] = [cpu.createQueue(), new Uint8Array(1000)];
  queue.fill(2 ** 32 - 1000, 7, 1000);
  queue.read(last, 2 ** 32 - 1000);
  await queue.finished();
  expect(last).toEqual(new Uint8Array(1000).fill(7));
});

test('views from before the memory grew stay valid and are recognised', () => {
  const host = cpu.allocateHost(64);
  const later = cpu.allocateHost(64 * MIB);
  expect(later.bytes.buffer).not.toBe(host.bytes.buffer);
  host.bytes[8] = 5;
  expect(cpu.view(host.address + 8, 1)[0]).toBe(5);
  expect(cpu.addressOf(new Float64Array(host.bytes.buffer, host.bytes.byteOffset + 8, 1))).toBe(host.address + 8);
  expect(cpu.addressOf(later.bytes)).toBe(later.address);
  expect(cpu.addressOf(new Uint8Array(new SharedArrayBuffer(8)))).toBeUndefined();
  expect(openCpu().addressOf(host.bytes)).toBeUndefined();
});

test.each([1, -1, 300_000, -300_000])('a large copy to %i bytes away may overlap its source', async (distance) => {
  const { address, bytes } = cpu.allocateHost(3 * MIB);
  bytes.forEach((_, index) => (bytes[index] = index % 251));
  const expected = bytes.slice().copyWithin(MIB + distance, MIB, 2 * MIB);
  const queue = cpu.createQueue();
  queue.write(address + MIB + distance, bytes.subarray(MIB, 2 * MIB));
  await queue.finished();
  expect(Buffer.compare(bytes, expected)).toBe(0);
});

test.each([-1, 1.5, NaN, Infinity, '8'])('%o is refused as a size or an address', (bad) => {
  const queue = cpu.createQueue();
  for (const use of [() => cpu.allocate(bad), () => cpu.view(64, bad), () => queue.copy(64, bad, 1)]) {
    expect(use).toThrow(code('INVALID_ARGUMENT'));
  }
});

test('a table that keeps growing by half reaches over half of the memory, among small blocks that stay', () => {
  let table = cpu.allocate(MIB);
  while (table.byteLength < 2200 * MIB) {
    const larger = cpu.allocate(Math.ceil(1.5 * table.byteLength));
    table.free();
    table = larger;
    cpu.allocate(MIB);
  }
  expect(table.byteLength).toBeGreaterThan(2200 * MIB);
});

test.each([70, 300])('a block of %i MiB is zeros at every edge where another has been', (mebibytes) => {
  const byteLength = mebibytes * MIB + 4160;
  const edges = [0, 65_535, 65_536, byteLength >> 1, byteLength - 65_537, byteLength - 1];
  const first = cpu.allocate(byteLength);
  for (const at of edges) cpu.view(first.address + at, 1)[0] = 1;
  first.free();
  const { address } = cpu.allocate(byteLength);
  expect([address, ...edges.map((at) => cpu.view(address + at, 1)[0])]).toEqual([first.address, 0, 0, 0, 0, 0, 0]);
});

test('huge blocks at both ends fill nearly all of the memory, and each place is zeros when it is used again', () => {
  const sizes = [2048 * MIB, 1900 * MIB, MIB];
  const edgesOf = ({ address, byteLength }) => [address, address + byteLength - 1].map((at) => cpu.view(at, 1));
  for (let round = 0; round < 2; round++) {
    const blocks = sizes.map((byteLength) => cpu.allocate(byteLength));
    const edges = blocks.flatMap(edgesOf);
    expect(edges.map(([byte]) => byte)).toEqual([0, 0, 0, 0, 0, 0]);
    for (const edge of edges) edge.fill(1);
    for (const block of blocks) block.free();
  }
});
