// A named consumer's dead letters from all shards.

import { MissedCounter, type Numbered } from '../../actors/durable/dead-letters.js';
import type { Feed } from '../../base/feed.js';
import type { DeadLetter } from '../../engine/dead-letters.js';
import { iteratorOf } from '../../log/iteration.js';
import type { StepReader } from './merged-events.js';
import type { DeadLetterStep } from './requests.js';

type Step = (Numbered & { readonly shard: string })[];

export const DEAD_LETTER_STEPS: StepReader<Step> = {
  openShard(shard) {
    const counter = new MissedCounter();
    return ({ block, read }: DeadLetterStep) => counter.unreadOf(block, read).map((each) => ({ ...each, shard }));
  },
  join: (steps) => steps.flat(),
};

/**
 * Gives a feed's dead letters one at a time. A step is acknowledged only by asking for the next, so when the feed ends,
 * `acknowledge` gets how far the reader has got with each shard's.
 */
export function oneByOne(
  feed: Feed<Step>,
  acknowledge: (shard: string, read: number) => void,
): AsyncIterableIterator<DeadLetter> {
  const read = new Map<string, number>();
  const letters = (async function* () {
    for await (const step of feed) {
      for (const { shard, number, letter } of step) {
        if (feed.ended) break;
        yield letter;
        read.set(shard, number + 1);
      }
    }
  })();
  feed.onEnd(() => read.forEach((number, shard) => acknowledge(shard, number)));
  // A generator that is waiting for a step would not return until one came.
  const end = (): Promise<IteratorResult<DeadLetter>> => feed.return().then(() => letters.return());
  return iteratorOf(() => letters.next(), end);
}
