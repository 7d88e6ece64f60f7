import { execFile, type ExecFileException } from 'node:child_process';
import { delimiter, dirname, resolve } from 'node:path';
import { promisify } from 'node:util';
import { GpuActorsError } from '../../base/errors.js';
import { koffiPath } from '../c-library.js';

const TIME_LIMIT_MS = 300_000;
const MAX_OUTPUT_BYTES = 256 * 2 ** 20;

export interface NvrtcJob {
  readonly library: string;
  readonly text: string;
  readonly fileName: string;
  readonly options: readonly string[];
  /** C++ expressions whose linker names are wanted. */
  readonly names: readonly string[];
  /** The GPU's architecture, such as 90 for `sm_90`. With none, it compiles for one that NVRTC knows. */
  readonly architecture: number | undefined;
}

export interface NvrtcResult {
  readonly log: string;
  /** Absent if it did not compile. The cubin is in base64, and empty where NVRTC does not know the very GPU. */
  readonly output?: { readonly ptx: string; readonly cubin: string; readonly names: readonly string[] };
}

/** The child's program, which takes the path of koffi. It is text, so that no bundler or coverage tool can rewrite it. */
const SOURCE = `
const koffi = require(process.argv[1]);
const job = JSON.parse(require('node:fs').readFileSync(0, 'utf8'));
koffi.config({ sync_stack_size: 16 * 2 ** 20 });
const library = koffi.load(job.library);
const bind = (name, parameters) => library.func('int nvrtc' + name + '(' + parameters + ')');
function call(name, parameters, ...args) {
  const status = bind(name, parameters)(...args);
  if (status !== 0) throw new Error('nvrtc' + name + ' gave status ' + status);
}
function read(program, what) {
  const size = [0];
  call('Get' + what + 'Size', 'uintptr_t, _Out_ size_t *', program, size);
  const bytes = Buffer.alloc(size[0]);
  if (size[0] > 0) call('Get' + what, 'uintptr_t, void *', program, bytes);
  return bytes;
}
function compile() {
  const count = [0];
  call('GetNumSupportedArchs', '_Out_ int *', count);
  const known = new Int32Array(count[0]);
  call('GetSupportedArchs', 'void *', known);
  const wanted = job.architecture ?? (known.includes(90) ? 90 : known.at(-1));
  const nearest = known.findLast((architecture) => architecture <= wanted);
  if (!nearest) return { log: 'error: This NVRTC no longer compiles for sm_' + wanted + '. Install an older one.' };
  const options = ['--gpu-architecture=' + (nearest === wanted ? 'sm_' : 'compute_') + nearest, ...job.options];

  const created = [0];
  const strings = '_Out_ uintptr_t *, const char *, const char *, int, void *, void *';
  call('CreateProgram', strings, created, job.text, job.fileName, 0, null, null);
  const [program] = created;
  for (const name of job.names) call('AddNameExpression', 'uintptr_t, const char *', program, name);
  const status = bind('CompileProgram', 'uintptr_t, int, const char **')(program, options.length, options);
  const textOf = (what) => read(program, what).subarray(0, -1).toString();
  if (status !== 0) return { log: textOf('ProgramLog') || 'error: NVRTC gave status ' + status };
  const names = job.names.map((name) => {
    const lowered = [null];
    call('GetLoweredName', 'uintptr_t, const char *, _Out_ const char **', program, name, lowered);
    return lowered[0];
  });
  const cubin = nearest === wanted ? read(program, 'CUBIN').toString('base64') : '';
  return { log: textOf('ProgramLog'), output: { ptx: textOf('PTX'), cubin, names } };
}
process.stdout.write(JSON.stringify(compile()));
`;

/**
 * Runs NVRTC in a process of its own. On the thread pool it would have 128 KiB of stack, which ordinary templates
 * overflow. Apart, it can also be stopped, cannot take its caller down, and gives its memory back.
 */
export async function runNvrtc(job: NvrtcJob): Promise<NvrtcResult> {
  const library = resolve(job.library);
  // NVRTC loads its built-in functions by name, from beside itself.
  const variable = process.platform === 'win32' ? 'PATH' : 'LD_LIBRARY_PATH';
  const searched = [process.env[variable], dirname(library)].filter(Boolean).join(delimiter);
  const env = { ...process.env, NODE_OPTIONS: '', [variable]: searched };
  const args = ['--eval', SOURCE, koffiPath()];
  const limits = { timeout: TIME_LIMIT_MS, maxBuffer: MAX_OUTPUT_BYTES };
  try {
    const running = promisify(execFile)(process.execPath, args, { env, windowsHide: true, ...limits });
    // If it ends before it has read its job, its exit says why.
    running.child.stdin!.on('error', () => {}).end(JSON.stringify({ ...job, library }));
    return JSON.parse((await running).stdout) as NvrtcResult;
  } catch (cause) {
    const { killed, signal, stderr = '', code } = cause as ExecFileException;
    const why = killed
      ? `it took over ${TIME_LIMIT_MS / 1000} s`
      : (/^\w*Error: (.*)/m.exec(stderr)?.[1] ?? signal ?? String(code));
    const message = `NVRTC (${library}) did not finish ${job.fileName}: ${why}. Check that file and the source.`;
    throw new GpuActorsError('COMPILE_ERROR', message, { cause });
  }
}
