import type { CallOptions } from '../base/deadline.js';
import { invalidArgument } from '../base/errors.js';
import { keepShapeOf } from '../base/hot-path.js';
import type { ActorShape } from '../schema/contract.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import { observedCaller } from './observed-caller.js';

/** Makes the call for one message of a reference. */
export type Caller = (
  target: unknown,
  options: CallOptions | undefined,
  args: unknown,
  output: unknown,
) => Promise<unknown>;

/** The method of a silo that gives the reference. */
export type Reach = 'get' | 'many' | 'all';

export type ReferenceClass = new (target: unknown, options: CallOptions | undefined) => object;

/**
 * The class of a type's references, to one key or to a column of them. Each message is a getter that binds its method,
 * so a reference costs one small object however many messages it has, and can still be destructured.
 */
export function referenceClass(
  actor: ActorShape,
  reach: Reach,
  callerFor: (position: number) => Caller,
  telemetry?: Telemetry,
): ReferenceClass {
  return class Reference {
    readonly #target: unknown;
    readonly #options: CallOptions | undefined;

    constructor(target: unknown, options: CallOptions | undefined) {
      this.#target = target;
      this.#options = options;
    }

    static {
      keepShapeOf(new this(undefined, undefined));
      actor.messages.forEach(({ name, args }, position) => {
        const caller = observedCaller(callerFor(position), { type: actor.name, method: name }, reach, telemetry);
        const call = guarded(caller, reach, `${actor.name}.${name}`, Object.hasOwn(args.fields, 'into'));
        Object.defineProperty(this.prototype, name, {
          get(this: Reference) {
            return (args: unknown, output: unknown) => call(this.#target, this.#options, args, output);
          },
        });
      });
    }
  };
}

/** An option in the wrong place would be ignored, and the call would seem to have heeded it. */
function guarded(call: Caller, reach: Reach, label: string, hasInto: boolean): Caller {
  const refuse = (problem: string): Promise<never> => Promise.reject(invalidArgument(`${label} ${problem}`));
  return (target, options, args, output) => {
    if (typeof output === 'object' && reach !== 'many')
      return refuse(`takes one argument. Give options to ${reach}(), and \`into\` only with many().`);
    if (reach !== 'get' && !hasInto && Object.hasOwn(args ?? {}, 'into'))
      return refuse(
        'has no argument named into. With many(), pass { into } second, after {} if there are no arguments.',
      );
    return call(target, options, args, output);
  };
}
