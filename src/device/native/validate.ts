import { requireOptions, TEXT } from '../../base/options.js';
import type { AnyBackend, NativeLanguage, NativeSource } from '../backend.js';
import { hasCode } from '../checks.js';
import { descriptions } from '../device.js';
import { definitionOf } from '../kernel-definition.js';
import type { Kernel } from '../kernel-types.js';
import { openBackend } from '../open.js';
import { LANGUAGES, readSource, type Declared } from './declaration.js';
import { parseCompileError, parseLog, type Diagnostic } from './diagnostics.js';
import { NativeKernel } from './kernel.js';
import type { ValidateOptions } from './types.js';

/**
 * Compiles a kernel of any kind without running it, and gives what the compilers say. A source that this machine has
 * no compiler for gets a warning.
 *
 * @example
 * for (const { file, line, message } of await validateKernel(scale)) console.log(`${file}:${line}: ${message}`);
 */
export async function validateKernel(kernel: Kernel<unknown>, options: ValidateOptions = {}): Promise<Diagnostic[]> {
  const definition = definitionOf(kernel);
  const { device } = requireOptions<ValidateOptions>(options, 'validateKernel()', { device: TEXT });
  if (!(definition instanceof NativeKernel)) return checkTypeScript(() => definition.writes([]));
  const chosen = device === undefined ? undefined : (await openBackend(device)).backend;
  try {
    const diagnostics: Diagnostic[] = [];
    for (const source of definition.sources) diagnostics.push(...(await checkSource(source, chosen)));
    return [...diagnostics, ...checkTypeScript(() => definition.compiledFallback())];
  } finally {
    await chosen?.close();
  }
}

function checkTypeScript(compile: () => unknown): Diagnostic[] {
  try {
    compile();
    return [];
  } catch (error) {
    if (!hasCode(error, 'COMPILE_ERROR', 'LIMIT_EXCEEDED')) throw error;
    return [parseCompileError(error.message)];
  }
}

async function checkSource(declared: Declared, chosen: AnyBackend | undefined): Promise<Diagnostic[]> {
  const { language, fileName: file } = declared;
  try {
    return parseLog(await compile(await readSource(declared), chosen), file, language === 'ptx');
  } catch (error) {
    if (hasCode(error, 'DEVICE_NOT_FOUND', 'UNSUPPORTED')) {
      const message = `The ${LANGUAGES[language].title} was not compiled. ${error.message}`;
      return [{ severity: 'warning', file, message }];
    }
    if (!hasCode(error, 'COMPILE_ERROR', 'INVALID_ARGUMENT', 'LIMIT_EXCEEDED')) throw error;
    const found = parseLog(error.message, file, language === 'ptx');
    return found.some(({ severity }) => severity === 'error')
      ? found
      : [...found, { severity: 'error', file, message: error.message }];
  }
}

/** Compiles a source, and gives the compiler's log if it has one. It throws if the source is refused. */
async function compile(source: NativeSource, chosen: AnyBackend | undefined): Promise<string> {
  const { language } = source;
  if (language === 'ptx') (await import('../cuda/ptx-entry.js')).checkPtxEntry(source);
  const log = language === 'cuda' ? (await (await import('../cuda/cuda-c.js')).compileCuda(source)).log : '';
  if (chosen && takes(chosen, language)) {
    (await chosen.loadNative!(source)).release();
  } else if (language !== 'cuda') {
    const { backend } = await openBackend(language === 'ptx' ? 'cuda' : 'opencl');
    await backend.loadNative!(source).finally(() => backend.close());
  }
  return log;
}

const takes = (backend: AnyBackend, language: NativeLanguage): boolean =>
  descriptions.get(backend)!.capabilities.nativeLanguages.includes(language);
