// Checks a native kernel's real parameters against those that the user declared.
import { GpuActorsError } from '../../base/errors.js';
import { STORAGE, type Storage } from '../../schema/storage.js';
import type { NativeSource } from '../backend.js';

/** A number's size and kind. Signedness is left out, since PTX keeps none. */
interface Scalar {
  readonly bytes: number;
  /** Absent for plain bits. */
  readonly isFloat?: boolean;
}

/** A parameter as the compiler found it. With neither `value` nor `pointer`, nothing can be passed for it. */
export interface RealParameter {
  /** Its description in messages. */
  readonly text: string;
  readonly value?: Scalar;
  readonly pointer?: Scalar | 'any';
}

export const sourceError = ({ fileName }: NativeSource, log: string): GpuActorsError =>
  new GpuActorsError('COMPILE_ERROR', `${fileName} cannot be used until this is corrected:\n${log.trim()}`);

/** Throws unless the entry takes what the source declares. */
export function requireSignature(source: NativeSource, real: readonly RealParameter[]): void {
  const { parameters, signature, entry } = source;
  const problems = real.slice(0, parameters.length).flatMap(({ text, value, pointer }, index) => {
    const [type, declared] = [parameters[index], signature?.[index]];
    const fits =
      type === 'pointer'
        ? pointer === 'any' || (pointer && (!declared || holds(pointer, declared.storage)))
        : value && holds(value, type);
    const wanted = declared
      ? `${declared.name}: ${type === 'pointer' ? `array(${declared.storage})` : declared.storage}`
      : type;
    return fits ? [] : [`Parameter ${index + 1} of ${entry} is ${text}, but the signature has ${wanted}.`];
  });
  if (real.length !== parameters.length) {
    problems.unshift(`${entry} has ${real.length} parameters, but the signature has ${parameters.length}.`);
  }
  if (problems.length === 0) return;
  const place = `${source.fileName}:${lineOfEntry(source)}`;
  throw sourceError(source, problems.map((problem) => `${place}: error: ${problem}`).join('\n'));
}

const holds = ({ bytes, isFloat }: Scalar, storage: Storage): boolean =>
  bytes === STORAGE[storage].bytes && (isFloat === undefined || isFloat === storage.startsWith('f'));

/** C or PTX without its comments and strings, on the same lines. */
export const codeOnly = (text: string): string =>
  text.replace(/\/\/.*|\/\*[^]*?(?:\*\/|$)|"[^"\n]*"/g, (skipped) => skipped.replace(/.+/g, ' '));

/** The first line that has the entry's name before a parenthesis. */
function lineOfEntry({ text, entry }: NativeSource): number {
  const name = entry.split('<')[0].split('::').at(-1)!.trim();
  const code = codeOnly(text);
  const calls = code.matchAll(/(?<![\w$])([\w$]+)\s*\(/g);
  for (const call of calls) if (call[1] === name) return code.slice(0, call.index).split('\n').length;
  return 1;
}
