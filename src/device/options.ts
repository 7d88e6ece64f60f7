import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import { unknownOption } from '../base/options.js';

/** Refuses misspelt options, which would otherwise be ignored. */
export function checkOptions<O extends object>(options: O, names: readonly (keyof O)[], what: string): O {
  const remedy = (): string => `Pass { ${names.join(', ')} }.`;
  if (typeof options !== 'object' || options === null || Array.isArray(options))
    throw invalidArgument(`${what} got ${describe(options)}. ${remedy()}`);
  const unknown = unknownOption(options, names);
  if (unknown !== undefined) throw invalidArgument(`${what} has no option ${describe(unknown)}. ${remedy()}`);
  return options;
}
