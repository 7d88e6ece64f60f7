import { lengthOf, type Outgoing } from '../protocol/frames.js';
import { READ_AHEAD } from '../protocol/definitions.js';

/** The most that a frame can take, since a character of its JSON may be three bytes. */
const bytesOf = (frame: Outgoing): number => lengthOf(frame) + 2 * frame.text.length;

/** Limits what is sent behind a cancellable request to what the service reads ahead, so that a cancellation is read. */
export class CancelWindow {
  /** The cancellable requests that are under way, oldest first, each with what `#sent` was just after it. */
  readonly #marks = new Map<object, { requests: number; bytes: number }>();
  readonly #sent = { requests: 0, bytes: 0 };

  hasRoomFor(frame: Outgoing): boolean {
    if (this.#marks.size === 0) return true;
    const [{ requests, bytes }] = this.#marks.values();
    // The 2 are the cancellable request and this frame.
    const hasPlace = this.#sent.requests - requests + 2 < READ_AHEAD.requests;
    return hasPlace && this.#sent.bytes - bytes + bytesOf(frame) < READ_AHEAD.bytes;
  }

  onSent(request: object, frame: Outgoing, isCancellable = false): void {
    if (this.#marks.size === 0 && !isCancellable) return;
    this.#sent.requests++;
    this.#sent.bytes += bytesOf(frame);
    if (isCancellable) this.#marks.set(request, { ...this.#sent });
  }

  onSettled(request: object): void {
    this.#marks.delete(request);
  }
}
