import { describe } from './describe.js';
import { GpuActorsError } from './errors.js';

/** `rules` gives each option a test, and the words for what passes it. */
export function requireOptions<T extends object>(
  options: unknown,
  what: string,
  rules: Record<keyof T, Rule>,
  code = 'INVALID_ARGUMENT',
): T {
  if (typeof options !== 'object' || options === null || Array.isArray(options))
    throw new GpuActorsError(code, `${what}: the options are ${describe(options)}. Pass an object.`);
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined) continue;
    if (!Object.hasOwn(rules, name)) {
      const known = Object.keys(rules).join(', ');
      throw new GpuActorsError(code, `${what} has no option ${describe(name)}. The options are: ${known}.`);
    }
    const [test, wanted] = rules[name as keyof T];
    if (!test(value)) throw new GpuActorsError(code, `${what}: ${name} is ${describe(value)}. Pass ${wanted}.`);
  }
  return options as T;
}

export type Rule = readonly [test: (value: unknown) => boolean, wanted: string];

export const FLAG: Rule = [(value) => typeof value === 'boolean', 'true or false'];
export const FUNCTION: Rule = [(value) => typeof value === 'function', 'a function'];
export const OBJECT: Rule = [(value) => typeof value === 'object' && !!value && !Array.isArray(value), 'an object'];
export const TEXT: Rule = [(value) => typeof value === 'string', 'a string'];
export const COUNT: Rule = [(value) => Number.isSafeInteger(value) && Number(value) > 0, 'a whole number above 0'];
export const AMOUNT: Rule = [(value) => typeof value === 'number' && value > 0, 'a number above 0, or Infinity'];
export const SIGNAL: Rule = [
  (value) => typeof (value as AbortSignal)?.addEventListener === 'function',
  'an AbortSignal',
];
export const TIMEOUT: Rule = [(value) => typeof value === 'number' && value >= 0, 'milliseconds, or Infinity'];
/** For an option that is checked where it is used. */
export const ANY: Rule = [() => true, ''];
