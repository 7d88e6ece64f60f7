import type { EngineDevice } from '../engine-device.js';
import { PART, RECORD_WORDS } from './record.js';
import { RecordPool } from './record-pool.js';

/** Device memory through which records are copied: a few counts, and an area for each part. All types share it. */
export interface Staging {
  readonly counts: number;
  readonly parts: readonly number[];
  /** The host memory that they are copied to. */
  readonly pool: RecordPool;
}

/** Allocated at start-up, so that changes can still be saved once the device is full. */
export async function allocateStaging(device: EngineDevice): Promise<Staging> {
  const take = async (words: number): Promise<number> => (await device.allocate(4 * words)).address;
  const counts = await take(4);
  const parts = await Promise.all(Object.values(PART).map(() => take(RECORD_WORDS)));
  return { counts, parts, pool: new RecordPool() };
}
