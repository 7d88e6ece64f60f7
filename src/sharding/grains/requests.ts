// What a shard of grains can be asked, and what it answers. Values are in the encoding of saved state. Answers and tags
// are stored, and old and new silos exchange all of this, so the names of the fields are fixed.

import { encode } from '../../grains/encoding.js';

/** Identifies one attempt at a transaction throughout the cluster. */
export interface AttemptTag {
  /** The coordinator's member, the transaction's number there, and the attempt's number. */
  readonly member: string;
  readonly number: number;
  readonly run: number;
  /** Lower is older. All the attempts at one transaction have the same. */
  readonly age: number;
  /** The name of the call that started the transaction. */
  readonly caller: string | undefined;
}

export const nameOfTransaction = ({ member, number }: AttemptTag): string => `${member}.t${number}`;
export const nameOfAttempt = (tag: AttemptTag): string => `${nameOfTransaction(tag)}.${tag.run}`;

/** A shard that has a branch of an attempt. The mark tells that branch from one that a later owner starts afresh. */
export type BranchMark = [shard: string, mark: string];
/** The mark of a branch that was lost when its shard changed owner. */
export const LOST = 'lost';

export interface GrainRequest {
  readonly op: 'grain';
  readonly type: string;
  readonly key: string;
  readonly method: string;
  /** The arguments, and the request context. */
  readonly payload: Uint8Array;
  /** The name of the call or the transaction that waits for it. */
  readonly caller: string | undefined;
  readonly transaction: AttemptTag | undefined;
  /** What a `cancel` request calls it. Only a call with a signal has one. */
  readonly name: string | undefined;
}

export interface GrainValue {
  /** What the method gave or threw. */
  readonly outcome: Uint8Array;
  readonly hasFailed: boolean;
  /** For a call in a transaction: the branches that it and its own calls reached. */
  readonly shares?: readonly BranchMark[];
}

/** Encodes what was thrown, or else the error that says why it cannot be. */
export function encodeThrown(thrown: unknown): Uint8Array {
  try {
    return encode(thrown, 'An error');
  } catch (refusal) {
    return encode(refusal, 'An error');
  }
}

export interface VoteRequest {
  /** Only the transaction's home is asked to commit, once the others have prepared. */
  readonly op: 'prepare' | 'commit' | 'abort';
  readonly tag: AttemptTag;
  readonly mark: string | undefined;
  readonly home?: string;
  readonly prepared?: readonly string[];
}

/** `yielded`: the attempt gave way to another or lost a branch, so the transaction should run again. */
export type Vote = 'yes' | 'no-changes' | 'yielded' | { readonly failure: Uint8Array };

/** Moves a shard's manual clock on. The answer is whether it is there: if it is not, the caller asks again. */
export interface GrainAdvanceRequest {
  readonly op: 'advance';
  readonly toMs: number;
  /** If not, the shard answers once it has stored that the time is to be reached. */
  readonly waits: boolean;
}

export type GrainShardRequest =
  | GrainRequest
  | GrainAdvanceRequest
  | VoteRequest
  // From a home, once it has committed.
  | { readonly op: 'finish'; readonly run: string }
  | { readonly op: 'skip' }
  // These are not ordered with other requests. `resolve` asks a home whether it has committed, and makes that final.
  | { readonly op: 'resolve'; readonly tag: AttemptTag }
  | { readonly op: 'cancel'; readonly name: string }
  | { readonly op: 'waits' }
  | { readonly op: 'census'; readonly type: string; readonly key: string | undefined };

/** How many of a class's grains are active, and one's state if a key was given and it has any. */
export interface GrainSummary {
  readonly active: number;
  readonly state: string | undefined;
}
