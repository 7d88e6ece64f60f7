import type { ActorRequest, MessageBatch, TablesRequest } from './requests.js';

const NO_MESSAGES = { rounds: 0, crossings: 0, subjects: [], stride: 0, letters: new Uint8Array() };

export const isTableWrite = (request: ActorRequest): request is TablesRequest =>
  request.op === 'setTables' || request.op === 'patchTable';

/** The requests by which the first shard has the others make a write too. They are stored, and so outlast the caller. */
export const relayOf = (
  { batch, ...write }: TablesRequest,
  shards: readonly string[],
): [shard: string, MessageBatch][] =>
  shards.slice(1).map((shard) => [shard, { op: 'mail', batch, leftMs: Infinity, write, ...NO_MESSAGES }]);
