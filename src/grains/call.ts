import { inspect } from 'node:util';
import { DEFAULT_TIMEOUT_MS, expiryError, type Expiry } from '../base/deadline.js';
import { describe } from '../base/describe.js';
import { ignore, keepShapeOf } from '../base/hot-path.js';
import type { StoreWrite } from '../storage/store.js';
import type { Traced } from '../telemetry/tracer.js';
import { copy } from './copy.js';
import type { GrainType, Method } from './grain-type.js';
import type { CallTransaction, Failure, OpenCall, Origin, Sender } from './sender.js';
import type { RequestContext } from './types.js';

/** Ends a call that has not started, and that another silo will run. Its caller never sees this. */
export const WITHDRAWN = new Error('The call is left for the next owner of the shard.');

export const NO_REQUEST: RequestContext = Object.freeze({});

/** A call's request context: its sender's, with its own laid over that. */
export function requestOf(sender: Sender | undefined, added: RequestContext | undefined): RequestContext {
  const inherited = sender?.request ?? NO_REQUEST;
  if (inherited === NO_REQUEST && !added) return NO_REQUEST;
  return Object.freeze(copy({ ...inherited, ...added }, 'The request context'));
}

export interface GrainAddress {
  readonly type: GrainType;
  readonly key: string;
}

export const nameOfGrain = ({ type, key }: GrainAddress): string => `${type.id}(${describe(key)})`;

/** Records that a tick or a delivery was handled. If the call saves, it goes in the same commit as the state. */
export interface Receipt {
  /** Called at the moment of the commit. */
  writes(): StoreWrite[];
  /** Called once those writes are durable. */
  taken(): void;
}

/** One call to a grain on this host, from when it is made until its method ends. Its times are monotonic. */
export class Call implements Sender, Origin, OpenCall {
  readonly id: number;
  readonly type: GrainType;
  readonly method: Method;
  readonly key: string;
  args: unknown[];
  request = NO_REQUEST;
  transaction: CallTransaction | undefined = undefined;

  // The caller's side.
  /** The call or the transaction that waits for it. In a cluster, this is its name. */
  caller: Sender | string | undefined = undefined;
  /** When its deadline began to count. A busy host reads the clock only for the calls that need it: see `CallTable.time`. */
  madeMs: number | undefined = undefined;
  timeoutMs = DEFAULT_TIMEOUT_MS;
  origin: Origin | undefined = undefined;
  resolve = ignore;
  reject = ignore;
  unwatch: (() => void) | undefined = undefined;
  /** Set if its caller stopped waiting while it ran. The call table fills in the time. */
  abandoned: { readonly error: Error; atMs?: number } | undefined = undefined;
  /** Whether it was given up for its deadline, its signal or the end of the silo. */
  isExpired = false;
  /** Gets its outcome if that comes after it was abandoned. */
  onLateEnd: ((failure: Failure) => void) | undefined = undefined;
  /** The length of the chain of calls that led to it since the silo began to stop. */
  stopDepth = 0;
  /** A deactivation waits for it, so it may activate its grain even while memory is short. */
  freesMemory = false;
  traced: Traced | undefined = undefined;

  // The grain's side.
  mailbox: { withdraw(call: Call): void } | undefined = undefined;
  /** Set once it has started. */
  activation: (Origin & { close(): void }) | undefined = undefined;
  ended = false;
  receipt: Receipt | undefined = undefined;
  /** Its last save, while that is not yet durable. */
  saving: Promise<void> | undefined = undefined;
  #controller: AbortController | undefined = undefined;

  // Its links in its mailbox's list or, once it runs, in its activation's; and in the call table's.
  previous: Call | undefined = undefined;
  next: Call | undefined = undefined;
  older: Call | undefined = undefined;
  newer: Call | undefined = undefined;

  constructor(id: number, type: GrainType, method: Method, key: string, args: unknown[]) {
    this.id = id;
    this.type = type;
    this.method = method;
    this.key = key;
    this.args = args;
  }

  get signal(): AbortSignal {
    if (this.abandoned) return this.#controller?.signal ?? AbortSignal.abort(this.abandoned.error);
    return (this.#controller ??= new AbortController()).signal;
  }

  /** A call is the origin of the references in its arguments, for whichever activation comes to run it. */
  sender(): Sender | undefined {
    return this.activation?.sender();
  }

  /** Hides its fields, which lead to every caller's request context: Node prints it with any promise that it has made. */
  [inspect.custom](): string {
    return this.method.label;
  }

  expire(why: Expiry): void {
    this.isExpired = true;
    this.giveUp(expiryError(this.method.label, why, this.activation !== undefined));
  }

  /** Rejects it. If it is waiting, it leaves its mailbox. If it is running, its grain stays busy until the method ends. */
  giveUp(error: Error): void {
    if (this.ended || this.abandoned) return;
    if (this.activation) this.abandoned = { error };
    else this.mailbox!.withdraw(this);
    this.reject(error);
    this.#controller?.abort(error);
    this.transaction?.answered(this, { error });
  }
}

keepShapeOf(new Call(0, undefined as never, undefined as never, '', []));
