// The objects through which the host calls actors, so that the compiler can tell when a handler has captured one.

import { types } from 'node:util';
import { shared } from './copies.js';

const callers = shared('callers', new WeakSet<object>());

/** Notes a silo or a client, or the prototype of a class of references. */
export const noteCaller = (caller: object): void => void callers.add(caller);

export const isCaller = (value: unknown): boolean =>
  callers.has(value as object) || (!types.isProxy(value) && callers.has(Object.getPrototypeOf(value)));
