// What `get`, `many` and `all` return: an object with a method for each message.

import type { Clock } from '../base/clock.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { keepShapeOf } from '../base/hot-path.js';
import type { ActorShape } from '../schema/contract.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import type { ActorCallOptions } from './types.js';

/** Makes the call for one message. `target` is the key, or the column of keys. */
export type Caller = (
  target: unknown,
  options: ActorCallOptions | undefined,
  args: unknown,
  output: unknown,
) => Promise<unknown>;

/** The method of a client that gives the reference. */
export type ReferenceKind = 'get' | 'many' | 'all';

export type ReferenceClass = new (target: unknown, options: ActorCallOptions | undefined) => object;

interface Observer {
  readonly telemetry: Telemetry;
  readonly clock: Clock;
}

/**
 * The class of a type's references. Each message is a getter that binds its method, so a reference costs one small
 * object however many messages it has, and can still be destructured.
 */
export function referenceClass(
  actor: ActorShape,
  kind: ReferenceKind,
  observer: Observer,
  callerFor: (position: number) => Caller,
): ReferenceClass {
  return class Reference {
    readonly #target: unknown;
    readonly #options: ActorCallOptions | undefined;

    constructor(target: unknown, options: ActorCallOptions | undefined) {
      this.#target = target;
      this.#options = options;
    }

    static {
      keepShapeOf(new this(undefined, undefined));
      actor.messages.forEach(({ name, args }, position) => {
        const caller = observed(callerFor(position), actor.name, name, kind, observer);
        const call = guarded(caller, kind, `${actor.name}.${name}`, Object.hasOwn(args.fields, 'into'));
        Object.defineProperty(this.prototype, name, {
          get(this: Reference) {
            return (args: unknown, output: unknown) => call(this.#target, this.#options, args, output);
          },
        });
      });
    }
  };
}

/** Refuses an option in the wrong place, which would otherwise be ignored. */
function guarded(call: Caller, kind: ReferenceKind, label: string, hasInto: boolean): Caller {
  const refuse = (problem: string): Promise<never> => Promise.reject(invalidArgument(`${label} ${problem}`));
  return (target, options, args, output) => {
    if (typeof output === 'object' && kind !== 'many')
      return refuse(`takes one argument. Give options to ${kind}(), and \`into\` only with many().`);
    if (kind !== 'get' && !hasInto && Object.hasOwn(args ?? {}, 'into'))
      return refuse(
        'has no argument named into. With many(), pass { into } second, after {} if there are no arguments.',
      );
    return call(target, options, args, output);
  };
}

/** Adds spans to a caller, and times it if it is a bulk one. Single calls are timed by the batch, which is cheaper. */
function observed(caller: Caller, type: string, method: string, kind: ReferenceKind, observer: Observer): Caller {
  const { tracer } = observer.telemetry;
  const timed = kind === 'get' ? caller : timedCaller('bulk', observer, caller);
  if (!tracer) return timed;
  const [name, attributes] = [`${type}.${method}`, { type, method, kind: kind === 'get' ? 'single' : 'bulk' }];
  return (target, options, args, output) => tracer.around(name, attributes, () => timed(target, options, args, output));
}

/** Records the duration of calls that are each a batch of their own. */
export function timedCaller(kind: 'single' | 'bulk', { telemetry, clock }: Observer, caller: Caller): Caller {
  const { counters } = telemetry;
  if (!counters) return caller;
  return async (...args) => {
    const startMs = clock.monotonicMs();
    try {
      return await caller(...args);
    } catch (error) {
      if (isExpiry(error)) counters.expiredCalls++;
      throw error;
    } finally {
      counters.callDuration[kind].record((clock.monotonicMs() - startMs) / 1000);
    }
  };
}

function isExpiry(error: unknown): boolean {
  if (!(error instanceof GpuActorsError)) return false;
  return error.code === 'OUTCOME_UNKNOWN' ? isExpiry(error.cause) : ['TIMEOUT', 'ABORTED'].includes(error.code);
}
