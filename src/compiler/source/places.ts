// The file and line that a run-time failure names. They are found only once something has failed, since that is slow.
//
// A process that runs another's functions does not know their files. It names the function by a hash of its source, and
// the sender puts the place in when the error comes back.

import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { DeviceFunction } from '../../schema/actor.js';
import { getOrAdd } from '../maps.js';
import { offsetOf, originIn, type Site } from './locate.js';
import { sourceOf } from './parse.js';
import { stubContentsOf } from './portable/stubs.js';

const SENT_PLACE = /sent code ([\da-f]{12})\+(\d+)\)$/;
/** How many functions with one source are remembered. */
const MAX_NAMESAKES = 8;

/** By a function and an offset in its source. */
const places = new WeakMap<object, Map<number, string | undefined>>();
/** The functions that have gone to other processes, by the hash of their source. */
const sent = new LRUCache<string, WeakRef<DeviceFunction>[]>({ max: 1 << 14 });

const hashOf = (fn: DeviceFunction): string => createHash('sha256').update(sourceOf(fn)).digest('hex').slice(0, 12);

function placeIn(fn: DeviceFunction, offset: number): string | undefined {
  const known = getOrAdd(places, fn, () => new Map<number, string | undefined>());
  return getOrAdd(known, offset, () => {
    if (stubContentsOf(fn)) return `sent code ${hashOf(fn)}+${offset}`;
    const origin = originIn(fn, offset);
    return origin && `${origin.file}:${origin.line + 1}:${origin.column + 1}`;
  });
}

export const placeOf = (site: Site): string | undefined => placeIn(site.source.fn, offsetOf(site));

export function noteSent(fn: DeviceFunction): void {
  const hash = hashOf(fn);
  const others = (sent.get(hash) ?? []).filter((each) => (each.deref() ?? fn) !== fn);
  sent.set(hash, [new WeakRef(fn), ...others.slice(0, MAX_NAMESAKES - 1)]);
}

/** The message of an error from another process, with the place in this one's files that it names. */
export const withOwnPlace = (message: string): string =>
  message.replace(SENT_PLACE, (whole, hash: string, offset: string) => {
    const functions = (sent.get(hash) ?? []).flatMap((each) => each.deref() ?? []);
    const found = new Set(functions.flatMap((fn) => placeIn(fn, Number(offset)) ?? []));
    return found.size > 0 ? `${[...found].join(' or ')})` : whole;
  });
