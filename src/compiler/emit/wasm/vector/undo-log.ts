import { branch, get, i32, ifElse, loop, set, tee, type Bytes } from '../binary.js';
import { ACCESS, OPS } from '../opcodes.js';

export const UNDO_LOG_BYTES = 16 << 10;

const ENTRY = { data: 0, address: 16, length: 20, bytes: 32 };
const COPY_MEMORY = [0xfc, 10, 0, 0];

export type UndoLog = ReturnType<typeof undoLogAt>;

/** The code that keeps what a batch's stores overwrote. `local` holds the address after the last entry. */
export function undoLogAt(start: Bytes, local: number) {
  const end = get(local);
  const undoLast = [
    [end, i32(ENTRY.bytes), OPS.sub.i32, tee(local), ACCESS.i32.load, 2, ENTRY.address],
    [end, end, ACCESS.i32.load, 2, ENTRY.length, COPY_MEMORY],
  ];
  return {
    clear: [start, set(local)],
    undo: loop(ifElse([end, start, OPS.ne.i32], [undoLast, branch(1)])),
    hasRoomFor: (count: number) => [end, start, OPS.sub.i32, i32(UNDO_LOG_BYTES - count * ENTRY.bytes), OPS.leU.i32],
    /** Saves up to 16 bytes, which `load` and `store` move. */
    save: (address: Bytes, length: number, { load, store }: { load: Bytes; store: Bytes }) => [
      [end, address, load, 0, 0, store, 0, ENTRY.data],
      [end, address, ACCESS.i32.store, 2, ENTRY.address],
      [end, i32(length), ACCESS.i32.store, 2, ENTRY.length],
      [end, i32(ENTRY.bytes), OPS.add.i32, set(local)],
    ],
  };
}
