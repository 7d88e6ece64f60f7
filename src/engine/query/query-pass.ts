import { keySubject, runFailure } from '../../base/run-failure.js';
import { errorOf } from '../../compiler/failure-error.js';
import type { FailureSite } from '../../compiler/front/failure.js';
import { Captures } from '../../compiler/source/closure.js';
import { Inputs } from '../../compiler/source/inputs.js';
import { parseFunction, sourceOf } from '../../compiler/source/parse.js';
import { placeOf } from '../../compiler/source/places.js';
import { failureBytesFor, firstFailureIn } from '../../device/first-failure.js';
import type { TypePlan } from '../plan.js';
import { keyStoredAs } from '../store/stored-keys.js';
import { findPass, livingKernel, userKernel, type FoundPass, type PassKernel } from './pass-cache.js';
import { evaluatorOf, EVERY_ACTOR, INPUTS_PARAMETER, NOT_A_VALUE, type QueryFunctions } from './pass-kernel.js';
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

  /** The size of the cells that its kernel reports a failure in. */
  get reportBytes(): number {
    return failureBytesFor(this.#reportedKeyWords + this.kernel.routine.failureWords);
  }

  get #reportedKeyWords(): number {
    return this.#type.hashed ? this.#type.keyWords : 0;
  }

  /** Throws the failure in a report, if it has one. */
  check(report: BigUint64Array): void {
    if (report[0] === 0n) return;
    const { index, detail, words } = firstFailureIn(report);
    const subject = keySubject(this.#type.hashed ? keyStoredAs(this.#type, words!) : index);
    if (detail === NOT_A_VALUE) {
      const message =
        `${this.#label} got a value that it cannot use. ` +
        'Give a number or a boolean on every path, or a bigint within 64 bits on every path.';
      const source = parseFunction(this.#functions.value!)!;
      throw runFailure(
        { code: 'VALUE_OUT_OF_RANGE', message },
        { subject, place: placeOf({ source, node: source.node }) },
      );
    }
    throw errorOf({ site: this.#ownSite(detail), words: words?.subarray(this.#reportedKeyWords) }, subject);
  }

  /** Queries with the same source share a kernel, whose sites are in the functions of the first. */
  #ownSite(failure: number): FailureSite {
    const site = this.kernel.routine.siteOf(failure);
    if (!site.source) return site;
    const { source, node } = site.source;
    const fn = [this.#functions.where, this.#functions.value].find(
      (own) => own && sourceOf(own) === sourceOf(source.fn),
    );
    return fn ? { ...site, source: { source: { ...source, fn }, node } } : site;
  }
}
