import { GpuActorsError } from '../../base/errors.js';
import { Captures } from '../../compiler/source/closure.js';
import { Inputs } from '../../compiler/source/inputs.js';
import type { TypePlan } from '../plan.js';
import { findPass, livingKernel, userKernel, type FoundPass, type PassKernel } from './pass-cache.js';
import {
  evaluatorOf,
  EVERY_ACTOR,
  INPUTS_PARAMETER,
  NOT_A_VALUE,
  STEP_BUDGET,
  type QueryFunctions,
} from './pass-kernel.js';
import { serialKernel } from './serial-kernel.js';

export type { QueryFunctions };

/** The first step of a query: the kernel that marks each actor and computes its value, with the inputs of one call. */
export class QueryPass {
  readonly kernel: PassKernel;
  readonly inputs: FoundPass['inputs'];
  readonly captures: Captures | undefined;
  readonly hasUserCode: boolean;
  readonly hasValues: boolean;
  readonly holdsBigints: boolean;
  readonly #type: TypePlan;
  readonly #label: string;
  readonly #functions: QueryFunctions;

  /** A pass that marks every actor. */
  static ofLiving(type: TypePlan): QueryPass {
    return new QueryPass(type, type.actor.name, {});
  }

  /** Reads what the functions capture, and throws if they do not compile. */
  constructor(type: TypePlan, label: string, functions: QueryFunctions, found?: FoundPass) {
    this.#type = type;
    this.#label = label;
    this.#functions = functions;
    this.hasUserCode = Boolean(functions.where ?? functions.value);
    this.hasValues = Boolean(functions.value);
    found ??= this.hasUserCode ? findPass(type, label, functions) : { kernel: livingKernel(type), inputs: [] };
    this.kernel = found.kernel;
    this.inputs = found.inputs;
    this.captures = found.captures;
    this.holdsBigints = found.kernel.holdsBigints;
  }

  /** Gives the kernel its serial form, if that is worth it. Call it at once, before anything captured can change. */
  compileSerial(): void {
    const { kernel, captures } = this;
    if (kernel.serial || !kernel.isKept) return;
    // The same functions read the same inputs in the same order.
    const inputs = kernel.hasInputs ? new Inputs(INPUTS_PARAMETER) : undefined;
    const evaluate = this.hasUserCode
      ? evaluatorOf(this.#type, this.#label, this.#functions, { captures, inputs })
      : EVERY_ACTOR;
    kernel.serial = serialKernel(this.#type, evaluate);
  }

  /** The same pass, with the values of its inputs compiled in. */
  withConstants(): QueryPass {
    const { kernel } = userKernel(this.#type, this.#label, this.#functions, this.captures ?? new Captures(), false);
    return new QueryPass(this.#type, this.#label, this.#functions, { kernel, inputs: [] });
  }

  /** Throws the failure in a report, if it has one. */
  check(report: bigint): void {
    if (report === 0n) return;
    const failure = Number(BigInt.asUintN(32, report));
    const priority = ~Number(report >> 32n) >>> 0;
    const which = this.#type.hashed ? '' : ` (key ${priority})`;
    if (failure === NOT_A_VALUE) {
      throw new GpuActorsError(
        'VALUE_OUT_OF_RANGE',
        `${this.#label} got a value that it cannot use${which}. ` +
          'Give a number or a boolean on every path, or a bigint within 64 bits on every path.',
      );
    }
    const error = this.kernel.routine.error(failure, which);
    if (error.code !== 'STEP_BUDGET_EXCEEDED') throw error;
    throw new GpuActorsError(
      'STEP_BUDGET_EXCEEDED',
      `${this.#label} ran more than ${STEP_BUDGET} loop iterations for one actor${which}. End the loop sooner.`,
    );
  }
}
