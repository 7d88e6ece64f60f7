import { keepShapeOf } from '../base/hot-path.js';
import type { GrainTypes } from './encoding.js';
import { notAsync, type GrainType } from './grain-type.js';
import { GrainReference, KEY, OPTIONS, ORIGIN, refuse, TYPE_ID, type ReferenceClass } from './reference.js';
import type { Router } from './router.js';

/** The classes that a host has, and the references to them. */
export interface Catalog extends GrainTypes {
  readonly types: ReadonlyMap<string, GrainType>;
}

/** The class of references whose calls go straight to a grain on this host. */
export function hostedReference(router: Router, type: GrainType): ReferenceClass {
  class Reference extends GrainReference {}
  const define = (name: string | symbol, value: unknown): unknown =>
    Object.defineProperty(Reference.prototype, name, { value });
  define(TYPE_ID, type.id);
  for (const [name, method] of type.methods) {
    define(name, function (this: GrainReference, ...args: unknown[]) {
      return router.call(type, method, this[KEY], args, this[OPTIONS], this[ORIGIN]);
    });
  }
  for (const name of type.helpers) {
    define(name, function (this: GrainReference) {
      return refuse(notAsync(type, name), this[OPTIONS], this[ORIGIN]);
    });
  }
  keepShapeOf(new Reference('', undefined, undefined));
  return Reference;
}
