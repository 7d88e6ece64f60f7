// What a shard of grains can be asked, and what it answers. Values are in the encoding of saved state.

/** One run of a transaction's work. */
export interface RunTag {
  readonly member: string;
  /** The transaction's number at that member, and which of its runs this is. */
  readonly number: number;
  readonly run: number;
  /** Lower is older. Its runs all have the same. */
  readonly age: number;
  /** The call that started it. */
  readonly caller: string | undefined;
}

export const nameOfTransaction = ({ member, number }: RunTag): string => `${member}.t${number}`;
export const nameOfRun = (tag: RunTag): string => `${nameOfTransaction(tag)}.${tag.run}`;

/** A shard that takes part in a run, and what tells its share from any that a later owner starts afresh. */
export type Share = [shard: string, mark: string];
/** The mark of a share that has gone with its owner. */
export const LOST = 'lost';

export interface GrainRequest {
  readonly op: 'grain';
  readonly type: string;
  readonly key: string;
  readonly method: string;
  /** The arguments, and the request context. */
  readonly payload: Uint8Array;
  /** The call or the transaction that waits for it. */
  readonly caller: string | undefined;
  readonly transaction: RunTag | undefined;
  /** Only one that can be cancelled has a name. */
  readonly name: string | undefined;
}

export interface GrainValue {
  /** What the method gave or threw. */
  readonly outcome: Uint8Array;
  readonly hasFailed: boolean;
  readonly shares?: readonly Share[];
}

export interface VoteRequest {
  /** The transaction's home is asked to commit, once the others have prepared. Its commit is the decision. */
  readonly op: 'prepare' | 'commit' | 'abort';
  readonly tag: RunTag;
  readonly mark: string | undefined;
  readonly home?: string;
  readonly prepared?: readonly string[];
}

/** `yielded`: the run gave way to another or lost a share, and should be made again. */
export type Vote = 'yes' | 'no-changes' | 'yielded' | { readonly failure: Uint8Array };

export type GrainShardRequest =
  | GrainRequest
  | VoteRequest
  // From a home, once it has committed.
  | { readonly op: 'finish'; readonly run: string }
  | { readonly op: 'skip' }
  // These have no place in any order. The first asks a home whether it has committed, and makes that final.
  | { readonly op: 'resolve'; readonly tag: RunTag }
  | { readonly op: 'cancel'; readonly name: string }
  | { readonly op: 'waits' }
  | { readonly op: 'census'; readonly type: string; readonly key: string | undefined };

/** How many of a class's grains are active, and one's state if a key was given and it has any. */
export interface Census {
  readonly active: number;
  readonly state: string | undefined;
}
