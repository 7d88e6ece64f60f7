import type { ActorShape } from '../schema/contract.js';
import type { CallOptions } from './client-types.js';
import { keepShapeOf } from './hot-path.js';

/** Makes the call for one message of a reference. */
export type Caller = (
  target: unknown,
  options: CallOptions | undefined,
  args: unknown,
  output: unknown,
) => Promise<unknown>;

export type ReferenceClass = new (target: unknown, options: CallOptions | undefined) => object;

/**
 * The class of a type's references, to one key or to a column of them. Each message is a getter that binds its method,
 * so a reference costs one small object however many messages it has, and can still be destructured.
 */
export function referenceClass(actor: ActorShape, callerFor: (position: number) => Caller): ReferenceClass {
  return class Reference {
    readonly #target: unknown;
    readonly #options: CallOptions | undefined;

    constructor(target: unknown, options: CallOptions | undefined) {
      this.#target = target;
      this.#options = options;
    }

    static {
      keepShapeOf(new this(undefined, undefined));
      actor.messages.forEach(({ name }, position) => {
        const call = callerFor(position);
        Object.defineProperty(this.prototype, name, {
          get(this: Reference) {
            return (args: unknown, output: unknown) => call(this.#target, this.#options, args, output);
          },
        });
      });
    }
  };
}
