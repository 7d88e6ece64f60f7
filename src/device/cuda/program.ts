import type { Extent, LaunchArguments, Program } from '../backend.js';
import { released, requireArguments, requireGroups } from '../checks.js';
import { HeldProgram } from '../held-program.js';
import type { Module } from './module.js';

const MAX_GROUPS_ACROSS = 65535;

/** Is called with the device memory that the driver is about to reserve for a program, and refuses it by throwing. */
export type Charge = (byteLength: number) => Disposable;

/** One user's hold on a module, and on the local memory that it needs. Both last until its launches have been issued. */
export class CudaProgram extends HeldProgram {
  readonly built: Promise<void>;
  readonly module: Module;
  /** Whether it can be launched now. */
  isReady = false;
  private readonly reservations: Disposable[] = [];

  constructor(module: Module, unreleased: Set<Program>, charge: Charge | undefined) {
    super(unreleased);
    this.module = module;
    this.built = this.build(charge);
  }

  /** Throws unless it can be launched like this. */
  checkLaunch(groups: Extent, args: LaunchArguments): void {
    if (this.isReleased) throw released('program');
    if (this.error) throw this.error;
    requireGroups(groups[0]);
    requireGroups(groups[1], MAX_GROUPS_ACROSS, ' along y');
    requireGroups(groups[2], MAX_GROUPS_ACROSS, ' along z');
    requireArguments(this.module.image.parameters, args);
  }

  protected unload(): void {
    this.giveBackReservations();
    this.module.release();
  }

  private async build(charge: Charge | undefined): Promise<void> {
    const { module } = this;
    const { localMemory, poller } = module.context;
    try {
      await module.loaded;
      const reservedBytes = localMemory.reservedBytesFor(module.localBytes);
      if (reservedBytes > 0 && this.holds > 0) {
        if (charge) this.reservations.push(charge(reservedBytes));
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
