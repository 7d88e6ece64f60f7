import type { DeadLetter } from '../../actors/types.js';
import type { GpuActorsError } from '../../base/errors.js';
import { Feed } from '../../base/feed.js';
import type { Telemetry } from '../../telemetry/telemetry.js';
import type { Fields } from '../protocol/terms.js';
import type { Link, Listener } from './link.js';

/** Subscribes to one of a remote silo's feeds, until `feed` ends. A lost connection is an error in `feed`. */
export function follow(link: Link, feed: Feed<unknown>, source: Fields, receive: (value: never) => void): void {
  const number = link.newNumber();
  // A silo that was stopped has ended its feeds, and missed nothing.
  const cutOff = (error: GpuActorsError): void => (error.code === 'USE_AFTER_RELEASE' ? feed.end() : feed.fail(error));
  link.listeners.set(number, { receive: receive as Listener['receive'], cutOff });
  link.call({ label: 'A subscription', fields: { op: 'subscribe', feed: number, ...source } }).catch(cutOff);
  feed.onEnd(() => {
    link.listeners.delete(number);
    link.release({ op: 'unsubscribe', feed: number });
  });
}

/** Gives the number of a feed that copies each dead letter to the telemetry. Unlike a subscription, it takes none. */
export function tapDeadLetters(link: Link, { deadLetters, counters }: Telemetry): number | undefined {
  if (!deadLetters) return undefined;
  const feed = link.newNumber();
  const receive = (letter: unknown): void => {
    deadLetters.note(letter as DeadLetter);
    if (counters) counters.deadLetters++;
  };
  link.listeners.set(feed, { receive, cutOff() {} });
  return feed;
}
