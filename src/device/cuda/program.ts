import { describe } from '../../schema/describe.js';
import { GpuActorsError } from '../../schema/errors.js';
import type { LaunchArguments, Program } from '../backend.js';
import type { Module } from './module.js';

const MAX_GROUPS = 2 ** 31 - 1;

/** One user's hold on a module. */
export class CudaProgram implements Program {
  private module: Module | undefined;
  private readonly onRelease: () => void;

  constructor(module: Module, onRelease: () => void) {
    this.module = module;
    this.onRelease = onRelease;
  }

  /** The module, provided that it can be launched like this. */
  moduleFor(groups: number, args: LaunchArguments): Module {
    if (!this.module) throw new GpuActorsError('USE_AFTER_RELEASE', 'The kernel has been released. Load it again.');
    if (!Number.isInteger(groups) || groups < 0 || groups > MAX_GROUPS) {
      throw new GpuActorsError('INVALID_ARGUMENT', `A launch takes from 0 to ${MAX_GROUPS} groups, not ${groups}.`);
    }
    const types = this.module.kernel.parameters;
    let fits = args.length === types.length;
    for (let index = 0; fits && index < types.length; index++) {
      fits = typeof args[index] === (types[index] === 'i64' ? 'bigint' : 'number');
    }
    if (fits) return this.module;
    const message = `The kernel takes ${types.length} arguments (${types.join(', ')}), and got ${describe(args)}.`;
    throw new GpuActorsError('INVALID_ARGUMENT', message);
  }

  release(): void {
    const { module } = this;
    if (!module) return;
    this.module = undefined;
    this.onRelease();
    module.release();
  }
}
