// What a query is made of, and the loop that replays events through one.
import type { Client, Hosted, Replies } from 'gpu-actors';
import type { Slice } from './model.js';
import type { Results } from './results.js';

type Outcome = Replies<unknown, unknown>;

/** Its results come in one of three ways: as `events`, as `replies`, or from its `state` at the end. */
export interface Query {
  readonly gives: string;
  readonly actors: readonly Hosted[];
  prepare?(silo: Client): Promise<void>;
  /** Makes the calls for one slice. They run in the order made. */
  feed(silo: Client, slice: Slice): Promise<Outcome>[];
  events?(silo: Client, options: { signal?: AbortSignal; consumer?: string }): AsyncIterable<{ values: Results }>;
  /** Makes results of the replies to a slice's first call. */
  replies?(slice: Slice, values: unknown): Results;
  state?(silo: Client): AsyncIterable<Results>;
}

type Give = (results: Results) => void;

/** Runs a query on a silo with a manual clock, and settles once `give` has had its last results. */
export async function run(query: Query, silo: Client, slices: Iterable<Slice>, give: Give): Promise<void> {
  const fed = new AbortController();
  const { signal } = fed;

  async function readEvents(): Promise<void> {
    for await (const { values } of query.events?.(silo, { signal }) ?? []) give(values);
  }
  // A timer or a sent message has no caller to fail.
  async function refuseDeadLetters(): Promise<void> {
    for await (const { error } of silo.deadLetters({ signal })) throw error;
  }

  await Promise.all([readEvents(), refuseDeadLetters(), replay(query, silo, slices, give).finally(() => fed.abort())]);
}

/** The clock is the watermark: it moves to a slice's end once that has been fed, so a timer has seen all earlier events. */
export async function replay(query: Query, silo: Client, slices: Iterable<Slice>, give: Give): Promise<void> {
  await query.prepare?.(silo);
  for (const slice of slices) {
    const [outcomes] = await Promise.all([Promise.all(query.feed(silo, slice)), silo.advance(slice.endMs)]);
    for (const { errors } of outcomes) if (errors.length > 0) throw errors[0].error;
    if (query.replies) give(query.replies(slice, outcomes[0].values));
  }
  await silo.advance(Number.MAX_SAFE_INTEGER);
  for await (const results of query.state?.(silo) ?? []) give(results);
}
