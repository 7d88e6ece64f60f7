// Who makes a call to a grain, and what the call inherits from them.

import type { GrainCallOptions, RequestContext } from './types.js';

/** How a call failed. It is a box, since `undefined` can be thrown. */
export type Failure = { readonly error: unknown } | undefined;

/** A call that has not been answered yet. */
export interface OpenCall {
  giveUp(error: Error): void;
}

/** One attempt at a transaction, as its calls see it. */
export interface CallTransaction {
  /** Counts a call as part of it, or throws if it is over. */
  admit(call: OpenCall, label: string): void;
  answered(call: OpenCall, failure: Failure): void;
  /** Rolls it back, unless it has already stopped taking calls. */
  fail(error: unknown): void;
}

/** The running call or the transaction that makes a call, which inherits its request context and transaction. */
export interface Sender {
  readonly request: RequestContext;
  readonly transaction: CallTransaction | undefined;
}

/** Whoever holds a reference: a grain or a transaction. A reference held by other code has no origin. */
export interface Origin {
  /** The call or the transaction whose code is running now. */
  sender(): Sender | undefined;
  /** Fires when the holder ends. */
  readonly lifetime?: AbortSignal;
}

/** Rejects a call that was refused as it was made. Like any other failed call, that rolls its transaction back. */
export function refuse(error: unknown, options?: GrainCallOptions, origin?: Origin): Promise<never> {
  if (!options?.detached) origin?.sender()?.transaction?.fail(error);
  return Promise.reject(error);
}
