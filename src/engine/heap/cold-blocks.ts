import { GpuActorsError } from '../../base/errors.js';
import type { Header } from '../../schema/collections.js';
import { bytesOf } from '../../schema/storage.js';
import type { TypePlan } from '../plan.js';
import { RecordMap } from '../store/record-map.js';
import { newPage, type Page } from '../store/record-pages.js';
import type { MemoryBudget } from '../store/slot-table.js';
import { storedWordsOf } from './host-blocks.js';
import { blockLayoutOf, MAX_UNITS, UNIT_BYTES, type CollectionPlan } from './layout.js';

/** A larger block is cut into pieces of this size, so that changing a line of it copies little. */
const MAX_PIECE_WORDS = 4096;
/** A piece's record starts with its block and its number in that. */
const KEY_WORDS = 2;
/** What the host keeps for a piece besides its words: its key, and its share of the index. */
const OVERHEAD_BYTES = 32;

/** The pieces of one size. `page` has room for one of them. */
interface Pieces {
  readonly words: number;
  readonly records: RecordMap;
  readonly page: Page;
}

/** Sizes are rounded up to one of four in each octave. */
function pieceWordsFor(words: number): number {
  const step = 2 ** Math.max(2, 29 - Math.clz32(words));
  return Math.min(MAX_PIECE_WORDS, step * Math.ceil(words / step));
}

/**
 * The blocks of one heap that are in host memory, without their indexes. They are records of a few sizes, which are kept
 * as cold actors are, and so leave no gaps and can spill to the disk.
 */
export class ColdBlocks {
  /** What they would take of a heap, and what they take here. */
  units = 0;
  byteLength = 0;
  readonly #budget: MemoryBudget;
  readonly #bySize = new Map<number, Pieces>();
  /** By a field's id, no block of that field is larger. */
  #largest: number[] = [];
  #next = 0;

  constructor(budget: MemoryBudget) {
    this.#budget = budget;
  }

  /** No actor's blocks would take more of a heap. */
  get mostForOneActor(): number {
    return this.#largest.reduce((sum, units) => sum + units, 0);
  }

  /** About how many more units the host could hold. */
  get room(): number {
    const { spill, hostBytes } = this.#budget;
    if (!spill) return hostBytes / UNIT_BYTES;
    return hostBytes > 0 && spill.trim(hostBytes) ? Infinity : 0;
  }

  /** Adds a copy of a block, or else one of zeros, and gives the number that its header is to have. */
  add(plan: CollectionPlan, header: Header, source?: Uint32Array): number {
    const [{ words, records, page }, count] = this.#piecesOf(plan, header);
    page.records.fill(0);
    do page.records[0] = MAX_UNITS + (this.#next++ % MAX_UNITS);
    while (records.has(page.records, 0));
    for (let piece = 0; piece < count; piece++) {
      page.records[1] = piece;
      if (source) page.records.fill(0, KEY_WORDS).set(source.subarray(piece * words, (piece + 1) * words), KEY_WORDS);
      records.add(page, 0);
      this.#budget.spill?.trim(this.#budget.hostBytes);
    }
    const units = this.#charge(plan, header, 1);
    this.#largest[plan.id] = Math.max(this.#largest[plan.id] ?? 0, units);
    return page.records[0];
  }

  /** Copies a block to the start of `target`. */
  read(plan: CollectionPlan, header: Header, target: Uint32Array = new Uint32Array(storedWordsOf(plan, header))) {
    const [pieces, count] = this.#piecesOf(plan, header);
    for (let piece = 0; piece < count; piece++) {
      const length = Math.min(pieces.words, storedWordsOf(plan, header) - piece * pieces.words);
      fetch(pieces, header.block, piece);
      target.set(pieces.page.records.subarray(KEY_WORDS, KEY_WORDS + length), piece * pieces.words);
    }
    return target;
  }

  /** Fills `target` from a block, starting at byte `from` of it. */
  readPart(plan: CollectionPlan, header: Header, target: Uint8Array, from: number): void {
    const [pieces] = this.#piecesOf(plan, header);
    const piece = bytesOf(pieces.page.records.subarray(KEY_WORDS, KEY_WORDS + pieces.words));
    for (let filled = 0; filled < target.length;) {
      const start = (from + filled) % piece.length;
      const part = piece.subarray(start, start + target.length - filled);
      fetch(pieces, header.block, Math.floor((from + filled) / piece.length));
      target.set(part, filled);
      filled += part.length;
    }
  }

  /** Overwrites some runs of words, each given with its position. They are in order, and none is in two pieces. */
  write(plan: CollectionPlan, header: Header, runs: readonly (readonly [number, Uint32Array])[]): void {
    const [pieces] = this.#piecesOf(plan, header);
    const pieceOf = (run: number): number => Math.floor(runs[run][0] / pieces.words);
    for (let run = 0; run < runs.length;) {
      const piece = pieceOf(run);
      const record = fetch(pieces, header.block, piece);
      for (; run < runs.length && pieceOf(run) === piece; run++)
        pieces.page.records.set(runs[run][1], KEY_WORDS + (runs[run][0] % pieces.words));
      pieces.records.overwrite(record, 1, pieces.page);
    }
  }

  /** It does nothing if the block has been removed already. */
  remove(plan: CollectionPlan, header: Header): void {
    const [{ records, page }, count] = this.#piecesOf(plan, header);
    for (let piece = count - 1; piece >= 0; piece--)
      if (!records.take(Uint32Array.of(header.block, piece), 0, page, 0)) return;
    this.#charge(plan, header, -1);
    if (this.units === 0) this.#largest = [];
  }

  #piecesOf(plan: CollectionPlan, header: Header): [Pieces, count: number] {
    const words = pieceWordsFor(storedWordsOf(plan, header));
    if (!this.#bySize.has(words)) {
      const records = new RecordMap(KEY_WORDS + words, 0, KEY_WORDS, this.#budget.spill);
      this.#bySize.set(words, { words, records, page: newPage(1, KEY_WORDS + words) });
    }
    return [this.#bySize.get(words)!, Math.ceil(storedWordsOf(plan, header) / words)];
  }

  /** Counts a block in or out, and gives its size in a heap. */
  #charge(plan: CollectionPlan, header: Header, sign: 1 | -1): number {
    const [[{ words }, count], { units }] = [this.#piecesOf(plan, header), blockLayoutOf(plan, header.capacity)];
    this.units += sign * units;
    this.byteLength += sign * count * 4 * words;
    this.#budget.hostBytes -= sign * count * (OVERHEAD_BYTES + (this.#budget.spill ? 0 : 4 * words));
    return units;
  }
}

/** Copies a piece to the page, and gives its record's number. */
function fetch({ records, page }: Pieces, block: number, piece: number): number {
  page.records.set([block, piece]);
  const record = records.numberOf(page.records, 0);
  records.read(record, 1, page);
  return record;
}

export const noRoomOnHost = ({ actor }: TypePlan): GpuActorsError =>
  new GpuActorsError(
    'OUT_OF_MEMORY',
    `Neither the device nor the host has room for more of the collections of ${actor.name}. ` +
      'Remove some elements or actors, or raise limits.hostBytes. With storage, check that the disk has room.',
  );
