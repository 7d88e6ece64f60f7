import { describe } from '../../base/describe.js';
import { GpuActorsError } from '../../base/errors.js';
import type { Extent, LaunchArguments, Program } from '../backend.js';
import type { Module } from './module.js';

const MAX_GROUPS: Extent = [2 ** 31 - 1, 65535, 65535];

export interface ProgramOwner {
  /** Is told of the device memory that the driver is about to reserve for the program, and may refuse it by throwing. */
  readonly charge: ((byteLength: number) => Disposable) | undefined;
  onRelease(): void;
}

/** One user's hold on a module, and on the local memory that it needs. Both last until its launches have been issued. */
export class CudaProgram implements Program {
  readonly built: Promise<void>;
  readonly module: Module;
  error: Error | undefined;
  /** Whether it can be launched now. */
  isReady = false;
  private readonly owner: ProgramOwner;
  private readonly reservations: Disposable[] = [];
  /** Its user, and the launches that wait in a backlog. */
  private holds = 1;
  private isReleased = false;

  constructor(module: Module, owner: ProgramOwner) {
    this.module = module;
    this.owner = owner;
    this.built = this.build();
  }

  /** Throws unless it can be launched like this. */
  checkLaunch(groups: Extent, args: LaunchArguments): void {
    if (this.isReleased) throw new GpuActorsError('USE_AFTER_RELEASE', 'The kernel has been released. Load it again.');
    if (this.error) throw this.error;
    for (let axis = 0; axis < 3; axis++) {
      const count = groups[axis];
      if (Number.isInteger(count) && count >= 0 && count <= MAX_GROUPS[axis]) continue;
      const message = `A launch takes from 0 to ${MAX_GROUPS[axis]} groups along ${'xyz'[axis]}, not ${count}.`;
      throw new GpuActorsError('INVALID_ARGUMENT', message);
    }
    const types = this.module.image.parameters;
    let fits = args.length === types.length;
    for (let index = 0; fits && index < types.length; index++) {
      fits = typeof args[index] === (types[index] === 'i64' ? 'bigint' : 'number');
    }
    if (fits) return;
    const message = `The kernel takes ${types.length} arguments (${types.join(', ')}), and got ${describe(args)}.`;
    throw new GpuActorsError('INVALID_ARGUMENT', message);
  }

  hold(): this {
    this.holds++;
    return this;
  }

  drop(): void {
    if (--this.holds > 0) return;
    this.giveBackReservations();
    this.module.release();
  }

  release(): void {
    if (this.isReleased) return;
    this.isReleased = true;
    this.owner.onRelease();
    this.drop();
  }

  private async build(): Promise<void> {
    const { module } = this;
    const { localMemory, poller } = module.context;
    try {
      await module.loaded;
      const reservedBytes = localMemory.reservedBytesFor(module.localBytes);
      if (reservedBytes > 0 && this.holds > 0) {
        const charge = this.owner.charge?.(reservedBytes);
        if (charge) this.reservations.push(charge);
        this.reservations.push(await localMemory.reserve(module.localBytes));
      }
      this.isReady = true;
    } catch (error) {
      this.error = error as Error;
    }
    if (this.error || this.holds === 0) this.giveBackReservations();
    poller.wake();
  }

  private giveBackReservations(): void {
    for (const reservation of this.reservations.splice(0)) reservation[Symbol.dispose]();
  }
}
