import { GpuActorsError } from '../../base/errors.js';
import { viewOf } from '../../schema/storage.js';
import type { Analysis } from '../analysis.js';
import { DeadLetterWriter } from '../dead-letters.js';
import { EngineDevice } from '../engine-device.js';
import type { RunnerContext } from '../executor.js';
import { errorAnswerTo } from '../message-layout.js';
import type { MessageType } from '../message-type.js';
import { inRowOrder } from '../row-job.js';
import { TurnErrors } from '../turn-errors.js';
import type { FailureOf } from '../turn-reports.js';

/** Records are read back in pieces of about this size. */
const PIECE_BYTES = 4 << 20;

/** Message records in device memory. */
export interface Records {
  readonly address: number;
  readonly count: number;
}

/** What becomes of a batch's messages that fail, or that will not run: dead letters, or answers to their senders. */
export class Undelivered {
  readonly letters = new DeadLetterWriter();
  readonly #errors = new TurnErrors();
  readonly #device: EngineDevice;
  readonly #format: Analysis['messages'];

  constructor({ device, analysis }: RunnerContext) {
    this.#device = device;
    this.#format = analysis.messages;
  }

  /** Makes dead letters of the messages whose turns failed. `entries` has pairs of a row and its failure, in any order. */
  async addFailed(address: number, entries: Uint32Array, failureOf: FailureOf): Promise<void> {
    const [{ letters }, { stride }] = [this, this.#format];
    if (letters.isFull) return void (letters.missed += entries.length / 2);
    const sorted = inRowOrder(entries);
    const [first, last] = [sorted[0], sorted.at(-2)!];
    const records = await this.#device.read(address + first * stride, (last + 1 - first) * stride);
    const view = viewOf(records);
    for (let i = 0; i < sorted.length; i += 2) {
      const at = (sorted[i] - first) * stride;
      const { layout, method } = messageAt(this.#format, view, at);
      letters.add(layout, records, at, this.#errors.of(failureOf(sorted[i + 1]), method, view, at + layout.key.offset));
    }
  }

  /**
   * Drops messages. With `answers`, it gives the records that have to run all the same: the answers among them, and the
   * `onError` answers to the others. A timer stays set until it fires, so its record is simply left out.
   */
  async drop({ address, count }: Records, error: GpuActorsError, answers: boolean): Promise<Uint8Array> {
    const [{ letters }, { recordTypes, stride }] = [this, this.#format];
    const [kept, step]: [Uint8Array[], number] = [[], Math.ceil(PIECE_BYTES / stride)];
    for (let first = 0; first < count; first += step) {
      if (letters.isFull && !answers) {
        letters.missed += count - first;
        break;
      }
      const records = await this.#device.read(address + first * stride, Math.min(step, count - first) * stride);
      const [view, piece]: [DataView, Uint8Array[]] = [viewOf(records), []];
      for (let at = 0; at < records.length; at += stride) {
        const { method, layout, onError, isAnswer } = messageAt(this.#format, view, at);
        if (answers && isAnswer) {
          piece.push(records.subarray(at, at + stride));
        } else if (answers && onError) {
          piece.push(errorAnswerTo(layout, view, at, error.code, stride));
          viewOf(piece.at(-1)!).setUint32(0, recordTypes.indexOf(onError.message), true);
        } else if (!method.isTimer) {
          letters.add(layout, records, at, error);
        }
      }
      kept.push(Buffer.concat(piece));
    }
    return Buffer.concat(kept);
  }
}

/** The type of the message whose record starts at an offset. */
export const messageAt = ({ recordTypes }: Analysis['messages'], view: DataView, at: number): MessageType =>
  recordTypes[view.getUint32(at, true)];
