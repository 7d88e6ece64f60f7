import { GpuActorsError } from '../../../base/errors.js';
import type { Body, Instruction, InstructionOf } from '../../ir/machine.js';
import { block, branch, ifElse, loop, type Bytes } from './binary.js';

export function unsupported(what: string): never {
  throw new GpuActorsError('COMPILE_ERROR', `WebAssembly has no ${what}, so this kernel cannot run on the CPU.`);
}

/** An instruction that has no label. */
export type Step = Exclude<Instruction, { label: number }>;

/** Translates blocks, loops and jumps, which are the same for one lane as for a batch of them. */
export abstract class FlowWriter {
  /** The enclosing constructs, innermost last. Only blocks and loops have labels. */
  protected readonly labels: (number | undefined)[] = [];

  write(body: Body): Bytes {
    return body.map((each) => {
      if (!('label' in each)) return this.step(each);
      if (each.kind === 'jump') return branch(this.depthOf(each.label));
      return (each.kind === 'loop' ? loop : block)(this.nested(each.body, each.label));
    });
  }

  protected abstract step(instruction: Step): Bytes;

  protected nested(body: Body, label?: number): Bytes {
    this.labels.push(label);
    const code = this.write(body);
    this.labels.pop();
    return code;
  }

  protected depthOf(label: number): number {
    const position = this.labels.lastIndexOf(label);
    return position < 0 ? unsupported('jump into a block') : this.labels.length - 1 - position;
  }

  protected arms(test: Bytes, { then, else: otherwise }: InstructionOf<'if'>): Bytes {
    return ifElse(test, this.nested(then), otherwise.length > 0 ? this.nested(otherwise) : undefined);
  }
}
