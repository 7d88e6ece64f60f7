import type { MachineKernel } from '../../compiler/ir/machine.js';
import { emitPtx } from '../../compiler/emit/ptx.js';
import type { LaunchArguments } from '../backend.js';
import { textOf } from './api.js';
import type { Context } from './context.js';
import { JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES, SUCCESS, type Handle, type Out } from './driver.js';

const LOG_BYTES = 8192;
const SLOT_BYTES = 8;

const emitted = new WeakMap<MachineKernel, string>();
const loaded = new WeakMap<Context, Map<MachineKernel, Module>>();

/** A kernel in a context, shared by all who load it there. */
export class Module {
  readonly kernel: MachineKernel;
  private readonly context: Context;
  private readonly handle: Handle;
  private readonly entry: Handle;
  /** One slot per argument, then a pointer to each slot. */
  private readonly slots: DataView;
  private readonly pointersAddress: number;
  private users = 0;
  private hasRun = false;

  static acquire(context: Context, kernel: MachineKernel): Module {
    if (!loaded.has(context)) loaded.set(context, new Map());
    const modules = loaded.get(context)!;
    if (!modules.has(kernel)) modules.set(kernel, new Module(context, kernel));
    return modules.get(kernel)!.retain();
  }

  private constructor(context: Context, kernel: MachineKernel) {
    this.context = context;
    this.kernel = kernel;
    if (!emitted.has(kernel)) emitted.set(kernel, emitPtx(kernel));
    this.handle = loadPtx(context, emitted.get(kernel)!);
    try {
      this.entry = context.api.get('load a kernel', (out) =>
        context.enter().cuModuleGetFunction(out, this.handle, 'main'),
      );
    } catch (error) {
      context.releaseLater((driver) => driver.cuModuleUnload(this.handle));
      throw error;
    }

    const argumentBytes = kernel.parameters.length * SLOT_BYTES;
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
      if (this.users > 0 || modules.get(this.kernel) !== this) return;
      modules.delete(this.kernel);
      driver.cuModuleUnload(this.handle);
    });
  }

  launch(stream: Handle, groups: number, args: LaunchArguments): void {
    const { context, entry, pointersAddress } = this;
    // A first launch may have to grow the context's local memory, which waits for running kernels.
    const driver = this.hasRun ? context.enter() : context.enterBlocking();
    this.setArguments(args);
    const lanes = this.kernel.groupSize;
    const status = driver.cuLaunchKernel(entry, groups, 1, 1, lanes, 1, 1, 0, stream, pointersAddress, 0);
    context.api.check('launch a kernel', status);
    this.hasRun = true;
  }

  private setArguments(args: LaunchArguments): void {
    const { slots } = this;
    const types = this.kernel.parameters;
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

function loadPtx(context: Context, ptx: string): Handle {
  const driver = context.enterBlocking();
  const log = new Uint8Array(new SharedArrayBuffer(LOG_BYTES));
  const options = Int32Array.of(JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  const values = BigUint64Array.of(BigInt(driver.hostAddressOf(log.buffer)), BigInt(LOG_BYTES));
  const module: Out = [0];
  const status = driver.cuModuleLoadDataEx(module, ptx, options.length, options, values);
  if (status !== SUCCESS) throw context.api.failure('load a kernel', status, textOf(log));
  return module[0];
}
