import { GpuActorsError } from '../../base/errors.js';
import { revivedError } from '../../base/plain-error.js';
import type { WorkOrder } from '../../device/work-order.js';
import type { TypePlan } from '../../engine/plan.js';
import { answered, type RequestSender, type SendOptions } from '../links/request-sender.js';
import type { Request } from '../links/envelope.js';
import { shardsOf, type Network } from '../links/network.js';
import type { Batch, Order } from './order.js';

/** What a port makes its requests with. */
export interface ShardCaller {
  readonly requestSender: RequestSender;
  readonly order: Order;
  /** The work order of the device whose arrays the caller may pass, if it has one. */
  readonly device: WorkOrder | undefined;
}

/** What one call asks of shards. */
export interface FanOut<T> extends Partial<Pick<Batch, 'holds'>> {
  /** Fetches its inputs, once all earlier calls have ended. */
  readonly prepare?: () => Promise<unknown>;
  /** Reserves its idempotency key, and rejects if another call has that. */
  readonly claim?: (sendOptions: SendOptions) => Promise<unknown>;
  /** Makes its requests before it returns. */
  start(sendOptions: SendOptions): Promise<T>;
}

export const shardsOfType = (network: Network, { actor }: TypePlan): string[] =>
  shardsOf(network.groupOf('actor', actor.name));

export const toEach = (shards: readonly string[], request: Request) => shards.map((shard) => [shard, request] as const);

/** Throws the reason why no silo can open one of the shards, if there is one. */
export function requireOpen({ network }: RequestSender, shards: readonly string[]): void {
  const [problem] = shards.flatMap((shard) => network.problemOf?.(shard) ?? []);
  if (problem) throw revivedError(problem);
}

/** One call's requests to several shards. If some fail and some do not, one that changes state was partly applied. */
export async function fanOut<T>(
  requestSender: RequestSender,
  requests: readonly (readonly [shard: string, request: Request])[],
  sendOptions: SendOptions,
  changesState: boolean,
): Promise<{ values: T[]; failedSends: number }> {
  const shards = requests.map(([shard]) => shard);
  requireOpen(requestSender, shards);
  const sent = requests.map(([shard, request]) => requestSender.send(shard, request, sendOptions));
  const answers = (await Promise.all(sent)).map(answered);
  const errors = answers.flatMap(({ error, aftermath }) => error ?? aftermath?.error ?? []);
  if (errors.length === 0) {
    const failedSends = answers.reduce((sum, { aftermath }) => sum + (aftermath?.failedSends ?? 0), 0);
    return { values: answers.map(({ value }) => value as T), failedSends };
  }
  const uncertain = errors.find(({ code }) => code === 'PARTLY_APPLIED' || code === 'OUTCOME_UNKNOWN');
  const cause = revivedError(uncertain ?? errors[0]);
  if (uncertain || !changesState || answers.every(({ error }) => error)) throw cause;
  const message = `Some shards ran their part of this call, and some did not. ${cause.message}`;
  throw new GpuActorsError('PARTLY_APPLIED', message, { cause });
}
