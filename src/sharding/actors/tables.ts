import type { BorrowedColumns } from '../../actors/borrowed-columns.js';
import type { TableWrite } from '../../actors/tables.js';
import { assembleColumn } from '../../schema/columns.js';
import type { TypedArray } from '../../schema/storage.js';
import { requireSendable } from '../links/request-sender.js';
import { weightOf } from '../links/envelope.js';
import { HostColumn } from './host-column.js';
import { fanOut, requireOpen, shardsOfType, type FanOut, type ShardCaller } from './fan-out.js';
import { tablesSignature } from './signatures.js';

/** Sends a write to the first of its type's shards, which passes it on to the rest. */
export function tablesFanOut(
  { requestSender, order, device }: ShardCaller,
  { type, tables, rows }: TableWrite,
  borrowed: BorrowedColumns,
): FanOut<void> {
  const shards = shardsOfType(requestSender.network, type);
  const columns = tables.map(({ shape, parts, rows }) => new HostColumn(device, shape.of, parts, rows));
  return {
    // No link orders it against this caller's other batches, since it reaches most shards by way of the first.
    holds: true,
    prepare: () => Promise.all([borrowed.checkOnDevice(device!), ...columns.map((column) => column.fetch())]),
    async start(sendOptions) {
      const copyOf = (i: number): TypedArray[] => columns[i].arrays.map((array) => array.slice());
      const copies = tables.map(({ name, shape }, i) => [name, assembleColumn(shape.of, copyOf(i))]);
      const write = rows
        ? { op: 'patchTable', name: copies[0][0], rows, values: copies[0][1] }
        : { op: 'setTables', tables: Object.fromEntries(copies) };
      const batch = order.tagFor([], false, { now: order.now() });
      const request = { ...write, signature: tablesSignature(type), batch };
      requireSendable(`${write.op}(${type.actor.name})`, weightOf(request));
      requireOpen(requestSender, shards);
      await fanOut(requestSender, [[shards[0], request]], sendOptions, true);
    },
  };
}
