import { inspect } from 'node:util';
import { DEFAULT_TIMEOUT_MS } from '../base/deadline.js';
import { ignore, keepShapeOf } from '../base/hot-path.js';
import type { StoreWrite } from '../storage/store.js';
import type { Traced } from '../telemetry/tracer.js';
import type { Activation } from './activation.js';
import type { GrainType, Method } from './grain-type.js';
import type { Mailbox } from './mailbox.js';
import type { Heritage, Origin, TransactionTag } from './reference.js';
import type { RequestContext } from './types.js';

export const NO_REQUEST: RequestContext = Object.freeze({});

/** Records that a tick or a delivery was handled. If the call saves, it goes in the same commit as the state. */
export interface Receipt {
  /** Asked for at the moment of the commit. */
  writes(): StoreWrite[];
  taken(): void;
}

/** One call, from when it is made until its method ends. */
export class Call implements Heritage, Origin {
  // What it carries. With the names of its type and method, this is all plain data.
  readonly id: number;
  readonly type: GrainType;
  readonly method: Method;
  readonly key: string;
  args: unknown[];
  request = NO_REQUEST;
  /** Like all its times, this is by its host's monotonic clock. */
  deadlineMs: number;
  /** The call or the transaction that waits for it, or 0. */
  callerId = 0;
  transaction: TransactionTag | undefined = undefined;

  // The caller's side.
  readonly madeMs: number;
  timeoutMs = DEFAULT_TIMEOUT_MS;
  origin: Origin | undefined = undefined;
  resolve = ignore;
  reject = ignore;
  unwatch: (() => void) | undefined = undefined;
  /** When its caller stopped waiting for it while it ran, and why. */
  abandoned: { atMs: number; error: Error } | undefined = undefined;
  /** Gets its outcome if that comes after it was abandoned. */
  late: ((failure: { error: unknown } | undefined) => void) | undefined = undefined;
  /** How many calls in a row, each made by the last, led to it while the silo was stopping. */
  lateness = 0;
  /** A deactivation waits for it, so it does not wait for memory. */
  freesMemory = false;
  traced: Traced | undefined = undefined;

  // The grain's side.
  mailbox: Mailbox | undefined = undefined;
  activation: Activation | undefined = undefined;
  /** Its index among its activation's running calls. */
  seat = 0;
  ended = false;
  receipt: Receipt | undefined = undefined;
  /** Its last save, while that is not yet durable. */
  saving: Promise<void> | undefined = undefined;
  #controller: AbortController | undefined = undefined;

  // Its places in its mailbox, and among all the silo's calls.
  ahead: Call | undefined = undefined;
  behind: Call | undefined = undefined;
  older: Call | undefined = undefined;
  newer: Call | undefined = undefined;

  constructor(id: number, type: GrainType, method: Method, key: string, args: unknown[], nowMs: number) {
    this.id = id;
    this.type = type;
    this.method = method;
    this.key = key;
    this.args = args;
    this.madeMs = nowMs;
    this.deadlineMs = nowMs + DEFAULT_TIMEOUT_MS;
  }

  get signal(): AbortSignal {
    if (this.abandoned) return this.#controller?.signal ?? AbortSignal.abort(this.abandoned.error);
    return (this.#controller ??= new AbortController()).signal;
  }

  /** The references in its arguments belong to whichever activation runs it. */
  sender(): Heritage | undefined {
    return this.activation?.sender();
  }

  /** Node prints it with any promise that an overlapping call has made, and it leads to every caller's request. */
  [inspect.custom](): string {
    return this.method.label;
  }

  /** Answers the caller, though the method runs on. */
  abandon(error: Error, nowMs: number): void {
    this.abandoned = { atMs: nowMs, error };
    this.reject(error);
    this.#controller?.abort(error);
  }
}

keepShapeOf(new Call(0, undefined as never, undefined as never, '', [], 0.5));
