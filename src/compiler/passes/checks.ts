import { constant, mapBodies, ZERO, type Scalar, type Statement, type Temp } from '../ir/typed.js';

type Attempt = Extract<Statement, { kind: 'attempt' }>;

/** Turns checks and step budgets into branches that leave their attempt. Later passes drop those that cannot fail. */
export function insertChecks(body: readonly Statement[], nextId: () => number): Statement[] {
  const temp = (kind: Temp['kind']): Temp => ({ is: 'temp', kind, id: nextId() });

  const check = (attempt: Attempt, condition: Scalar, failure: number): Statement[] => {
    const fail: Statement[] = [
      { kind: 'set', variable: attempt.failure, value: constant(failure) },
      { kind: 'jump', label: attempt.label },
    ];
    return condition.is === 'constant' ? fail : [{ kind: 'if', condition, then: [], else: fail }];
  };

  const step = (attempt: Attempt): Statement[] => {
    if (!attempt.budget) return [];
    const [taken, allowed, next] = [temp('number'), temp('boolean'), temp('number')];
    return [
      { kind: 'get', out: taken, variable: attempt.steps },
      { kind: 'op', op: 'lt', out: allowed, args: [taken, constant(attempt.budget.steps)] },
      ...check(attempt, allowed, attempt.budget.failure),
      { kind: 'op', op: 'add', out: next, args: [taken, constant(1)] },
      { kind: 'set', variable: attempt.steps, value: next },
    ];
  };

  function expand(statements: readonly Statement[], attempt: Attempt | undefined): Statement[] {
    const out: Statement[] = [];
    for (const each of statements) {
      if (each.kind === 'check') out.push(...check(attempt!, each.condition, each.failure));
      else if (each.kind === 'step') out.push(...step(attempt!));
      else if (each.kind !== 'attempt') out.push(mapBodies(each, (inner) => expand(inner, attempt)));
      else {
        out.push(
          { kind: 'set', variable: each.failure, value: ZERO.number },
          { kind: 'set', variable: each.steps, value: ZERO.number },
          { kind: 'block', label: each.label, body: expand(each.body, each), attempt: true },
        );
      }
    }
    return out;
  }

  return expand(body, undefined);
}
