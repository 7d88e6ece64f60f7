import { wordsOfScalar, type Builder } from '../ir/builder.js';
import { constant, mapBodies, ZERO, type Statement } from '../ir/typed.js';

type Attempt = Extract<Statement, { kind: 'attempt' }>;
type Check = Extract<Statement, { kind: 'check' }>;

/** Turns checks and step budgets into branches that leave their attempt. Later passes drop those that cannot fail. */
export function insertChecks(ir: Builder, body: readonly Statement[], attempt?: Attempt): Statement[] {
  function check({ condition, failure, records }: Omit<Check, 'kind'>): void {
    const fail = ir.nest(() => {
      ir.set(attempt!.failure, typeof failure === 'number' ? constant(failure) : failure);
      const words = records && [
        ...records.scalars.flatMap((scalar) => wordsOfScalar(ir, 'rawWord', scalar)),
        ...records.words,
      ];
      words?.forEach((word, i) => ir.set(attempt!.recording!.words[i], word));
      ir.emit({ kind: 'jump', label: words ? attempt!.recording!.label : attempt!.label });
    }).region.statements;
    if (condition.is === 'constant') ir.region.statements.push(...fail);
    else ir.emit({ kind: 'if', condition, then: [], else: fail });
  }

  function step({ budget, steps }: Attempt, failure: number): void {
    const taken = ir.get(steps);
    check({ condition: ir.op('lt', [taken, constant(budget)]), failure });
    ir.set(steps, ir.op('add', [taken, constant(1)]));
  }

  return ir.rewrite(body, (each) => {
    if (each.kind === 'check') return check(each);
    if (each.kind === 'step') return step(attempt!, each.failure);
    if (each.kind !== 'attempt') return ir.emit(mapBodies(each, (inner) => insertChecks(ir, inner, attempt)));
    ir.set(each.failure, ZERO.number);
    ir.set(each.steps, ZERO.number);
    ir.emit({ kind: 'block', label: each.label, body: insertChecks(ir, each.body, each), attempt: true });
  });
}
