import { stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { MAX_NAME_BYTES } from '../../actors/idempotency.js';
import { GpuActorsError } from '../../base/errors.js';
import { GRAIN_TIME_KEY } from '../../grains/stored-time.js';
import { readValue } from '../../storage/cbor.js';
import { damaged, incompatible } from '../../storage/errors.js';
import { DATA_FILE } from '../../storage/lmdb/folder.js';
import { prefixedStore } from '../../storage/prefixed-store.js';
import { entriesOf } from '../../storage/ranges.js';
import { FORMAT_VERSION, SHARD_COUNT_KEY, type Store } from '../../storage/store.js';
import { TIME_KEY } from '../../storage/stored-time.js';
import { addActors, type StoredActors } from './actors.js';
import { addDeadLetters, type StoredDeadLetters } from './dead-letters.js';
import { readGrains, readStreams } from './grains.js';
import { openReadOnly } from './read-only.js';
import { readStoredTime, type StoredTime } from './timers.js';

/** Verifies all that a folder holds, and counts it. It throws unless the folder is intact. */
export async function summarise(given: string) {
  const folder = resolve(given);
  try {
    const store = await openReadOnly(folder);
    return await summaryOf(folder, store).finally(() => store.close());
  } catch (cause) {
    if (cause instanceof GpuActorsError) throw cause;
    const { syscall, message } = cause as NodeJS.ErrnoException;
    if (!syscall) throw damaged(`an entry of ${folder} cannot be read (${message})`);
    throw new GpuActorsError('STORAGE_ERROR', `Cannot read ${folder} (${message}). Check its permissions.`, { cause });
  }
}

async function summaryOf(folder: string, root: Store) {
  const shards = await readValue<number>(root, SHARD_COUNT_KEY);
  const actors: StoredActors[] = [];
  const deadLetters: StoredDeadLetters = { messages: [], consumers: [] };
  /** The time that every shard has reached. */
  let time: StoredTime | undefined;
  let [format, keptReplies] = [1, 0];
  for (let shard = 0; shard < (shards ?? 1); shard++) {
    const store = shards === undefined ? root : prefixedStore(root, ['shard', shard]);
    format = Math.max(format, (await readValue<number>(store, ['format'])) ?? 1);
    if (format > FORMAT_VERSION)
      throw incompatible(`${folder} has format ${format}. Use a newer release of gpu-actors.`);
    await addActors(store, actors);
    await addDeadLetters(store, deadLetters);
    const own = await readStoredTime(store, TIME_KEY);
    if (!own && actors.some(({ timers }) => timers.length > 0)) throw damaged('there are timers and no stored time');
    if (own && own.nowMs <= (time?.nowMs ?? Infinity)) time = own;
    // The longer names are a shard's own records, such as claims.
    for await (const { key } of entriesOf(store, ['actors', 'reply']))
      if (String(key[2]).length <= MAX_NAME_BYTES) keptReplies++;
  }
  const [grains, streams] = [await readGrains(root), await readStreams(root)];
  const grainTime = await readStoredTime(root, GRAIN_TIME_KEY);
  const fileBytes = (await stat(join(folder, DATA_FILE))).size;
  return {
    folder,
    format,
    fileBytes,
    shards: shards ?? 1,
    keptReplies,
    time,
    grainTime,
    actors,
    deadLetters,
    grains,
    streams,
  };
}
