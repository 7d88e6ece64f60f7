import type { ActorRequest, Mail, TablesRequest } from './requests.js';

const NO_LETTERS = { rounds: 0, crossings: 0, subjects: [], stride: 0, letters: new Uint8Array() };

export const isTableWrite = (request: ActorRequest): request is TablesRequest =>
  request.op === 'setTables' || request.op === 'patchTable';

/** The mail by which a pool's first shard has the others make a write too. It outlasts its caller, as all mail does. */
export const relayOf = ({ batch, ...write }: TablesRequest, shards: readonly string[]): [shard: string, Mail][] =>
  shards.slice(1).map((shard) => [shard, { op: 'mail', batch, leftMs: Infinity, write, ...NO_LETTERS }]);
