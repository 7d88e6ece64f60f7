import { invalidArgument } from '../schema/codec.js';
import { describe } from '../schema/describe.js';

/** Refuses misspelt options, which would otherwise be ignored. */
export function checkOptions<O extends object>(options: O, names: readonly (keyof O)[], what: string): O {
  const known = `{ ${names.join(', ')} }`;
  if (typeof options !== 'object' || options === null || Array.isArray(options))
    throw invalidArgument(`${what} got ${describe(options)}. Pass ${known}.`);
  for (const name of Object.keys(options) as (keyof O)[]) {
    if (options[name] !== undefined && !names.includes(name))
      throw invalidArgument(`${what} has no option ${describe(name)}. Pass ${known}.`);
  }
  return options;
}

export function checkSignal(signal: AbortSignal | undefined): void {
  if (signal !== undefined && typeof signal?.addEventListener !== 'function')
    throw invalidArgument(`signal is ${describe(signal)}. Pass an AbortSignal.`);
}
