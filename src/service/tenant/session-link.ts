import type { Fields } from '../protocol/definitions.js';

/** What a session does for its silo when no request has asked for it. */
export interface SessionLink {
  /** Sends a message that answers no request, if there is a connection. */
  notify(head: Fields): void;
  /** Gives a promise, to wait for before sending more, if the client has much left to read. */
  room(): Promise<void> | undefined;
  /** Has the silo fire the timers that are due, within the tenant's share of the device and its time limit. */
  wake(): void;
}
