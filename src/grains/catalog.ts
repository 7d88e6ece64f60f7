import { invalidArgument } from '../base/errors.js';
import { keepShapeOf } from '../base/hot-path.js';
import { requireGrainClass } from './checks.js';
import type { GrainTypes } from './encoding.js';
import { GrainType, type Method } from './grain-type.js';
import type { Host } from './host.js';
import {
  GrainReference,
  KEY,
  notHosted,
  openReference,
  OPTIONS,
  ORIGIN,
  TYPE_ID,
  type ReferenceClass,
} from './reference.js';
import type { CallFilter, GrainCall } from './types.js';

/** The classes that a silo hosts, and the references to them. */
export class Catalog implements GrainTypes {
  readonly types = new Map<string, GrainType>();
  readonly #byId = new Map<string, ReferenceClass>();
  readonly #byClass = new Map<unknown, ReferenceClass>();
  readonly #host: Host;

  constructor(host: Host, classes: readonly unknown[]) {
    this.#host = host;
    const { idleMs, filters } = host.settings;
    for (const each of classes) {
      const type = new GrainType(each, idleMs);
      if (this.types.has(type.id))
        throw invalidArgument(`Two of the grain classes have the id ${type.id}. Give each an id of its own.`);
      if (filters.length > 0) type.methods.forEach((method, name) => type.methods.set(name, filtered(method, filters)));
      const Reference = host.abroad?.referenceClass(type.id) ?? hostedReference(host, type);
      this.types.set(type.id, type);
      this.#byId.set(type.id, Reference);
      this.#byClass.set(each, Reference);
    }
  }

  referenceClass(typeId: string): ReferenceClass {
    const host = this.#host;
    return (
      this.#byId.get(typeId) ??
      host.abroad?.referenceClass(typeId) ??
      openReference(typeId, (reference) => refuse(host, reference, notHosted(typeId)))
    );
  }

  /** A class stands for whichever hosted class has its id, so a caller can know only a base class. */
  referenceTo(type: unknown): ReferenceClass {
    return this.#byClass.get(type) ?? this.referenceClass(requireGrainClass(type).id);
  }
}

export const notAsync = ({ id }: GrainType, name: string): Error =>
  invalidArgument(`${id}.${name}() is not async, so only the grain itself can call it. Declare it async.`);

const refuse = (host: Host, reference: GrainReference, error: Error): Promise<never> =>
  Promise.reject(host.refused(error, reference[OPTIONS], reference[ORIGIN]));

function hostedReference(host: Host, type: GrainType): ReferenceClass {
  class Reference extends GrainReference {}
  const define = (name: string | symbol, value: unknown): unknown =>
    Object.defineProperty(Reference.prototype, name, { value });
  define(TYPE_ID, type.id);
  for (const [name, method] of type.methods) {
    define(name, function (this: GrainReference, ...args: unknown[]) {
      return host.call(type, method, this[KEY], args, this[OPTIONS], this[ORIGIN]);
    });
  }
  for (const name of type.helpers) {
    define(name, function (this: GrainReference) {
      return refuse(host, this, notAsync(type, name));
    });
  }
  keepShapeOf(new Reference('', undefined, undefined));
  return Reference;
}

function filtered(method: Method, filters: readonly CallFilter[]): Method {
  const run: Method['run'] = (grain, call) => {
    const { key, args, request } = call;
    const view: GrainCall = { grain: call.type.id, key, method: method.name, args, request };
    const from = async (position: number): Promise<unknown> => {
      call.args = view.args;
      call.request = view.request;
      return position < filters.length ? filters[position](view, () => from(position + 1)) : method.run(grain, call);
    };
    return from(0);
  };
  return { ...method, run };
}
