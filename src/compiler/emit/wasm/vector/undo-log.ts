import { BRANCH, END, get, i32, IF, LOOP, set, tee, type Bytes } from '../binary.js';
import { ACCESS, OPS } from '../opcodes.js';

export const UNDO_LOG_BYTES = 16 << 10;

const ENTRY = { data: 0, address: 16, length: 20, bytes: 32 };
const COPY_MEMORY = [0xfc, 10, 0, 0];

/** What a batch's stores overwrote, in the thread's scratch memory. */
export class UndoLog {
  readonly #start: Bytes;
  /** The local that holds the address after the last entry. */
  readonly #end: number;

  constructor(start: Bytes, end: number) {
    this.#start = start;
    this.#end = end;
  }

  clear(): Bytes {
    return [this.#start, set(this.#end)];
  }

  hasRoomFor(entries: number): Bytes {
    return [get(this.#end), this.#start, OPS.sub.i32, i32(UNDO_LOG_BYTES - entries * ENTRY.bytes), OPS.leU.i32];
  }

  /** Saves up to 16 bytes, which `load` and `store` move. */
  save(address: Bytes, length: number, { load, store }: { load: Bytes; store: Bytes }): Bytes {
    const end = get(this.#end);
    return [
      [end, address, load, 0, 0, store, 0, ENTRY.data],
      [end, address, ACCESS.i32.store, 2, ENTRY.address],
      [end, i32(length), ACCESS.i32.store, 2, ENTRY.length],
      [end, i32(ENTRY.bytes), OPS.add.i32, set(this.#end)],
    ];
  }

  undo(): Bytes {
    const end = get(this.#end);
    return [
      [LOOP, end, this.#start, OPS.ne.i32, IF],
      [end, i32(ENTRY.bytes), OPS.sub.i32, tee(this.#end), ACCESS.i32.load, 2, ENTRY.address],
      [end, end, ACCESS.i32.load, 2, ENTRY.length, COPY_MEMORY],
      [BRANCH, 1, END, END],
    ];
  }
}
