import type { MachineKernel } from '../../compiler/ir/machine.js';
import { emitPtx } from '../../compiler/emit/ptx.js';
import type { Extent, LaunchArguments } from '../backend.js';
import { textOf } from './api.js';
import type { Context } from './context.js';
import {
  JIT_ERROR_LOG_BUFFER,
  JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
  JIT_OPTIMIZATION_LEVEL,
  SUCCESS,
  type Handle,
  type Out,
  type Status,
} from './driver.js';

const LOG_BYTES = 8192;
const SLOT_BYTES = 8;
const FULL_OPTIMISATION = 4;

/** Code for the driver, and how to launch it. */
export interface Image {
  readonly entry: string;
  readonly parameters: MachineKernel['parameters'];
  readonly groupSize: Extent;
  readonly dynamicSharedBytes: number;
  /** Gives a `CUmodule`. */
  load(context: Context): Handle;
}

const images = new WeakMap<MachineKernel, Image>();
const loaded = new WeakMap<Context, Map<Image, Module>>();

export function imageOf(kernel: MachineKernel): Image {
  if (!images.has(kernel)) {
    const ptx = emitPtx(kernel);
    const load = (context: Context) => {
      const { status, handle, log } = loadCode(context, ptx);
      if (status !== SUCCESS) throw context.api.failure('load a kernel', status, log);
      return handle;
    };
    const { parameters, groupSize } = kernel;
    images.set(kernel, { entry: 'main', parameters, groupSize: [groupSize, 1, 1], dynamicSharedBytes: 0, load });
  }
  return images.get(kernel)!;
}

/** A kernel in a context, shared by all who load it there. */
export class Module {
  readonly image: Image;
  readonly entry: Handle;
  private readonly context: Context;
  private readonly handle: Handle;
  /** One slot per argument, then a pointer to each slot. */
  private readonly slots: DataView;
  private readonly pointersAddress: number;
  private users = 0;
  private hasRun = false;

  static acquire(context: Context, image: Image): Module {
    if (!loaded.has(context)) loaded.set(context, new Map());
    const modules = loaded.get(context)!;
    if (!modules.has(image)) modules.set(image, new Module(context, image));
    return modules.get(image)!.retain();
  }

  private constructor(context: Context, image: Image) {
    this.context = context;
    this.image = image;
    this.handle = image.load(context);
    try {
      this.entry = context.api.get('load a kernel', (out) =>
        context.enter().cuModuleGetFunction(out, this.handle, image.entry),
      );
    } catch (error) {
      context.releaseLater((driver) => driver.cuModuleUnload(this.handle));
      throw error;
    }

    const argumentBytes = image.parameters.length * SLOT_BYTES;
    const buffer = new SharedArrayBuffer(2 * argumentBytes);
    const address = argumentBytes === 0 ? 0 : context.api.driver.hostAddressOf(buffer);
    this.slots = new DataView(buffer);
    this.pointersAddress = address + argumentBytes;
    for (let offset = 0; offset < argumentBytes; offset += SLOT_BYTES) {
      this.slots.setBigUint64(argumentBytes + offset, BigInt(address + offset), true);
    }
  }

  retain(): this {
    this.users++;
    return this;
  }

  release(): void {
    if (--this.users > 0) return;
    this.context.releaseLater((driver) => {
      const modules = loaded.get(this.context)!;
      // It may have been acquired again in the meantime, and even released again.
      if (this.users > 0 || modules.get(this.image) !== this) return;
      modules.delete(this.image);
      driver.cuModuleUnload(this.handle);
    });
  }

  launch(stream: Handle, groups: Extent, args: LaunchArguments): void {
    const { context, entry, pointersAddress } = this;
    // A first launch may have to grow the context's local memory, which waits for running kernels.
    const driver = this.hasRun ? context.enter() : context.enterBlocking();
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
    this.hasRun = true;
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

/** Hands PTX or a cubin to the driver. */
export function loadCode(
  context: Context,
  code: string | Uint8Array,
  optimisation = FULL_OPTIMISATION,
): { status: Status; handle: Handle; log: string } {
  const driver = context.enterBlocking();
  const log = new Uint8Array(new SharedArrayBuffer(LOG_BYTES));
  const options = Int32Array.of(JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES, JIT_OPTIMIZATION_LEVEL);
  const values = BigUint64Array.from([driver.hostAddressOf(log.buffer), LOG_BYTES, optimisation], BigInt);
  const module: Out = [0];
  const status = driver.cuModuleLoadDataEx(module, code, options.length, options, values);
  return { status, handle: module[0], log: textOf(log) };
}
