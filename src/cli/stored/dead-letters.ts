import { lettersIn } from '../../engine/dead-letters.js';
import {
  DEAD_LETTER_CHUNKS,
  DEAD_LETTERS_HEAD,
  type DeadLettersHead,
  type NumberedBlock,
} from '../../storage/actors/stored-dead-letters.js';
import { decoded, readValue } from '../../storage/cbor.js';
import { damaged } from '../../storage/errors.js';
import type { Store } from '../../storage/store.js';
import { numbered, rowFor } from './rows.js';

export interface StoredDeadLetters {
  /** Named as `Type.message`. */
  readonly messages: { name: string; kept: number }[];
  consumers: string[];
}

/** Decodes every dead letter that one shard keeps, and adds them to the totals. */
export async function addDeadLetters(store: Store, totals: StoredDeadLetters): Promise<void> {
  const head = await readValue<DeadLettersHead>(store, DEAD_LETTERS_HEAD);
  if (!head) {
    if ((await store.range(DEAD_LETTER_CHUNKS, { limit: 1 })).length > 0)
      throw damaged('the dead letters have no head');
    return;
  }
  totals.consumers = [...new Set([...totals.consumers, ...head.consumers.map(([consumer]) => consumer)])];
  for await (const chunk of numbered(
    store,
    DEAD_LETTER_CHUNKS,
    [head.first.chunk, head.end.chunk],
    'the dead letters',
  )) {
    const block = decoded<NumberedBlock>(chunk);
    let count = 0;
    for (const { actor, message } of lettersIn(block)) {
      rowFor(totals.messages, `${actor}.${message}`, { kept: 0 }).kept++;
      count++;
    }
    if (count !== block.count) throw damaged(`a part of the dead letters has ${count} of its ${block.count}`);
  }
}
