import { bodiesOf, walk, type Statement, type Variable } from '../ir/typed.js';
import { isCode } from './references/flow.js';

/**
 * Removes a body's notes, and its assignments to variables that nothing reads. The front end gives every field of every
 * object a variable and then mostly uses the value itself, so those are most of what it emits.
 */
export function removeUnread(body: Statement[]): void {
  const read = new Set<Variable>();
  walk(body, (statement) => {
    if (statement.kind === 'get') read.add(statement.variable);
  });
  (function sweep(statements: Statement[]): void {
    let count = 0;
    for (const statement of statements) {
      for (const inner of bodiesOf(statement)) sweep(inner);
      if (statement.kind === 'set' ? read.has(statement.variable) : isCode(statement)) statements[count++] = statement;
    }
    statements.length = count;
  })(body);
}
