import { every, KEEP_ALIVE, type Clock } from '../base/clock.js';
import { STOP, type StopWord } from './stop-word.js';

/** Messages that committed turns have sent go on running for this long after the last caller has given up. */
const GRACE_MS = 5000;
const CHECK_MS = 100;

/** Watches a running batch. Once all its callers have given up, it interrupts their long turns and starts the grace period. */
export class AbandonmentWatch {
  /** Aborted when the grace period is over. The sent messages that are left then become dead letters. */
  readonly cutOff = new AbortController();
  readonly close: () => void;

  /** With `sparesSent`, a sent message's turn that has begun is never interrupted. */
  constructor(clock: Clock, stopWord: StopWord | undefined, isAbandoned: () => boolean, sparesSent: boolean) {
    let waitedMs = 0;
    const check = (): void => {
      if (!isAbandoned()) return;
      if ((waitedMs += CHECK_MS) >= GRACE_MS) this.cutOff.abort();
      stopWord?.set(this.cutOff.signal.aborted && !sparesSent ? STOP.everything : STOP.calls);
    };
    const cancel = every(clock, CHECK_MS, check, KEEP_ALIVE);
    this.close = () => {
      cancel();
      stopWord?.set(STOP.nothing);
    };
  }
}
