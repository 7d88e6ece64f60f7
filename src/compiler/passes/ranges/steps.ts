// A body in the form that range analysis walks. It visits each statement many times, so all that does not change
// between visits is worked out once, and kept in objects of one shape.

import { bodiesOf, operandsOf, type OpStatement, type Scalar, type Statement } from '../../ir/typed.js';
import { rangeOfValue, type Range } from './range.js';

export interface Step {
  readonly statement: Statement;
  readonly kind: Statement['kind'];
  /** Its place among all the body's statements. */
  readonly position: number;
  readonly operands: readonly Scalar[];
  /** The range of each operand that is a constant. */
  readonly constants: readonly (Range | undefined)[];
  readonly paths: readonly Path[];
}

export interface Path {
  readonly steps: readonly Step[];
  /** The assignments of booleans that it ends with. */
  readonly lastFlags: readonly Extract<Statement, { kind: 'set' }>[];
}

export interface Steps {
  readonly path: Path;
  readonly positions: ReadonlyMap<Statement, number>;
  readonly definitions: ReadonlyMap<number, OpStatement>;
}

export function stepsOf(body: readonly Statement[]): Steps {
  const [positions, definitions] = [new Map<Statement, number>(), new Map<number, OpStatement>()];
  const constantOf = (value: Scalar) => (value.is === 'constant' ? rangeOfValue(value.value) : undefined);

  function stepOf(statement: Statement): Step {
    const position = positions.get(statement) ?? positions.size;
    positions.set(statement, position);
    if (statement.kind === 'op') definitions.set(statement.out.id, statement);
    const operands = operandsOf(statement);
    const [constants, paths] = [operands.map(constantOf), bodiesOf(statement).map(pathOf)];
    return { statement, kind: statement.kind, position, operands, constants, paths };
  }

  function pathOf(statements: readonly Statement[]): Path {
    const last = statements.slice(statements.findLastIndex(({ kind }) => kind !== 'set' && kind !== 'jump') + 1);
    const lastFlags = last.filter((each) => each.kind === 'set').filter(({ variable }) => variable.kind === 'boolean');
    return { steps: statements.map(stepOf), lastFlags };
  }

  return { path: pathOf(body), positions, definitions };
}
