// What `get`, `send`, `many` and `all` return: an object with a method for each message.

import { noteCaller } from '../base/callers.js';
import { invalidArgument } from '../base/errors.js';
import { evaluated, keepShapeOf } from '../base/hot-path.js';
import type { ActorShape } from '../schema/contract.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import type { ActorCallOptions } from './types.js';

/** Makes the call for one message. `target` is the key, or the column of keys. */
export type Caller = (
  target: unknown,
  options: ActorCallOptions | undefined,
  args: unknown,
  output: unknown,
) => Promise<unknown> | void;

/** The method of a client that gives the reference. */
export type ReferenceKind = 'get' | 'send' | 'many' | 'all';

export type ReferenceClass = new (target: unknown, options: ActorCallOptions | undefined) => object;

/**
 * The class of a type's references. Each message is a getter that binds its method, so a reference costs one small
 * object however many messages it has, and can still be destructured.
 */
export function referenceClass(
  actor: ActorShape,
  kind: ReferenceKind,
  telemetry: Telemetry,
  callerFor: (position: number) => Caller,
): ReferenceClass {
  const calls = actor.messages.map(({ name, args }, position) => {
    const caller =
      kind === 'send' ? callerFor(position) : traced(callerFor(position), actor.name, name, kind, telemetry);
    return guarded(caller, kind, `${actor.name}.${name}`, Object.hasOwn(args.fields, 'into'));
  });
  const names = actor.messages.map(({ name }) => name);
  const Reference = generatedClass(names, calls) ?? classOfClosures(names, calls);
  noteCaller(Reference.prototype);
  keepShapeOf(new Reference(undefined, undefined));
  return Reference;
}

/** The same class as `classOfClosures` gives, in code of its own. A message's name is only ever a value in it. */
function generatedClass(names: readonly string[], calls: readonly Caller[]): ReferenceClass | undefined {
  const getters = calls.map(
    (_, i) => `get [names[${i}]]() { return (args, output) => call${i}(this.#target, this.#options, args, output); }`,
  );
  const source = `class Reference {
    #target; #options;
    constructor(target, options) { this.#target = target; this.#options = options; }
    ${getters.join('\n')}
  }`;
  return evaluated(source, { names, ...Object.fromEntries(calls.map((call, i) => [`call${i}`, call])) });
}

const classOfClosures = (names: readonly string[], calls: readonly Caller[]): ReferenceClass =>
  class Reference {
    readonly #target: unknown;
    readonly #options: ActorCallOptions | undefined;

    constructor(target: unknown, options: ActorCallOptions | undefined) {
      this.#target = target;
      this.#options = options;
    }

    static {
      calls.forEach((call, i) =>
        Object.defineProperty(this.prototype, names[i], {
          get(this: Reference) {
            return (args: unknown, output: unknown) => call(this.#target, this.#options, args, output);
          },
        }),
      );
    }
  };

/** Refuses an option in the wrong place, which would otherwise be ignored. */
function guarded(call: Caller, kind: ReferenceKind, label: string, hasInto: boolean): Caller {
  const refuse = (problem: string): Promise<never> => {
    if (kind === 'send') throw invalidArgument(`${label} ${problem}`);
    return Promise.reject(invalidArgument(`${label} ${problem}`));
  };
  const refuseOutput = () =>
    refuse(`takes one argument. Give options to ${kind === 'send' ? 'flush' : kind}(), and \`into\` only with many().`);
  const refuseInto = () =>
    refuse('has no argument named into. With many(), pass { into } second, after {} if there are no arguments.');
  const withoutOutput: Caller = (target, options, args, output) =>
    typeof output === 'object' ? refuseOutput() : call(target, options, args, output);
  const next = kind === 'many' ? call : withoutOutput;
  if (hasInto || kind === 'get' || kind === 'send') return next;
  return (target, options, args, output) =>
    (args as { into?: unknown } | undefined)?.into === undefined ? next(target, options, args, output) : refuseInto();
}

/** Adds spans to a caller. */
function traced(caller: Caller, type: string, method: string, kind: ReferenceKind, { tracer }: Telemetry): Caller {
  if (!tracer) return caller;
  const [name, attributes] = [`${type}.${method}`, { type, method, kind: kind === 'get' ? 'single' : 'bulk' }];
  return (target, options, args, output) =>
    tracer.around(name, attributes, () => caller(target, options, args, output) as Promise<unknown>);
}
