import { decode } from '../../grains/encoding.js';
import { unhostedReference } from '../../grains/reference.js';
import { decodeReminder } from '../../grains/stored-time.js';
import { CHUNKS, CONSUMERS, HEADS } from '../../grains/streams/stored.js';
import type { Head } from '../../log/log.js';
import type { Chunk } from '../../log/position.js';
import { entriesOf } from '../../storage/ranges.js';
import type { Store } from '../../storage/store.js';
import { numbered, rowFor } from './rows.js';

const ETAG_BYTES = 36;

const TYPES = { referenceClass: unhostedReference };
const read = (bytes: Uint8Array, what: string): unknown => decode(bytes, what, TYPES);

/** Decodes every saved state and reminder, and counts them. */
export async function readGrains(store: Store) {
  const blank = { saved: 0, bytes: 0, reminders: 0 };
  const totals: ({ name: string } & typeof blank)[] = [];
  for await (const { key, value } of entriesOf(store, ['grain'])) {
    read(value.subarray(ETAG_BYTES), `The state of ${key[1]} ${JSON.stringify(key[2])}`);
    const type = rowFor(totals, key[1], blank);
    type.saved++;
    type.bytes += value.length;
  }
  for await (const { key, value } of entriesOf(store, ['reminder'])) {
    decodeReminder(value, `A reminder of ${key[1]} ${JSON.stringify(key[2])}`, TYPES);
    rowFor(totals, key[1], blank).reminders++;
  }
  return totals;
}

/** Decodes every stored item of every stream, and counts them. `subscribers` are the grains that have subscribed. */
export async function readStreams(store: Store) {
  const streams = [];
  for await (const { key, value } of entriesOf(store, HEADS)) {
    const name = key[2] as string;
    const what = `The stream ${name}`;
    const { first, end } = read(value, what) as Head;
    const stream = { name, kept: 0, consumers: [] as string[], subscribers: 0 };
    for await (const chunk of numbered(store, [...CHUNKS, name], [first.chunk, end.chunk], `the stream ${name}`))
      stream.kept += (read(chunk, what) as Chunk).items.length;
    for await (const consumer of entriesOf(store, [...CONSUMERS, name])) {
      const named = /^consumer (.*)/s.exec(consumer.key[3] as string);
      if (named) stream.consumers.push(named[1]);
      else stream.subscribers++;
    }
    streams.push(stream);
  }
  return streams;
}
