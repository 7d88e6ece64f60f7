import type { Extent, LaunchArguments, Program } from '../backend.js';
import { released, requireArguments, requireGroups } from '../checks.js';
import type { Module } from './module.js';

const MAX_GROUPS_ACROSS = 65535;

export interface ProgramOwner {
  /**
   * Is called with the device memory that the driver is about to reserve for the program, and may refuse it by
   * throwing.
   */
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
  /** How many hold it: its user, and the launches that wait in a backlog. */
  private holds = 1;
  private isReleased = false;

  constructor(module: Module, owner: ProgramOwner) {
    this.module = module;
    this.owner = owner;
    this.built = this.build();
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
