import type { MachineKernel, NumericType } from '../../compiler/ir/machine.js';
import type { LaunchArguments, Program } from '../backend.js';
import type { Handle } from '../c-library.js';
import { released, requireArguments, requireGroups } from '../checks.js';
import { HeldProgram } from '../held-program.js';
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

export interface Launch {
  readonly groups: readonly number[];
  readonly args: LaunchArguments;
  readonly blocks: ReadonlyMap<Block, boolean>;
  /** Has a buffer released after the launch is issued, and gives it back. The driver keeps it until that has run. */
  temporary(buffer: Handle): Handle;
}

/** A kernel that has been built. */
export interface Launcher {
  /** The blocks that a launch uses, and whether it may write each. */
  blocksOf(args: LaunchArguments): Map<Block, boolean>;
  launch(stream: Stream, launch: Launch): void;
  release(): void;
}

/** A kernel that may still be building. Its build holds it too. */
export class OpenClProgram extends HeldProgram {
  /** Resolves once `launcher` or `error` is set. */
  readonly built: Promise<void>;
  launcher: Launcher | undefined;
  readonly #parameters: MachineKernel['parameters'];

  constructor(parameters: MachineKernel['parameters'], building: Promise<Launcher>, unreleased: Set<Program>) {
    super(unreleased);
    this.#parameters = parameters;
    this.hold();
    this.built = building
      .then(
        (launcher) => void (this.launcher = launcher),
        (error: Error) => void (this.error = error),
      )
      .then(() => this.drop());
  }

  /** Throws unless it can be launched like this. */
  checkLaunch(groups: readonly number[], args: LaunchArguments): void {
    if (this.isReleased) throw released('program');
    for (const count of groups) requireGroups(count);
    requireArguments(this.#parameters, args);
  }

  protected unload(): void {
    this.launcher?.release();
  }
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
