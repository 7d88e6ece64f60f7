// Runs a handler's turns both in Node and in a silo, for state that has lists, maps and sets.

import { outcomeOf } from '../../support/silo.js';

/** A deep copy that shares nothing, as a state does from one turn to the next. */
function copied(value) {
  if (value instanceof Map) return new Map(copied([...value]));
  if (value instanceof Set) return new Set(value);
  if (typeof value !== 'object') return value;
  return Array.isArray(value) ? value.map(copied) : Object.fromEntries(copied(Object.entries(value)));
}

/** A value with arrays for all that can be iterated, since equality would ignore the order of a Map or a Set. */
export function listed(value) {
  if (typeof value !== 'object') return value;
  return value[Symbol.iterator] ? Array.from(value, listed) : Object.fromEntries(listed(Object.entries(value)));
}

/** The outcome of each turn of one actor, and the state that it leaves. */
export function turnsInNode(handler, state, calls) {
  return calls.map((args) => {
    const draft = copied(state);
    try {
      const value = listed(handler({ state: draft }, copied(args)));
      return { args, value, state: listed((state = draft)) };
    } catch ({ message }) {
      return { args, error: { code: 'HANDLER_THREW', reason: message }, state: listed(state) };
    }
  });
}

/** The same from a silo, where the message is `run`. */
export async function turnsInSilo(silo, Type, key, calls) {
  const turns = [];
  for (const args of calls) {
    const outcome = await outcomeOf(silo.get(Type, key).run(args).then(listed));
    turns.push({ args, ...outcome, state: listed(await silo.peek(Type, key)) });
  }
  return turns;
}
