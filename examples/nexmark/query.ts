// What a query is made of, and the loop that replays events through one.
import type { Client, Hosted, Replies } from 'gpu-actors';
import type { Slice } from './model.js';
import type { Results } from './results.js';
import { startOf, STEP_MS, WINDOW_MS } from './rules.js';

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

/** Runs a query on a silo with a manual clock. It then stops the silo, since only that gets a cluster's last events. */
export async function run(query: Query, silo: Client, slices: Iterable<Slice>, give: Give): Promise<void> {
  await Promise.all([follow(query, silo, give), replay(query, silo, slices, give).finally(() => silo.stop())]);
}

/** Reads a query's events until the silo stops or the signal fires. It rejects if a timer or a sent message fails. */
export async function follow(query: Query, silo: Client, give: Give, signal?: AbortSignal): Promise<void> {
  async function readEvents(): Promise<void> {
    for await (const { values } of query.events?.(silo, { signal }) ?? []) give(values);
  }
  async function refuseDeadLetters(): Promise<void> {
    for await (const { error } of silo.deadLetters({ signal })) throw error;
  }
  await Promise.all([readEvents(), refuseDeadLetters()]);
}

/** The clock is the watermark: it moves to a slice's end once that has been fed, so a timer has seen all earlier events. */
async function feedSlice(query: Query, silo: Client, slice: Slice, give: Give): Promise<void> {
  const [outcomes] = await Promise.all([Promise.all(query.feed(silo, slice)), silo.advance(slice.endMs)]);
  for (const { errors } of outcomes) if (errors.length > 0) throw errors[0].error;
  if (query.replies) give(query.replies(slice, outcomes[0].values));
}

/**
 * Feeds all the slices, and reads what is left. With `storage`, several can be `inFlight` and so share a commit. They
 * still run in order. A cluster takes one at a time, since its shards meet only when an `advance` ends.
 */
export async function replay(
  query: Query,
  silo: Client,
  slices: Iterable<Slice>,
  give: Give,
  inFlight = 1,
): Promise<void> {
  await query.prepare?.(silo);
  const fed: Promise<void>[] = [];
  let endMs = 0;
  for (const slice of slices) {
    endMs = slice.endMs;
    fed.push(feedSlice(query, silo, slice, give));
    // Its failure is thrown when its turn comes to be awaited.
    fed.at(-1)!.catch(() => {});
    if (fed.length >= inFlight) await fed.shift();
  }
  await Promise.all(fed);
  // For a cluster's sake, the last sliding windows are still closed a step at a time.
  for (let afterMs = 0; afterMs <= WINDOW_MS; afterMs += STEP_MS) await silo.advance(startOf(endMs + afterMs, STEP_MS));
  await silo.advance(Number.MAX_SAFE_INTEGER);
  for await (const results of query.state?.(silo) ?? []) give(results);
}
