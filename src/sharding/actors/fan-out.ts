import { GpuActorsError } from '../../base/errors.js';
import { answered, type Courier, type Wish } from '../links/courier.js';
import { revivedError, type Answer, type Request } from '../links/envelope.js';

/** What a call asks of shards, from when it is made until it starts. */
export interface Work<T> {
  readonly changesState: boolean;
  /** As a `Batch` has them. */
  readonly holds?: boolean;
  readonly prepare?: () => Promise<unknown>;
  /** Called once it is over, whether or not it started. */
  readonly release?: () => void;
  /** Makes its requests before it returns. */
  start(wish: Wish): Promise<T>;
}

export function requireOpen({ network }: Courier, shards: readonly string[]): void {
  const [problem] = shards.flatMap((shard) => network.problemOf?.(shard) ?? []);
  if (problem) throw revivedError(problem);
}

/** One call's requests to several shards. If some fail and some do not, one that changes state was partly applied. */
export async function fanOut<T>(
  courier: Courier,
  requests: readonly (readonly [shard: string, request: Request])[],
  wish: Wish,
  changesState: boolean,
): Promise<{ values: T[]; failedSends: number }> {
  requireOpen(
    courier,
    requests.map(([shard]) => shard),
  );
  const answers = (await Promise.all(requests.map(([shard, request]) => courier.send(shard, request, wish)))).map(
    answered,
  );
  const errors = answers.flatMap(({ error, aftermath }) => error ?? aftermath?.error ?? []);
  if (errors.length === 0) {
    const failedSends = answers.reduce((sum, { aftermath }) => sum + (aftermath?.failedSends ?? 0), 0);
    return { values: answers.map(({ value }) => value as T), failedSends };
  }
  const cause = revivedError(
    errors.find(({ code }) => code === 'PARTLY_APPLIED' || code === 'OUTCOME_UNKNOWN') ?? errors[0],
  );
  const hasNoEffect = !changesState || answers.every((answer: Answer) => answer.error);
  if (hasNoEffect || cause.code === 'PARTLY_APPLIED' || cause.code === 'OUTCOME_UNKNOWN') throw cause;
  throw new GpuActorsError(
    'PARTLY_APPLIED',
    `Some shards ran their part of this call, and some did not. ${cause.message}`,
    { cause },
  );
}
