import { emitPtx } from '../../compiler/emit/ptx.js';
import type { MachineKernel } from '../../compiler/ir/machine.js';
import type { Extent, LaunchArguments } from '../backend.js';
import type { Handle, Out, Status } from '../c-library.js';
import { textOf } from './api.js';
import type { Context } from './context.js';
import * as CU from './driver.js';

const LOG_BYTES = 8192;
const SLOT_BYTES = 8;
const FULL_OPTIMISATION = 4;

/** Code for the driver, and how to launch it. */
export interface Image {
  readonly entry: string;
  readonly parameters: MachineKernel['parameters'];
  readonly groupSize: Extent;
  readonly dynamicSharedBytes: number;
  /** Loads the code, and gives its `CUmodule`. It is called while no kernel runs. */
  load(context: Context): Promise<Handle>;
}

const images = new WeakMap<MachineKernel, Image>();
const modulesOf = new WeakMap<Context, Map<Image, Module>>();

export function imageOf(kernel: MachineKernel): Image {
  if (!images.has(kernel)) images.set(kernel, ptxImage(emitPtx(kernel), kernel.parameters, kernel.groupSize));
  return images.get(kernel)!;
}

/** The image of PTX whose entry is `main`. */
export function ptxImage(ptx: string, parameters: Image['parameters'], groupSize: number): Image {
  const load = async (context: Context) => {
    const { status, handle, log } = await loadCode(context, ptx);
    if (status !== CU.SUCCESS) throw context.api.failure('load a kernel', status, log);
    return handle;
  };
  return { entry: 'main', parameters, groupSize: [groupSize, 1, 1], dynamicSharedBytes: 0, load };
}

/** A kernel in a context, shared by all who load it there. */
export class Module {
  readonly context: Context;
  readonly image: Image;
  /** Resolves once `entry` and `localBytes` are set, or all its users have gone. */
  readonly loaded: Promise<void>;
  entry: Handle = 0;
  /** The local memory of one lane, as the driver compiled it. */
  localBytes = 0;
  private handle: Handle | undefined;
  /** One slot per argument, then a pointer to each slot. */
  private readonly slots: DataView;
  private readonly pointersAddress: number;
  private users = 0;

  static acquire(context: Context, image: Image): Module {
    if (!modulesOf.has(context)) modulesOf.set(context, new Map());
    const modules = modulesOf.get(context)!;
    if (!modules.has(image)) modules.set(image, new Module(context, image));
    const module = modules.get(image)!;
    module.users++;
    return module;
  }

  private constructor(context: Context, image: Image) {
    this.context = context;
    this.image = image;
    const argumentBytes = image.parameters.length * SLOT_BYTES;
    const buffer = new SharedArrayBuffer(2 * argumentBytes);
    const address = argumentBytes === 0 ? 0 : context.api.driver.hostAddressOf(buffer);
    this.slots = new DataView(buffer);
    this.pointersAddress = address + argumentBytes;
    for (let offset = 0; offset < argumentBytes; offset += SLOT_BYTES) {
      this.slots.setBigUint64(argumentBytes + offset, BigInt(address + offset), true);
    }
    this.loaded = context.whenIdle(() => this.load());
    // After a failure, the next user of the image loads it again.
    this.loaded.catch(() => this.forget());
  }

  release(): void {
    if (--this.users > 0) return;
    this.context.releases.add((thread) => {
      // It may have been acquired again in the meantime, and even released again.
      if (this.users > 0) return;
      const { handle } = this;
      this.handle = undefined;
      this.forget();
      return handle !== undefined && thread.cuModuleUnload(handle);
    });
  }

  attribute(which: number): number {
    const { context } = this;
    return context.api.get('load a kernel', (out) => context.enter().cuFuncGetAttribute(out, which, this.entry));
  }

  launch(stream: Handle, groups: Extent, args: LaunchArguments): void {
    const { context, entry, pointersAddress } = this;
    const driver = context.enter();
    this.setArguments(args);
    const { groupSize: lanes, dynamicSharedBytes } = this.image;
    const status = driver.cuLaunchKernel(
      entry,
      groups[0],
      groups[1],
      groups[2],
      lanes[0],
      lanes[1],
      lanes[2],
      dynamicSharedBytes,
      stream,
      pointersAddress,
      0,
    );
    context.api.check('launch a kernel', status);
  }

  private async load(): Promise<void> {
    const { context, image } = this;
    if (this.users === 0) return this.forget();
    // The load counts as a user, so that the module is not unloaded during it.
    this.users++;
    try {
      this.handle = await image.load(context);
      const entry: Out = [0];
      context.api.check('load a kernel', await context.thread.cuModuleGetFunction(entry, this.handle, image.entry));
      this.entry = entry[0];
      this.localBytes = this.attribute(CU.FUNCTION_LOCAL_SIZE_BYTES);
    } finally {
      this.release();
    }
  }

  private forget(): void {
    const modules = modulesOf.get(this.context)!;
    if (modules.get(this.image) === this) modules.delete(this.image);
  }

  private setArguments(args: LaunchArguments): void {
    const { slots } = this;
    const types = this.image.parameters;
    for (let index = 0; index < types.length; index++) {
      const offset = index * SLOT_BYTES;
      const value = args[index];
      const type = types[index];
      if (typeof value === 'bigint') slots.setBigInt64(offset, value, true);
      else if (type === 'f64') slots.setFloat64(offset, value, true);
      else if (type === 'f32') slots.setFloat32(offset, value, true);
      else {
        // In halves, since a bigint would be allocated.
        slots.setInt32(offset, value, true);
        if (type !== 'i32') slots.setInt32(offset + 4, Math.floor(value / 2 ** 32), true);
      }
    }
  }
}

/**
 * Hands PTX or a cubin to the driver. Its linker could compile PTX while kernels run, but only to relocatable code, which
 * takes more registers and instructions.
 */
export async function loadCode(
  context: Context,
  code: string | Uint8Array,
  optimisation = FULL_OPTIMISATION,
): Promise<{ status: Status; handle: Handle; log: string }> {
  const { driver } = context.api;
  const log = new Uint8Array(new SharedArrayBuffer(LOG_BYTES));
  const options = Int32Array.of(CU.JIT_ERROR_LOG_BUFFER, CU.JIT_ERROR_LOG_BUFFER_SIZE_BYTES, CU.JIT_OPTIMIZATION_LEVEL);
  const values = BigUint64Array.from([driver.hostAddressOf(log.buffer), LOG_BYTES, optimisation], BigInt);
  const module: Out = [0];
  const status = await context.thread.cuModuleLoadDataEx(module, code, options.length, options, values);
  return { status, handle: module[0], log: textOf(log) };
}
