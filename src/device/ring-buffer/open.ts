import { describe } from '../../base/describe.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { OBJECT, requireOptions } from '../../base/options.js';
import {
  defineShape,
  requireNoCollection,
  requireSized,
  shapeOf,
  typeName,
  type ArrayShape,
} from '../../schema/shape.js';
import { u8, type SizedType } from '../../schema/types.js';
import { Ring, ringBytesOf } from './ring.js';
import type { RingBuffer, RingBufferOptions, SharedRing } from './types.js';

/** Positions run to twice the capacity, and have 31 bits. */
const MAX_CAPACITY = 2 ** 30;
const MAX_BYTES = 2 ** 31;

function slotsOf(type: unknown, capacity: number): ArrayShape {
  const what = "A ring buffer's type";
  const of = requireSized(requireNoCollection(shapeOf(type, what), what), what);
  if (!Number.isSafeInteger(capacity) || capacity < 1)
    throw invalidArgument(`The capacity is ${describe(capacity)}. Pass a whole number above 0.`);
  const slots = defineShape({ kind: 'array', of, length: capacity });
  if (capacity <= MAX_CAPACITY && ringBytesOf(slots) <= MAX_BYTES) return slots;
  throw new GpuActorsError('LIMIT_EXCEEDED', 'A ring buffer may hold 2³⁰ values, in 2 GiB. Lower its capacity.');
}

/**
 * An empty ring buffer for `capacity` values.
 *
 * @example
 * using ticks = await createRingBuffer(struct({ symbol: u32, price: f64 }), 65_536);
 * new Worker(feed, { workerData: ticks.share() });
 */
export async function createRingBuffer<T extends SizedType>(
  type: T,
  capacity: number,
  options: RingBufferOptions = {},
): Promise<RingBuffer<T>> {
  const { pinnedOn } = requireOptions<RingBufferOptions>(options, 'createRingBuffer()', {
    pinnedOn: [(value) => OBJECT[0](value) && 'allocate' in (value as object), 'an open device'],
  });
  const slots = slotsOf(type, capacity);
  const memory = await pinnedOn?.allocate(u8, ringBytesOf(slots), { kind: 'pinned', label: 'ring buffer' });
  // Threads cannot share what NVIDIA's OpenCL driver pins, and a ring is for sharing.
  const isUnshareable = pinnedOn?.info.backend === 'opencl' && !(memory!.view().buffer instanceof SharedArrayBuffer);
  if (memory && !isUnshareable) return new Ring(slots, memory.view(), memory) as never;
  memory?.[Symbol.dispose]();
  return new Ring(slots, new Uint8Array(new SharedArrayBuffer(ringBytesOf(slots))), undefined) as never;
}

/** Opens the ring buffer that another thread shared. */
export function openRingBuffer<T extends SizedType>(type: T, shared: SharedRing): RingBuffer<T> {
  if (!(shared?.bytes?.buffer instanceof SharedArrayBuffer))
    throw invalidArgument(`openRingBuffer() got ${describe(shared)}. Pass what a ring's share() gave.`);
  const slots = slotsOf(type, shared.capacity);
  if (shared.type !== typeName(slots.of) || shared.bytes.length !== ringBytesOf(slots))
    throw invalidArgument(`This ring holds ${shared.type}, not ${typeName(slots.of)}. Open it with its own type.`);
  return new Ring(slots, shared.bytes) as never;
}
