import { elementEncoderOf, type Encoder } from '../../schema/codec.js';
import { layoutOf } from '../../schema/layout.js';
import { viewOf } from '../../schema/storage.js';
import type { Protocol, Request, RequestKind } from './protocol.js';

const encoders = new WeakMap<Request, Encoder>();

/** The number by which a kernel knows a request, or 0 if its method has no such one. */
export const numberOf = ({ requests }: Protocol, kind: RequestKind, name = ''): number =>
  1 + requests.findIndex((each) => each.kind === kind && each.name === name);

/** What one call of a handler did, as the requests that have a kernel do the same. They are kept until its turn ends. */
export class Effects {
  readonly protocol: Protocol;
  #numbers: number[] = [];
  /** The requests' values, end to end. */
  #values = Buffer.allocUnsafe(256);
  #view = viewOf(this.#values);
  #end = 0;

  constructor(protocol: Protocol) {
    this.protocol = protocol;
  }

  /** Adds an effect, unless the method can have none of that kind, as one that is `readonly` has no changes. */
  add(kind: RequestKind, name = '', value: object = {}): void {
    const number = numberOf(this.protocol, kind, name);
    if (number !== 0) this.addNumbered(number, value);
  }

  /** It copies the value, and throws if that does not fit. */
  addNumbered(number: number, value: object): void {
    const request = this.protocol.requests[number - 1];
    const end = this.#end + layoutOf(request.value).bytes;
    if (end > this.#values.length) this.#view = viewOf((this.#values = Buffer.concat([this.#values], 2 * end)));
    if (!encoders.has(request)) encoders.set(request, elementEncoderOf(request.value, request.name || request.kind));
    encoders.get(request)!(this.#view, this.#end, value);
    this.#numbers.push(number);
    this.#end = end;
  }

  clear(): void {
    [this.#numbers, this.#end] = [[], 0];
  }

  /** Gives each request in turn, once its value is in `exchange`. */
  *requests(exchange: Uint8Array): Generator<number> {
    let start = 0;
    for (const number of this.#numbers) {
      const end = start + layoutOf(this.protocol.requests[number - 1].value).bytes;
      this.#values.copy(exchange, 0, start, end);
      start = end;
      yield number;
    }
  }
}
