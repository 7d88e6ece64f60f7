// A remote silo's events and dead letters, which the service sends unasked.

import type { GpuActorsError } from '../../base/errors.js';
import type { Feed } from '../../base/feed.js';
import type { DeadLetter } from '../../engine/dead-letters.js';
import type { Telemetry } from '../../telemetry/telemetry.js';
import type { Fields } from '../protocol/definitions.js';
import type { Listener, RemoteSession } from './remote-session.js';

/** Subscribes to `source` until `feed` ends. A lost connection fails the feed, and a stopped silo ends it. */
export function follow(
  session: RemoteSession,
  feed: Feed<unknown>,
  source: Fields,
  receive: Listener['receive'],
): void {
  const number = session.newNumber();
  const end = (error: GpuActorsError | undefined): void => (error ? feed.fail(error) : feed.end());
  session.listeners.set(number, { receive, end });
  session.call({ label: 'A subscription', fields: { op: 'subscribe', feed: number, ...source } }).catch(end);
  feed.onEnd(() => {
    session.listeners.delete(number);
    session.release({ op: 'unsubscribe', feed: number });
  });
}

/** Makes a feed that copies each dead letter to the telemetry, and gives its number. It takes none from a reader. */
export function tapDeadLetters(session: RemoteSession, { deadLetters, counters }: Telemetry): number | undefined {
  if (!deadLetters) return undefined;
  const feed = session.newNumber();
  const receive = (deadLetter: DeadLetter): void => {
    deadLetters.note(deadLetter);
    const { actor: type, message: method, from, missed = 0 } = deadLetter;
    counters?.addDeadLetters({ type, method, count: 1 + missed }, from !== undefined);
  };
  session.listeners.set(feed, { receive, end() {} });
  return feed;
}
