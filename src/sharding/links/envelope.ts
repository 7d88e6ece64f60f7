// What travels between callers and shards. The names of the fields are part of the protocol.

import { plainError, revivedError, type PlainError } from '../../base/plain-error.js';
import type { TraceContext } from '../../telemetry/trace-context.js';

/** What a shard is asked to do. It is plain data, and no one changes it once it has been sent. */
export interface Request {
  readonly op: string;
}

/** One try at getting a request to a shard. */
export interface Envelope {
  readonly shard: string;
  readonly from: string;
  /** Its place among its sender's requests to this shard, or 0 if it has none and may be run any number of times. */
  readonly seq: number;
  /** The sender has finished with all its requests below `low`, and with those in `done`. */
  readonly low: number;
  readonly done: readonly number[];
  /** The last request before it that was unanswered when this was sent, or 0. The sender will never fill a gap after that. */
  readonly previous?: number;
  /** How much longer its caller will wait. */
  readonly leftMs: number;
  readonly trace?: TraceContext;
  readonly request: Request;
}

/** What became of the messages that a request sent to other shards. */
export interface SendOutcome {
  readonly failedSends: number;
  readonly error?: PlainError;
}

export interface Answer<T = unknown> {
  readonly value?: T;
  readonly error?: PlainError;
  /** Set if some of the messages that it sent have failed. */
  readonly aftermath?: SendOutcome;
  /** Set if the request was not run because its number had been used: the last number that the shard has taken. */
  readonly lastTaken?: number;
}

/** `again`: the shard is not there, has no room, or lacks an earlier request. This one may have run. */
export type Reply = Answer | 'again';

/** A shard, to the silo that hosts it. */
export interface Shard {
  /** Runs a request. It never rejects. */
  receive(envelope: Envelope): Promise<Reply>;
  /** Holds new calls back before a move, and gives whether the running ones ended in time. If not, it resumes. */
  pause?(): Promise<boolean>;
  /** Deactivates idle grains and lets only grains call, when no silo will take over. It gives whether none is left. */
  windDown?(): boolean;
  /** Finishes what it has taken, and refuses the rest. */
  stop(): Promise<void>;
  /** Gives everything up, for a shard that another silo has taken or is about to. */
  close(): Promise<void>;
}

/** Stands in for a request that was given up, so that its sender's numbers have no gap. */
export const SKIP: Request = { op: 'skip' };
/** Says that its sender will make no more requests. */
export const GOODBYE: Request = { op: 'goodbye' };

/** The envelope of a request that has no place in its sender's order. */
export function unordered(shard: string, from: string, request: Request): Envelope {
  return { shard, from, seq: 0, low: 0, done: [], leftMs: Infinity, request };
}

export async function answerOf(run: () => unknown): Promise<Answer> {
  try {
    return { value: await run() };
  } catch (error) {
    return { error: plainError(error) };
  }
}

export function valueOf<T>({ value, error }: Answer): T {
  if (error) throw revivedError(error);
  return value as T;
}

/** About how many bytes plain data takes. */
export function weightOf(data: unknown): number {
  if (typeof data === 'string') return 16 + data.length;
  if (typeof data !== 'object' || data === null) return 8;
  if (ArrayBuffer.isView(data)) return 64 + data.byteLength;
  let sum = 32;
  for (const part of Array.isArray(data) ? data : Object.values(data)) sum += weightOf(part);
  return sum;
}
