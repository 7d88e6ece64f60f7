import { onAbort } from '../../base/abort.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { toPortable } from '../../compiler/source/portable/export.js';
import { extentOf } from '../../device/extent.js';
import { CompiledKernel, definitionOf } from '../../device/kernel.js';
import type { KernelDefinition } from '../../device/kernel-definition.js';
import type { RunOptions } from '../../device/kernel-types.js';
import { readSource } from '../../device/native/declaration.js';
import type { NativeKernel } from '../../device/native/kernel.js';
import { checkRunOptions } from '../../device/run-kernel.js';
import { requireNoArrow } from '../../schema/arrow-column.js';
import { overlap, partAt, requireWritable } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import type { Shape } from '../../schema/shape.js';
import type { TypedArray } from '../../schema/storage.js';
import { fingerprintOf } from '../protocol/encode.js';
import type { Fields } from '../protocol/definitions.js';
import { sendable } from './arguments.js';
import { storePart } from './host-columns.js';
import type { RemoteSession } from './remote-session.js';

/** A kernel that the service has, or is being sent. It is kept as long as any definition with the same content is. */
interface DefinedKernel {
  readonly handle: number;
  /** The path of each leaf of each array, and whether the kernel may write to it. */
  readonly leaves: readonly { path: string[]; isWritten: boolean }[];
  /** Set if sending it failed. The next run then sends it again. */
  failure?: GpuActorsError;
}

interface HostArray {
  readonly path: string[];
  readonly isWritten: boolean;
  readonly array: TypedArray | string[];
}

const NO_OPTIONS: RunOptions = {};

function arrayLeaves(shape: Shape, path: string[]): string[][] {
  if (shape.kind === 'array') return layoutOf(shape).leaves.map((leaf) => [...path, ...leaf.path]);
  if (shape.kind !== 'struct') return [];
  return Object.entries(shape.fields).flatMap(([name, field]) => arrayLeaves(field, [...path, name]));
}

/** Runs kernels on a service. Each is sent once, just ahead of its first run, and freed once it has been collected. */
export class RemoteKernels {
  readonly #session: RemoteSession;
  readonly #byDefinition = new WeakMap<KernelDefinition, DefinedKernel>();
  readonly #byContent = new Map<string, WeakRef<DefinedKernel>>();
  readonly #dropped = new FinalizationRegistry<{ handle: number; key: string | undefined }>(({ handle, key }) => {
    if (key !== undefined && !this.#byContent.get(key)?.deref()) this.#byContent.delete(key);
    this.#session.release({ op: 'free', kernel: handle });
  });

  constructor(session: RemoteSession) {
    this.#session = session;
  }

  async run(kernel: unknown, count: unknown, args: unknown, given: unknown, timed: boolean): Promise<number> {
    const session = this.#session;
    session.requireOpen();
    const definition = definitionOf(kernel);
    const { name, parameters } = definition;
    extentOf(count, 'The number of lanes or groups');
    const { signal, ...options } = given === undefined ? NO_OPTIONS : checkRunOptions(given, name);
    const known = this.#byDefinition.get(definition);
    const sent = known && !known.failure ? known : this.#send(definition);
    const sendableArgs = sendable(this.#session, parameters, args, `${name}: args`);
    for (const leaf of sent.leaves) if (leaf.isWritten) requireNoArrow(args, leaf, `${name}: args.${leaf.path[0]}`);
    const outputs = outputsOf(name, sent, sendableArgs);
    if (signal?.aborted) throw abortedEarly(name, signal);
    const flags = { timed: timed || undefined, cancellable: signal && true };
    const call = session.start({
      label: name,
      fields: { op: 'run', kernel: sent.handle, count, args: sendableArgs, ...options, ...flags },
      isCancellable: signal !== undefined,
      fills: outputs.flatMap(({ array }) => (Array.isArray(array) ? [] : [array.buffer])),
      finish({ written, elapsedMs }: { written: unknown; elapsedMs: number }) {
        for (const { path, array } of outputs) storePart(array, partAt(written, path) as TypedArray);
        return elapsedMs;
      },
    });
    const unwatch = signal && onAbort(signal, () => session.cancel(call, abortedEarly(name, signal)));
    try {
      return await call.result;
    } catch (error) {
      const { code, message } = error as GpuActorsError;
      if (code === 'ABORTED') throw new GpuActorsError(code, message, { cause: signal?.reason });
      throw code === 'USE_AFTER_RELEASE' && sent.failure ? sent.failure : error;
    } finally {
      unwatch?.();
    }
  }

  #send(definition: KernelDefinition): DefinedKernel {
    const session = this.#session;
    const kernel = this.#wireFormOf(definition);
    const key = kernel instanceof Promise ? undefined : fingerprintOf(kernel).hash;
    let sent = key === undefined ? undefined : this.#byContent.get(key)?.deref();
    if (!sent || sent.failure) {
      const source = kernel instanceof Promise ? definition : (compiledOf(definition) ?? definition);
      const leaves = arrayLeaves(definition.parameters, []).map((path) => ({ path, isWritten: source.writes(path) }));
      const fresh: DefinedKernel = (sent = { handle: session.newNumber(), leaves });
      const define = (known: Fields): Fields => ({ op: 'define', handle: fresh.handle, kernel: known });
      const fields = kernel instanceof Promise ? kernel.then(define) : define(kernel);
      const { result } = session.start({ label: definition.name, fields });
      result.catch((error: GpuActorsError) => (fresh.failure = error));
      if (key !== undefined) this.#byContent.set(key, new WeakRef(sent));
      this.#dropped.register(sent, { handle: sent.handle, key });
    }
    this.#byDefinition.set(definition, sent);
    return sent;
  }

  /** The wire form of a kernel. It is a promise if native source has to be read first. */
  #wireFormOf(definition: KernelDefinition): Fields | Promise<Fields> {
    const params = definition.parameters.fields;
    const session = this.#session;
    if (!(definition instanceof CompiledKernel)) {
      const { nativeLanguages } = session.greeting.device.capabilities;
      const native = definition as NativeKernel;
      const source = native.sources.find(({ language }) => nativeLanguages.includes(language));
      if (source) return readSource(source).then((read) => ({ params, native: nativeFields(native, read) }));
    }
    const compiled = compiledOf(definition);
    if (!compiled) {
      throw new GpuActorsError(
        'UNSUPPORTED',
        `${definition.name} is native code that ${session.name} does not run for this tenant. ` +
          'Give the kernel a fallback, or ask to be marked trusted on a device that takes its language.',
      );
    }
    const { code, captures, groupSize } = compiled.origin;
    const { owner: name, fast: fastMath, wraps: unchecked } = code.mode;
    return { params, body: toPortable([code.fn], captures), options: { name, fastMath, unchecked, groupSize } };
  }
}

const compiledOf = (definition: KernelDefinition): CompiledKernel | undefined =>
  definition instanceof CompiledKernel
    ? definition
    : ((definition as NativeKernel).compiledFallback() as CompiledKernel);

function nativeFields(kernel: NativeKernel, source: Awaited<ReturnType<typeof readSource>>): Fields {
  const { language, text, entry, groupSize, dynamicSharedBytes, defines, optimisation } = source;
  const readOnly = Object.keys(kernel.parameters.fields).filter((name) => !kernel.writes([name]));
  return { [language]: text, entry, name: kernel.name, groupSize, readOnly, dynamicSharedBytes, defines, optimisation };
}

function abortedEarly(name: string, { reason }: AbortSignal): GpuActorsError {
  const message = `${name} was aborted before it began, and changed nothing. Run it again with a new signal.`;
  return new GpuActorsError('ABORTED', message, { cause: reason });
}

/** Finds the host arrays that a run writes. It refuses overlaps, which the service could not see in its copies. */
function outputsOf(name: string, { leaves }: DefinedKernel, args: unknown): HostArray[] {
  const arrays: HostArray[] = [];
  for (const { path, isWritten } of leaves) {
    const array = partAt(args, path);
    if (ArrayBuffer.isView(array) || Array.isArray(array)) arrays.push({ path, isWritten, array: array as TypedArray });
  }
  const outputs = arrays.filter(({ isWritten }) => isWritten);
  const nameOf = ({ path }: HostArray): string => `${name}: args.${path.join('.')}`;
  for (const output of outputs) {
    if (Array.isArray(output.array)) requireWritable(output.array, nameOf(output));
    const other = arrays.find((each) => each !== output && partlyOverlap(each.array, output.array));
    if (!other) continue;
    const [earlier, later] = arrays.filter((each) => each === output || each === other).map(nameOf);
    throw invalidArgument(`${later} partly overlaps ${earlier}, and the kernel writes to one. Pass a copy.`);
  }
  return outputs;
}

function partlyOverlap(a: HostArray['array'], b: HostArray['array']): boolean {
  if (Array.isArray(a) || Array.isArray(b)) return a === b;
  return overlap(a, b) && (a.byteOffset !== b.byteOffset || a.byteLength !== b.byteLength);
}
