import { describe } from '../../schema/describe.js';
import { GpuActorsError } from '../../schema/errors.js';
import type { Extent, LaunchArguments, Program } from '../backend.js';
import type { Module } from './module.js';

const MAX_GROUPS: Extent = [2 ** 31 - 1, 65535, 65535];

/** One user's hold on a module. */
export class CudaProgram implements Program {
  private module: Module | undefined;
  private readonly onRelease: () => void;

  constructor(module: Module, onRelease: () => void) {
    this.module = module;
    this.onRelease = onRelease;
  }

  /** The module, provided that it can be launched like this. */
  moduleFor(groups: Extent, args: LaunchArguments): Module {
    if (!this.module) throw new GpuActorsError('USE_AFTER_RELEASE', 'The kernel has been released. Load it again.');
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
