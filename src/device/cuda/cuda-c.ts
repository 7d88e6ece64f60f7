import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { LRUCache } from 'lru-cache';
import { GpuActorsError } from '../../base/errors.js';
import type { NativeSource } from '../backend.js';
import { requireSignature, sourceError, type RealParameter } from '../native/signature.js';
import { findNvrtc, NVRTC_MISSING } from './find-nvrtc.js';
import { runNvrtc, type NvrtcJob, type NvrtcResult } from './nvrtc-process.js';

const CACHE_BYTES = 64 * 2 ** 20;

// PTX shows a pointer only as 64 bits. So the compiler gives each parameter a number, which is read from the linker's
// name for a template: its size, plus these flags. A pointer has its target's, and zero is any other type.
const [SIZE_MASK, FLOAT, POINTER] = [15, 16, 32];
const INTEGERS = ['char', 'short', 'int', 'long', 'long long'].flatMap((type) => [
  `signed ${type}`,
  `unsigned ${type}`,
]);
const numbered = (type: string, flags: number) =>
  `template<> struct gpu_actors_type<${type}> { enum { gpu_actors_code = sizeof(${type}) + ${flags} }; };`;
/** The templates that report those numbers. They come first, where none of the source's macros can reach them. */
const PROBE = `
template<class gpu_actors_T> struct gpu_actors_type { enum { gpu_actors_code = 0 }; };
${['bool', 'char', ...INTEGERS].map((type) => numbered(type, 0)).join('\n')}
${['float', 'double'].map((type) => numbered(type, FLOAT)).join('\n')}
${['const', 'volatile', 'const volatile'].map((qualifier) => `template<class gpu_actors_T> struct gpu_actors_type<gpu_actors_T ${qualifier}> : gpu_actors_type<gpu_actors_T> {};`).join('\n')}
template<class gpu_actors_T> struct gpu_actors_type<gpu_actors_T *> {
  enum { gpu_actors_code = gpu_actors_type<gpu_actors_T>::gpu_actors_code + ${POINTER} };
};
template<class gpu_actors_T> struct gpu_actors_parameter {
  enum { gpu_actors_code = __is_enum(gpu_actors_T) ? sizeof(gpu_actors_T) : gpu_actors_type<gpu_actors_T>::gpu_actors_code };
};
template<int...> struct gpu_actors_codes {};
template<class... gpu_actors_T>
__device__ gpu_actors_codes<gpu_actors_parameter<gpu_actors_T>::gpu_actors_code...> gpu_actors_of(void (*)(gpu_actors_T...));
template<class> __global__ void gpu_actors_probe() {}
#line 1
`;

const results = new LRUCache<string, NvrtcResult>({
  maxSize: CACHE_BYTES,
  sizeCalculation: ({ log, output }) => 1 + log.length + (output ? output.ptx.length + output.cubin.length : 0),
});
/** Compilations take turns, so that a hundred kernels do not start a hundred compilers. */
let lastTurn: Promise<unknown> = Promise.resolve();

/** Compiles CUDA C and checks its signature, with no GPU. It gives the code, the entry's linker name and any warnings. */
export async function compileCuda(source: NativeSource, architecture?: number) {
  const library = findNvrtc();
  if (!library) throw new GpuActorsError('UNSUPPORTED', NVRTC_MISSING);
  const toolkitHeaders = ['..', '../..'].map((up) => join(dirname(library), up, 'include'));
  const folders = [
    ...source.includePaths,
    ...toolkitHeaders.filter((folder) => existsSync(join(folder, 'cuda_fp16.h'))),
  ];
  const options = [
    ...Object.entries(source.defines).map(([name, value]) => `--define-macro=${name}=${value}`),
    ...folders.map((folder) => `--include-path=${folder}`),
    ...(source.optimisation < 3 ? [`--ptxas-options=-O${source.optimisation}`] : []),
  ];
  const names = [source.entry, `gpu_actors_probe<decltype(gpu_actors_of(${source.entry}))>`];
  const job = { library, text: PROBE + source.text, fileName: source.fileName, options, names, architecture };
  const turn = lastTurn.then(() => runOrRecall(job));
  lastTurn = turn.catch(() => {});

  const { log, output } = await turn;
  if (!output) throw sourceError(source, log);
  const parameters = Array.from(output.names[1].matchAll(/Li(\d+)E/g), ([, code]) => parameterOf(Number(code)));
  requireSignature(source, parameters);
  const cubin = output.cubin ? Buffer.from(output.cubin, 'base64') : undefined;
  return { entry: output.names[0], ptx: output.ptx, cubin, log };
}

async function runOrRecall(job: NvrtcJob): Promise<NvrtcResult> {
  // A header may have changed since, and NVRTC does not say which ones it read.
  if (job.text.includes('include')) return runNvrtc(job);
  const key = createHash('sha256').update(JSON.stringify(job)).digest('hex');
  const result = results.get(key) ?? (await runNvrtc(job));
  results.set(key, result);
  return result;
}

function parameterOf(code: number): RealParameter {
  const scalar = { bytes: code & SIZE_MASK, isFloat: (code & FLOAT) !== 0 };
  if (code === 0 || code >= 2 * POINTER) return { text: code ? 'a pointer to a pointer' : 'a struct' };
  if (code === POINTER) return { text: 'a pointer', pointer: 'any' };
  const text = `${8 * scalar.bytes}-bit ${scalar.isFloat ? 'float' : 'integer'}`;
  return code & POINTER ? { text: `a pointer to ${text}s`, pointer: scalar } : { text: `one ${text}`, value: scalar };
}
