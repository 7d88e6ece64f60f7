import type { MachineKernel, NumericType } from '../../compiler/ir/machine.js';
import type { LaunchArguments, Program } from '../backend.js';
import type { Handle } from '../c-library.js';
import { released, requireArguments, requireGroups } from '../checks.js';
import type { Context } from './context.js';
import type { OpenClDevice } from './discover.js';
import type { Block, Heap } from './heap.js';
import { askNumber, check } from './status.js';
import type { Stream } from './stream.js';

const KERNEL_WORK_GROUP_SIZE = 0x11b0;

/** The device, context and heap that a backend's programs and queues share. */
export interface Resources {
  readonly device: OpenClDevice;
  readonly context: Context;
  readonly heap: Heap;
}

/** A kernel that has been built. */
export interface Launcher {
  /** The blocks that a launch uses, and whether it may write each. */
  blocksOf(args: LaunchArguments): Map<Block, boolean>;
  launch(stream: Stream, groups: readonly number[], args: LaunchArguments, blocks: ReadonlyMap<Block, boolean>): void;
  release(): void;
}

/** A kernel that may still be building. It lasts until it is released and its launches have been issued. */
export class OpenClProgram implements Program {
  /** Resolves once `outcome` is set. */
  readonly built: Promise<void>;
  outcome: { launcher: Launcher } | { error: unknown } | undefined;
  readonly #parameters: MachineKernel['parameters'];
  readonly #onRelease: () => void;
  #isReleased = false;
  /** How many hold it: its owner, its build, and the launches that wait for that. */
  #holds = 2;

  constructor(parameters: MachineKernel['parameters'], building: Promise<Launcher>, onRelease: () => void) {
    this.#parameters = parameters;
    this.#onRelease = onRelease;
    this.built = building
      .then(
        (launcher) => void (this.outcome = { launcher }),
        (error: unknown) => void (this.outcome = { error }),
      )
      .then(this.#drop);
  }

  get error(): Error | undefined {
    return this.outcome && 'error' in this.outcome ? (this.outcome.error as Error) : undefined;
  }

  /** Checks a launch, and keeps the program until the function that it gives is called. */
  hold(groups: readonly number[], args: LaunchArguments): () => void {
    if (this.#isReleased) throw released('program');
    for (const count of groups) requireGroups(count);
    requireArguments(this.#parameters, args);
    this.#holds++;
    return this.#drop;
  }

  release(): void {
    if (this.#isReleased) return;
    this.#isReleased = true;
    this.#onRelease();
    this.#drop();
  }

  readonly #drop = (): void => {
    if (--this.#holds === 0 && this.outcome && 'launcher' in this.outcome) this.outcome.launcher.release();
  };
}

/** The most work-items in a group of this kernel, which its use of registers may bring below the device's limit. */
export const workItemLimitOf = ({ cl, handle }: OpenClDevice, kernel: Handle): number =>
  askNumber(cl.clGetKernelWorkGroupInfo.bind(cl, kernel, handle, KERNEL_WORK_GROUP_SIZE));

const word = new DataView(new ArrayBuffer(8));

/** A value in the low bytes of a word, which is valid until the next call. A handle goes as an `i64`. */
export function wordOf(type: NumericType, value: number | bigint): DataView {
  word.setUint32(4, 0);
  if (type === 'i64') word.setBigUint64(0, BigInt(value), true);
  else if (type === 'i32') word.setInt32(0, Number(value), true);
  else if (type === 'f32') word.setFloat32(0, Number(value), true);
  else word.setFloat64(0, Number(value), true);
  return word;
}

export function setArgument({ cl }: Context, kernel: Handle, index: number, value: DataView, byteLength = 8): void {
  check('pass an argument', cl.clSetKernelArg(kernel, index, byteLength, value));
}

/** Buffers that one launch needs. The driver keeps a released buffer until the commands that use it have run. */
export class Temporaries implements Disposable {
  readonly #context: Context;
  readonly #buffers: Handle[] = [];

  constructor(context: Context) {
    this.#context = context;
  }

  add(buffer: Handle): Handle {
    this.#buffers.push(buffer);
    return buffer;
  }

  [Symbol.dispose](): void {
    for (const buffer of this.#buffers) this.#context.cl.clReleaseMemObject(buffer);
  }
}
