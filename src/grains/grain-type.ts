import { availableParallelism } from 'node:os';
import { types } from 'node:util';
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { AMOUNT, COUNT, FLAG, FUNCTION, OBJECT, requireOptions, type Rule } from '../base/options.js';
import { checkWantedDevice, type WantedDevice } from '../schema/wanted-device.js';
import { requireGrainClass, requireName } from './checks.js';
import type { GrainTypes } from './encoding.js';
import type { Origin } from './sender.js';
import {
  Grain,
  type CallFilter,
  type GrainCall,
  type GrainClass,
  type GrainInstance,
  type GrainOptions,
  type RequestContext,
} from './types.js';

/** What a method reads of its call, and what filters may change. */
export interface Invocation extends Origin {
  readonly key: string;
  args: unknown[];
  request: RequestContext;
}

/** Something to run on a grain: one of its class's methods, or a hook, a tick or a delivery. */
export interface Method {
  readonly name: string;
  readonly label: string;
  /** It may not save. */
  readonly readonly: boolean;
  /** It may run beside other methods that interleave. */
  readonly interleaves: boolean;
  /** A timer's tick or a hook, which does not keep the grain active. */
  readonly background: boolean;
  /** The arrays in its arguments and its result are not copied. */
  readonly borrows: boolean;
  readonly run: (grain: GrainInstance, call: Invocation) => unknown;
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

/** A grain class that has been checked, with its options and methods. */
export class GrainType {
  readonly id: string;
  /** Its position among its host's types. */
  readonly index: number;
  readonly class: GrainClass;
  readonly options: GrainOptions;
  readonly device: WantedDevice;
  readonly version: number;
  readonly idleMs: number;
  readonly mailboxLimit: number;
  readonly stateless: boolean;
  /** How many activations one key may have. */
  readonly maxWorkers: number;
  readonly methods = new Map<string, Method>();
  /** Its methods that are not `async`, and so cannot be called. */
  readonly helpers: string[] = [];

  constructor(type: unknown, defaultIdleMs: number, index = 0, filters: readonly CallFilter[] = []) {
    this.index = index;
    this.class = requireGrainClass(type);
    this.id = requireName(this.class.id, `The id of ${this.class.name}`);
    const given = (type as { options?: unknown }).options ?? {};
    const options = (this.options = requireOptions<GrainOptions>(given, this.id, RULES, 'INVALID_SCHEMA'));
    this.device = checkWantedDevice(options.device, this.id);
    this.version = options.version ?? 1;
    this.idleMs = options.idleMs ?? defaultIdleMs;
    this.mailboxLimit = options.mailbox ?? 100_000;
    this.stateless = Boolean(options.statelessWorker);
    this.maxWorkers = options.statelessWorker === true ? availableParallelism() : options.statelessWorker || 1;

    for (const [name, body] of functionsOf(this.class)) {
      if (name === 'then') throw invalidClass(`${this.id} has a method then(), which await would call. Rename it.`);
      if (!types.isAsyncFunction(body) || types.isGeneratorFunction(body)) this.helpers.push(name);
      else {
        const run: Method['run'] = (grain, call) => Reflect.apply(body, grain, call.args);
        const traits = { readonly: options.readonly?.includes(name), borrows: options.borrows?.includes(name) };
        const method = this.method(name, run, traits);
        this.methods.set(name, filters.length > 0 ? filtered(this.id, method, filters) : method);
      }
    }
    for (const list of ['readonly', 'borrows'] as const) {
      for (const name of options[list] ?? []) {
        if (!this.methods.has(name))
          throw invalidClass(`${this.id} lists ${describe(name)} in ${list}, but has no such async method.`);
      }
    }
  }

  method(name: string, run: Method['run'], { readonly = false, background = false, borrows = false } = {}): Method {
    const interleaves = readonly || this.options.reentrant === true;
    return { name, label: `${this.id}.${name}()`, readonly, interleaves, background, borrows, run };
  }
}

/** The types that a host has, and the reference classes with which it decodes values. */
export interface Catalog extends GrainTypes {
  readonly types: ReadonlyMap<string, GrainType>;
}

export function grainTypesOf(classes: readonly unknown[], idleMs: number, filters?: readonly CallFilter[]) {
  const types = new Map<string, GrainType>();
  for (const type of classes.map((each, index) => new GrainType(each, idleMs, index, filters))) {
    if (types.has(type.id))
      throw invalidArgument(`Two of the grain classes have the id ${type.id}. Give each an id of its own.`);
    types.set(type.id, type);
  }
  return types;
}

export const notAsync = ({ id }: GrainType, name: string): Error =>
  invalidArgument(`${id}.${name}() is not async, so only the grain itself can call it. Declare it async.`);

/** The methods that a class declares or inherits, apart from `Grain`'s and `Object`'s. */
function* functionsOf(type: GrainClass): Generator<[string, () => unknown]> {
  const seen = new Set(HOOKS);
  for (let level: object = type.prototype; level instanceof Grain; level = Object.getPrototypeOf(level)) {
    for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(level))) {
      if (!seen.has(name) && typeof value === 'function') yield [name, value];
      seen.add(name);
    }
  }
}

/** Wraps a method in the silo's filters. */
function filtered(typeId: string, method: Method, filters: readonly CallFilter[]): Method {
  const run: Method['run'] = (grain, call) => {
    const { key, args, request } = call;
    const view: GrainCall = { grain: typeId, key, method: method.name, args, request };
    const from = async (position: number): Promise<unknown> => {
      call.args = view.args;
      call.request = view.request;
      return position < filters.length ? filters[position](view, () => from(position + 1)) : method.run(grain, call);
    };
    return from(0);
  };
  return { ...method, run };
}
