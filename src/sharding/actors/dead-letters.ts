// A named consumer's dead letters from all shards.

import { MissedCounter } from '../../actors/durable/dead-letters.js';
import { Feed } from '../../base/feed.js';
import type { DeadLetter } from '../../engine/dead-letters.js';
import { iteratorOf } from '../../log/iteration.js';
import type { StepReader } from './merged-events.js';
import type { DeadLetterStep } from './requests.js';

export const DEAD_LETTER_STEPS: StepReader<DeadLetter[]> = {
  openShard() {
    const counter = new MissedCounter();
    return ({ block, read }: DeadLetterStep) => counter.lettersOfBlock(block, read);
  },
  join: (steps) => steps.flat(),
};

/** Gives a feed's dead letters one at a time. Its next step is asked for, and the last so acknowledged, only after them all. */
export function oneByOne(feed: Feed<DeadLetter[]>): AsyncIterableIterator<DeadLetter> {
  const letters = (async function* () {
    for await (const step of feed) yield* step;
  })();
  // A generator that is waiting for a step would not return until one came.
  const end = (): Promise<IteratorResult<DeadLetter>> => feed.return().then(() => letters.return());
  return iteratorOf(() => letters.next(), end);
}
