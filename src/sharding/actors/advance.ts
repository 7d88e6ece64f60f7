import { realClockError, type Advance } from '../../actors/advance.js';
import { valueOf } from '../links/envelope.js';
import { answered } from '../links/request-sender.js';
import { requireOpen, type FanOut, type ShardCaller } from './fan-out.js';
import type { AdvanceRequest } from './requests.js';

/** Asks every shard to move its clock on, and those that have not got there again, until all have. */
export function advanceFanOut({ requestSender, order }: ShardCaller, { toMs }: Advance): FanOut<void> {
  return {
    holds: true,
    async start(sendOptions) {
      for (let shards = requestSender.network.shardsOf('actor'); shards.length > 0;) {
        requireOpen(requestSender, shards);
        const request: AdvanceRequest = { op: 'advance', toMs, batch: order.tagFor(shards, true, { now: toMs }) };
        const answers = await Promise.all(shards.map((shard) => requestSender.send(shard, request, sendOptions)));
        // What timers send is no call's, so a limit that it passes shows only in dead letters.
        const arrivals = answers.map((answer) => valueOf<boolean | undefined>(answered(answer)));
        // A silo of a release without a manual clock ignores the request.
        if (arrivals.includes(undefined)) throw realClockError();
        shards = shards.filter((_, i) => !arrivals[i]);
      }
    },
  };
}
