import type { TimerHooks } from '../../actors/direct/timers.js';
import type { Fields } from '../protocol/definitions.js';

/** What a session does for its silo when no request has asked for it. */
export interface SessionLink {
  /** Sends a message that answers no request, if there is a connection. */
  notify(head: Fields): void;
  /** Gives a promise, to wait for before sending more, if the client has much left to read. */
  room(): Promise<void> | undefined;
  /** Whether the client is away, or is not keeping up with its events. */
  isBehind(): boolean;
  /** Keeps the silo's timers within the tenant's share of the device and its time limit. */
  readonly timers: TimerHooks;
}
