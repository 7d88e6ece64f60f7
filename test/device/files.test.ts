import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { array, dense, f64, i16, openDevice, struct, text, toRows, u32, u8, uploadFile } from 'gpu-actors';
import { afterAll, afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { CHUNK_BYTES } from '../../src/device/copy.js';
import { DeviceColumn } from '../../src/device/device-array.js';
import { withCode } from '../support/cuda/fixtures.js';
import { ALL_DEVICES, localTest } from '../support/devices.js';

const folder = mkdtempSync(join(tmpdir(), 'files-'));
afterAll(() => rmSync(folder, { recursive: true }));
afterEach(() => void vi.restoreAllMocks());

function fileOf(data) {
  writeFileSync(join(folder, 'data'), data);
  return join(folder, 'data');
}
const LONG = new Uint32Array((2 * CHUNK_BYTES) / 4 + 6).map((_, index) => index);

describe.each(ALL_DEVICES)('a file on %s', (name) => {
  let device;
  beforeEach(async () => (device = await openDevice(name)));
  afterEach(() => device.close());

  localTest('arrives whole, through two chunks of host memory', async () => {
    using write = vi.spyOn(DeviceColumn.prototype, 'write');
    const xs = await uploadFile(device, fileOf(LONG), u32, { kind: 'pinned' });
    expect([xs.kind, Buffer.from((await xs.read()).buffer).equals(Buffer.from(LONG.buffer))]).toEqual(['pinned', true]);
    const buffers = new Set(write.mock.calls.map(([chunk]) => chunk.buffer));
    expect([...buffers].map(({ byteLength }) => byteLength)).toEqual([CHUNK_BYTES, CHUNK_BYTES]);
  });

  test('of structs is split into fields across chunks', async () => {
    const pairs = await (await uploadFile(device, fileOf(LONG), struct({ even: u32, odd: u32 }))).read();
    expect(pairs.even.length).toBe(LONG.length / 2);
    expect(pairs.even.every((value, row) => value === 2 * row && pairs.odd[row] === value + 1)).toBe(true);
  });
});

describe('a file', () => {
  let device;
  beforeEach(async () => (device = await openDevice('cpu')));
  afterEach(async () => {
    await device.close();
  });

  test('has the padding of C structs, and may have a header and a trailer', async () => {
    // struct { uint8_t tag; double weight; struct { int16_t x; uint8_t on; } parts[2]; uint8_t end; } has 32 bytes.
    const Record = struct({ tag: u8, weight: f64, parts: array(struct({ x: i16, on: u8 }), 2), end: u8 });
    const bytes = Buffer.alloc(3 + 2 * 32 + 5, 0xee);
    const rows = [1, 2].map((n, row) => {
      const at = 3 + row * 32;
      bytes.writeDoubleLE(n / 3, at + 8);
      bytes.writeInt16LE(-n, at + 16);
      bytes.writeInt16LE(300 * n, at + 20);
      [bytes[at], bytes[at + 18], bytes[at + 22], bytes[at + 24]] = [n, 10 + n, 20 + n, 30 + n];
      return {
        tag: n,
        weight: n / 3,
        parts: [
          { x: -n, on: 10 + n },
          { x: 300 * n, on: 20 + n },
        ],
        end: 30 + n,
      };
    });
    const records = await uploadFile(device, pathToFileURL(fileOf(bytes)), Record, { offsetBytes: 3, length: 2 });
    expect(toRows(Record, await records.read())).toEqual(rows);
  });

  test('may be empty', async () => {
    expect((await uploadFile(device, fileOf(''), f64)).length).toBe(0);
  });

  test('takes an AbortController for its options', async () => {
    const xs = await uploadFile(device, fileOf(Uint32Array.of(1, 2, 3)), u32, new AbortController());
    expect([...(await xs.read())]).toEqual([1, 2, 3]);
  });

  test('that is wrong is refused, and leaves nothing on the device', async () => {
    const [path, pipe] = [fileOf(Uint32Array.of(1, 2, 3)), join(folder, 'pipe')];
    execFileSync('mkfifo', [pipe]);
    for (const [args, message] of [
      [[join(folder, 'missing'), u8], 'ENOENT'],
      [[undefined, u8], 'Cannot read undefined'],
      [[folder, u8], 'not a regular file'],
      [[pipe, u8], 'not a regular file'],
      [[path, f64], 'not a whole number of 8-byte records'],
      [[path, u32, { length: 4 }], 'The length is 4'],
      [[path, u32, { offsetBytes: 13 }], 'offsetBytes is 13'],
      [[path, u32, { offset: 4 }], "no option 'offset'"],
      [[path, u32, { signal: true }], 'AbortSignal'],
      [[path, u32, { direct: 'yes' }], 'Pass true or false'],
      [[path, text(4)], 'array(u8, 4)'],
      [[path, dense(3)], 'not dense(3)'],
    ])
      await expect(uploadFile(device, ...args)).rejects.toEqual(withCode('INVALID_ARGUMENT', message));
    await expect(uploadFile(device, path, array(u8, 2 ** 30))).rejects.toEqual(withCode('LIMIT_EXCEEDED'));
    expect(await device.pool.allocations()).toEqual([]);
  });

  test.each([
    ['ABORTED', (controller) => controller.abort()],
    ['INVALID_ARGUMENT', (_, path) => truncateSync(path, 10)],
  ])('that is cut off half way is %s, and leaves nothing either', async (code, cutOff) => {
    const [path, controller, { write }] = [fileOf(LONG), new AbortController(), DeviceColumn.prototype];
    vi.spyOn(DeviceColumn.prototype, 'write').mockImplementation(function (...args) {
      cutOff(controller, path);
      return write.apply(this, args);
    });
    await expect(uploadFile(device, path, u32, { signal: controller.signal })).rejects.toEqual(withCode(code));
    expect(await device.pool.allocations()).toEqual([]);
  });
});
