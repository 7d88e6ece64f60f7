import assert from 'node:assert/strict';
import { bytesOf } from '../../schema/storage.js';
import type { AnyBackend, DeviceDescription, Memory, Queue } from '../backend.js';

/** What each check gets: a backend that has just been opened, and a queue of it. */
export interface Subject {
  readonly description: DeviceDescription;
  readonly backend: AnyBackend;
  readonly queue: Queue;
  /** Opens the same device again, until the check ends. */
  openAgain(): Promise<AnyBackend>;
}

export type Checks = Record<string, (subject: Subject) => void | Promise<void>>;

export async function readBytes(queue: Queue, memory: Memory): Promise<Uint8Array<ArrayBuffer>> {
  const bytes = new Uint8Array(memory.byteLength);
  queue.read(bytes, memory.address);
  await queue.finished();
  return bytes;
}

export const readWords = async (queue: Queue, memory: Memory): Promise<number[]> => [
  ...new Int32Array((await readBytes(queue, memory)).buffer),
];

export const wordsOf = (bytes: Uint8Array): Int32Array =>
  new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);

export function pattern(length: number): Uint8Array {
  const bytes = new Uint8Array(length);
  for (let index = 0; index < length; index++) bytes[index] = (index * 31) % 251;
  return bytes;
}

/** Asserts that two arrays have the same bytes. It names the first difference, as `deepEqual` prints megabytes. */
export function assertSameBytes(actual: ArrayBufferView, expected: ArrayBufferView): void {
  const [got, wanted] = [bytesOf(actual), bytesOf(expected)];
  assert.equal(got.length, wanted.length);
  if (Buffer.compare(got, wanted) === 0) return;
  const at = got.findIndex((byte, index) => byte !== wanted[index]);
  assert.fail(`Byte ${at} of ${got.length} is ${got[at]}, not ${wanted[at]}.`);
}
