import { readFile, stat } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe } from '../../base/describe.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { ANY, OBJECT, requireOptions, TEXT, type Rule } from '../../base/options.js';
import { invalidSchema, namedEntries } from '../../schema/shape.js';
import type { Fields } from '../../schema/types.js';
import type { NativeLanguage, NativeSource } from '../backend.js';
import { wholeNumber } from '../checks.js';
import { extentOf, requireGroupSize } from '../extent.js';
import type { Signature } from './parameters.js';
import type { NativeKernelOptions } from './types.js';

/** The native languages, in order of preference. */
export const LANGUAGES = {
  cuda: { title: 'CUDA C', extension: 'cu' },
  ptx: { title: 'PTX', extension: 'ptx' },
  opencl: { title: 'OpenCL C', extension: 'cl' },
} as const satisfies Record<NativeLanguage, object>;

const MAX_SOURCE_BYTES = 64 * 2 ** 20;
const MAX_GROUP_DEPTH = 64;
const ENTRY = /^[\w$:][\w$:<>,* -]{0,999}$/;
const MACRO = /^[A-Za-z_]\w*$/;

export const NATIVE_RULES: Record<keyof NativeKernelOptions<Fields>, Rule> = {
  ...{ entry: ANY, cuda: ANY, ptx: ANY, opencl: ANY, fallback: ANY },
  ...{ name: TEXT, groupSize: ANY, readOnly: ANY, defines: OBJECT },
  // What every CUDA device allows a kernel without being asked.
  dynamicSharedBytes: wholeNumber(0, 48 * 1024),
  includePaths: [Array.isArray, 'an array of folders'],
  optimisation: wholeNumber(0, 3),
};
const CODE_RULES = { text: TEXT, file: ANY, entry: ANY };

/** A source whose text may still lie in a file. */
export interface Declared extends Omit<NativeSource, 'text'> {
  readonly text: string | undefined;
}

/** Checks the options of a native kernel, and gives its sources in order of preference. */
export function declaredSources(
  options: NativeKernelOptions<Fields>,
  { parameters, signature }: Signature,
): Declared[] {
  const { groupSize = 256, dynamicSharedBytes = 0, defines = {}, includePaths = [], optimisation = 3 } = options;
  const extent = requireGroupSize(extentOf(groupSize, 'The groupSize of nativeKernel()'));
  if (extent[2] > MAX_GROUP_DEPTH) throw wrong('groupSize', groupSize, `at most ${MAX_GROUP_DEPTH} lanes along z`);
  const folders = includePaths.map((path) => pathOf(path, 'includePaths'));
  const common = {
    parameters,
    signature,
    groupSize: extent,
    dynamicSharedBytes,
    defines: Object.fromEntries(namedEntries(defines, 'The defines of nativeKernel()').map(defineOf)),
    optimisation,
  };

  const languages = (Object.keys(LANGUAGES) as NativeLanguage[]).filter((language) => options[language] !== undefined);
  if (languages.length === 0) throw invalidSchema('nativeKernel() has no source. Give it cuda, ptx or opencl.');
  return languages.map((language) => {
    const code = typeof options[language] === 'string' ? { text: options[language] } : options[language];
    const what = `The ${language} of nativeKernel()`;
    const given = requireOptions<Record<string, string>>(code, what, CODE_RULES, 'INVALID_SCHEMA');
    const { text, file, entry = options.entry } = given;
    if (typeof entry !== 'string' || !ENTRY.test(entry)) throw wrong('entry', entry, "the kernel's name in its source");
    if (file !== undefined && text === undefined) {
      const fileName = pathOf(file, `${language}.file`);
      return { ...common, language, entry, text, fileName, includePaths: [dirname(fileName), ...folders] };
    }
    if (typeof text !== 'string' || file !== undefined) throw wrong(language, code, 'source text, or { file }');
    const fileName = `${/([\w$]*)(?:<|$)/.exec(entry)![1]}.${LANGUAGES[language].extension}`;
    return { ...common, language, entry, text: checkedText(text, fileName), fileName, includePaths: folders };
  });
}

export async function readSource(declared: Declared): Promise<NativeSource> {
  const { text, fileName } = declared;
  if (text !== undefined) return { ...declared, text };
  const unreadable = (cause: Error): never => {
    throw invalidArgument(`${fileName} cannot be read (${cause.message}). Give the path of a source file.`);
  };
  const stats = await stat(fileName).catch(unreadable);
  if (!stats.isFile()) unreadable(new Error('it is not a file'));
  requireSize(stats.size, fileName);
  // Unlike `toString`, this drops a byte order mark.
  const decoded = new TextDecoder().decode(await readFile(fileName).catch(unreadable));
  return { ...declared, text: checkedText(decoded, fileName) };
}

function checkedText(text: string, fileName: string): string {
  requireSize(text.length, fileName);
  // A compiler would stop reading there, and so see other code than was checked.
  if (text.includes('\0')) throw invalidArgument(`${fileName} holds a zero byte. Give source text, in UTF-8.`);
  return text;
}

function requireSize(bytes: number, fileName: string): void {
  if (bytes <= MAX_SOURCE_BYTES) return;
  throw new GpuActorsError('LIMIT_EXCEEDED', `${fileName} is over ${MAX_SOURCE_BYTES} bytes long. Split it up.`);
}

const wrong = (option: string, value: unknown, wanted: string): GpuActorsError =>
  invalidSchema(`The ${option} of nativeKernel() is ${describe(value)}. Give ${wanted}.`);

function pathOf(path: unknown, option: string): string {
  if (path instanceof URL && path.protocol === 'file:') return fileURLToPath(path);
  if (typeof path === 'string' && /^[^\0\r\n]+$/.test(path)) return resolve(path);
  throw wrong(option, path, 'a path or a file: URL');
}

function defineOf([name, value]: [string, unknown]): [string, string] {
  if (!MACRO.test(name)) throw wrong('name of a define', name, "a macro's name");
  if (Number.isFinite(value) || (typeof value === 'string' && !/[\0\r\n]|\\\s*$/.test(value)))
    return [name, String(value)];
  throw wrong(`define ${name}`, value, 'a number, or one line of text');
}
