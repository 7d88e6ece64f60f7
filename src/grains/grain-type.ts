import { availableParallelism } from 'node:os';
import { types } from 'node:util';
import { describe } from '../base/describe.js';
import { GpuActorsError } from '../base/errors.js';
import { checkWantedDevice, type WantedDevice } from '../schema/wanted-device.js';
import type { Call } from './call.js';
import {
  AMOUNT,
  COUNT,
  FLAG,
  FUNCTION,
  OBJECT,
  requireGrainClass,
  requireName,
  requireOptions,
  type Rule,
} from './checks.js';
import { Grain, type Innards } from './grain.js';
import type { Mailbox } from './mailbox.js';
import type { GrainClass, GrainOptions } from './types.js';

/** Something to run on a grain: one of its class's methods, or a hook, a tick or a delivery. */
export interface Method {
  readonly name: string;
  readonly label: string;
  /** It may not save. */
  readonly readonly: boolean;
  /** It may run beside others of which the same is true. */
  readonly interleaves: boolean;
  /** It does not count as a use that keeps the grain active. */
  readonly quiet: boolean;
  /** The arrays in its arguments and its result are not copied. */
  readonly borrows: boolean;
  readonly run: (grain: Innards, call: Call) => unknown;
}

const HOOKS = ['constructor', 'onActivate', 'onDeactivate', 'onReminder'];

const RULES: Record<keyof GrainOptions, Rule> = {
  reentrant: FLAG,
  readonly: [Array.isArray, "an array of methods' names"],
  borrows: [Array.isArray, "an array of methods' names"],
  statelessWorker: [(value) => FLAG[0](value) || COUNT[0](value), "true, or a pool's size"],
  device: OBJECT,
  version: [(value) => value === 0 || COUNT[0](value), 'a whole number'],
  upgrade: FUNCTION,
  idleMs: AMOUNT,
  mailbox: COUNT,
};

const invalidClass = (message: string): Error => new GpuActorsError('INVALID_SCHEMA', message);

/** A hosted class, and its grains. */
export class GrainType {
  readonly id: string;
  readonly class: GrainClass;
  readonly options: GrainOptions;
  readonly device: WantedDevice;
  readonly version: number;
  readonly idleMs: number;
  readonly mailboxLimit: number;
  readonly stateless: boolean;
  /** How many activations one key may have. */
  readonly poolSize: number;
  readonly methods = new Map<string, Method>();
  /** Its methods that are not `async`, and so cannot be called. */
  readonly helpers: string[] = [];
  /** The directory: there is one for each key that has an activation or a call. */
  readonly mailboxes = new Map<string, Mailbox>();

  constructor(type: unknown, defaultIdleMs: number) {
    this.class = requireGrainClass(type);
    this.id = requireName(this.class.id, `The id of ${this.class.name}`);
    const given = (type as { options?: unknown }).options ?? {};
    const options = (this.options = requireOptions<GrainOptions>(given, this.id, RULES, 'INVALID_SCHEMA'));
    this.device = checkWantedDevice(options.device, this.id);
    this.version = options.version ?? 1;
    this.idleMs = options.idleMs ?? defaultIdleMs;
    this.mailboxLimit = options.mailbox ?? 100_000;
    this.stateless = Boolean(options.statelessWorker);
    this.poolSize = options.statelessWorker === true ? availableParallelism() : options.statelessWorker || 1;

    for (const [name, body] of functionsOf(this.class)) {
      if (name === 'then') throw invalidClass(`${this.id} has a method then(), which await would call. Rename it.`);
      if (!types.isAsyncFunction(body) || types.isGeneratorFunction(body)) this.helpers.push(name);
      else {
        const run: Method['run'] = (grain, call) => Reflect.apply(body, grain, call.args);
        const traits = { readonly: options.readonly?.includes(name), borrows: options.borrows?.includes(name) };
        this.methods.set(name, this.method(name, run, traits));
      }
    }
    for (const list of ['readonly', 'borrows'] as const) {
      for (const name of options[list] ?? []) {
        if (!this.methods.has(name))
          throw invalidClass(`${this.id} lists ${describe(name)} in ${list}, but has no such async method.`);
      }
    }
  }

  method(name: string, run: Method['run'], { readonly = false, quiet = false, borrows = false } = {}): Method {
    const interleaves = readonly || this.options.reentrant === true;
    return { name, label: `${this.id}.${name}()`, readonly, interleaves, quiet, borrows, run };
  }
}

/** The methods that a class declares or inherits, short of `Grain`'s and `Object`'s. */
function* functionsOf(type: GrainClass): Generator<[string, () => unknown]> {
  const seen = new Set(HOOKS);
  for (let level: object = type.prototype; level !== Grain.prototype; level = Object.getPrototypeOf(level)) {
    for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(level))) {
      if (!seen.has(name) && typeof value === 'function') yield [name, value];
      seen.add(name);
    }
  }
}
