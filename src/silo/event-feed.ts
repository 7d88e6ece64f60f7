import type { Subject } from '../engine/plan.js';
import type { Format } from '../engine/wiring.js';
import { assembleColumn, newArrays, rowBytesOf } from '../schema/columns.js';
import { layoutOf } from '../schema/layout.js';
import type { Shape } from '../schema/shape.js';
import { Feed } from './feed.js';

/** A consumer that is this far behind holds up the silo's next batch. */
const BACKLOG_BYTES = 16 << 20;
const BYTES_PER_PARCEL = 256;

/** Letters, of which `count` have the tag that is wanted. */
interface Parcel {
  readonly letters: Uint8Array<ArrayBuffer>;
  readonly stride: number;
  readonly tag: number;
  readonly count: number;
}

export interface EventColumns {
  keys: object;
  values: object;
}

/** One consumer's events of one name. Each step gives all that have gathered since the last. */
export class EventFeed extends Feed<EventColumns> {
  readonly #subject: Subject;
  readonly #onTaken: () => void;
  #parcels: Parcel[] = [];
  #bytes = 0;

  constructor(subject: Subject, onTaken: () => void, onEnd: () => void) {
    super(onEnd);
    this.#subject = subject;
    this.#onTaken = onTaken;
  }

  get isFull(): boolean {
    return this.#bytes >= BACKLOG_BYTES;
  }

  offer({ subjects, stride }: Format, letters: Uint8Array<ArrayBuffer>): void {
    const tag = subjects.indexOf(this.#subject);
    const words = new Uint32Array(letters.buffer);
    let count = 0;
    for (let at = 0; at < words.length; at += stride / 4) count += Number(words[at] === tag);
    if (count === 0) return;
    this.#parcels.push({ letters, stride, tag, count });
    this.#bytes += letters.length + BYTES_PER_PARCEL;
    this.wake();
  }

  protected take(): EventColumns | undefined {
    const parcels = this.#parcels;
    if (parcels.length === 0) return undefined;
    this.drop();
    return eventColumns(this.#subject, parcels);
  }

  protected drop(): void {
    this.#parcels = [];
    this.#bytes = 0;
    this.#onTaken();
  }
}

export const eventColumns = ({ type, name, letterArgsOffset }: Subject, parcels: readonly Parcel[]): EventColumns => ({
  keys: columnIn(parcels, type.actor.key, type.letterKeyOffset),
  values: columnIn(parcels, type.actor.events[name], letterArgsOffset),
});

/** Gathers the part of each wanted letter that starts at an offset. */
function columnIn(parcels: readonly Parcel[], shape: Shape, offset: number): object {
  const arrays = newArrays(
    shape,
    parcels.reduce((sum, { count }) => sum + count, 0),
  );
  layoutOf(shape).leaves.forEach((leaf, i) => {
    const Units = arrays[i].BYTES_PER_ELEMENT >= 4 ? Uint32Array : Uint8Array;
    const unit = Units.BYTES_PER_ELEMENT;
    const [target, start, length] = [
      new Units(arrays[i].buffer as ArrayBuffer),
      (offset + leaf.offset) / unit,
      rowBytesOf(leaf) / unit,
    ];
    let filled = 0;
    for (const { letters, stride, tag } of parcels) {
      const [tags, source] = [new Uint32Array(letters.buffer), new Units(letters.buffer)];
      for (let word = 0, at = start; word < tags.length; word += stride / 4, at += stride / unit) {
        if (tags[word] === tag) for (let j = 0; j < length; j++) target[filled++] = source[at + j];
      }
    }
  });
  return assembleColumn(shape, arrays);
}
