// Compiles the library's `attempt`, and the paths on which a failure hands its values to the attempt's `Reporter`.

import { constant, type Scalar, type Statement, type Variable } from '../ir/typed.js';
import type { Budget, Reporter } from '../intrinsics.js';
import { makeArray, makeObject } from './cell.js';
import type { Context, OpenAttempt } from './context.js';
import type { FailureSite } from './failure.js';
import { isUndefined, UNDEFINED, type Host, type Value } from './values.js';

/** A failure with more words than this calls the reporter itself, since every other would have to fill as many. */
const MAX_SHARED_WORDS = 6;

function methodOf(reporter: Value, name: keyof Reporter): Value | undefined {
  const method = reporter.is === 'object' ? reporter.fields.get(name)?.read() : undefined;
  return method && !isUndefined(method) ? method : undefined;
}

/** Compiles `attempt`, or with `onFailure`, `attemptOr`. */
export function attempt(
  context: Context,
  [budget, body, onStep = UNDEFINED, reporter = UNDEFINED]: Value[],
  onFailure?: Value,
): Value {
  const { ir, attempt: outer } = context;
  const [failure, steps] = [ir.variable('number'), ir.variable('number')];
  const open: OpenAttempt = {
    budget: (budget as Host).value as Budget,
    onStep: isUndefined(onStep) ? undefined : () => context.call(onStep, []),
    onFailure: methodOf(reporter, 'failure'),
    onLine: methodOf(reporter, 'line'),
    sharedWords: 0,
  };
  ir.block((end) => {
    const [label, recordingLabel] = [ir.tick(), ir.tick()];
    const run = (): void => {
      context.call(body, []);
      if (onFailure ?? open.sharedWords > 0) ir.jump(end);
    };
    context.attempt = open;
    const { statements } = context.withOwnLocals(() => ir.nest(run)).region;
    context.attempt = outer;
    const attempting = { kind: 'attempt', label, failure, steps, budget: open.budget.steps } as const;
    if (open.sharedWords === 0) {
      ir.emit({ ...attempting, body: statements });
    } else {
      // They are made after every loop, so that none carries them round.
      const words = Array.from({ length: open.sharedWords }, () => ir.variable('number'));
      const recording: Statement = { kind: 'block', label: recordingLabel, body: statements, onlyFailuresLeave: true };
      const after = ir.nest(() =>
        ir.set(
          failure,
          report(
            context,
            open,
            ir.get(failure),
            words.map((word: Variable) => ir.get(word)),
          ),
        ),
      );
      ir.emit({
        ...attempting,
        recording: { label: recordingLabel, words },
        body: [recording, ...after.region.statements],
      });
    }
    if (onFailure) context.call(onFailure, [ir.get(failure)]);
  });
  return makeObject(context, Object.entries({ failure: ir.get(failure), steps: ir.get(steps) }));
}

/** Compiles a call of the reporter's `failure`. */
function report(context: Context, { onFailure }: OpenAttempt, failure: Scalar, words: readonly Scalar[]): Scalar {
  return context.whileComparing(
    undefined,
    () => context.call(onFailure!, [failure, makeArray(context, words)]) as Scalar,
  );
}

/** Ends the current attempt with a failure whose values are in these words. */
export function failWith(context: Context, site: FailureSite, words: readonly Scalar[]): never {
  const { ir, attempt: open } = context;
  if (!open?.onFailure || words.length <= MAX_SHARED_WORDS)
    return context.failUnless(constant(false), site, { scalars: [], words }) as never;
  const failure = report(context, open, constant(context.failures.push(site)), words);
  ir.emit({ kind: 'check', condition: constant(false), failure });
  return ir.diverge();
}
