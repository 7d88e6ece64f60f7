import { constant, ZERO, type Scalar, type Statement, type Temp } from '../ir/typed.js';

type Attempt = Extract<Statement, { kind: 'attempt' }>;

/** Spells out checks and step budgets as branches that leave their attempt. Later passes drop those that cannot fail. */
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

  const expand = (statements: readonly Statement[], attempt: Attempt | undefined): Statement[] =>
    statements.flatMap((statement): Statement | Statement[] => {
      switch (statement.kind) {
        case 'attempt':
          return [
            { kind: 'set', variable: statement.failure, value: ZERO.number },
            { kind: 'set', variable: statement.steps, value: ZERO.number },
            { kind: 'block', label: statement.label, body: expand(statement.body, statement), attempt: true },
          ];
        case 'check':
          return check(attempt!, statement.condition, statement.failure);
        case 'step':
          return step(attempt!);
        case 'if':
          return { ...statement, then: expand(statement.then, attempt), else: expand(statement.else, attempt) };
        default:
          return 'body' in statement ? { ...statement, body: expand(statement.body, attempt) } : statement;
      }
    });

  return expand(body, undefined);
}
