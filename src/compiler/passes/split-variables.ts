import type { Builder } from '../ir/builder.js';
import { bodiesOf, mapBodies, walk, ZERO } from '../ir/typed.js';
import type { Scalar, Statement, Temp, Variable } from '../ir/typed.js';
import { UndoableMap } from './undoable-map.js';

/** Where paths meet: after a branch or a block, or at the head of a loop. */
interface Join {
  readonly variables: readonly Variable[];
  /** Takes the variables' values on one path, whose statements are `path`. */
  arrive(path: Statement[], values: Scalar[]): void;
}

/**
 * Puts a body in static single assignment form. Each use names the value that reaches it, repeated operations share
 * one result, and a variable is left only where paths meet with different values. So what is learnt about a value
 * holds for all its uses, and one name in the source can be an integer here and a float there.
 */
export function splitVariables(ir: Builder, body: readonly Statement[]): Statement[] {
  const merged = mergedVariables(body);
  const current = new UndoableMap<Variable, Scalar>();
  const computed = new UndoableMap<string, Temp>();
  const replacements = new Map<number, Scalar>();
  const joins = new Map<number, Join>();

  const resolve = (value: Scalar): Scalar => (value.is === 'temp' && replacements.get(value.id)) || value;
  const valueOf = (variable: Variable): Scalar => current.get(variable) ?? ZERO[variable.kind];
  const arrive = (join: Join, path: Statement[]): void => join.arrive(path, join.variables.map(valueOf));
  const freshVariable = ({ kind }: Variable): Variable => ir.variable(kind, 0);

  function withResolvedOperands(statement: Statement): Statement {
    const copy = { ...statement };
    if ('access' in copy) copy.access = { ...copy.access, offset: resolve(copy.access.offset) };
    if ('args' in copy) copy.args = copy.args.map(resolve);
    if ('value' in copy) copy.value = resolve(copy.value);
    return copy;
  }

  function readInto(out: Statement[], original: Variable, variable: Variable): void {
    const temp = ir.temp(variable.kind);
    out.push({ kind: 'get', out: temp, variable });
    current.set(original, temp);
  }

  /** Rewrites a branch, a block or a phase. Returns whether any path comes out of it. */
  function forwardJoin(statement: Statement, out: Statement[]): boolean {
    const variables = merged.get(statement)!;
    const paths: { path: Statement[]; values: Scalar[] }[] = [];
    const start = computed.mark();
    /** The operations computed on every path so far, whose results can be reused after the paths meet. */
    let common: [string, Temp][] | undefined;
    const join: Join = {
      variables,
      arrive(path, values) {
        paths.push({ path, values });
        common = common?.filter(([key, temp]) => computed.get(key) === temp) ?? computed.since(start);
      },
    };
    if (statement.kind === 'block') joins.set(statement.label, join);
    const rebuilt = mapBodies(statement, (inner) => {
      const mark = current.mark();
      const path: Statement[] = [];
      if (rewrite(inner, path)) arrive(join, path);
      current.undo(mark);
      computed.undo(start);
      return path;
    });
    out.push(rebuilt.kind === 'if' ? { ...rebuilt, condition: resolve(rebuilt.condition) } : rebuilt);
    if (paths.length === 0) return false;
    if (statement.kind === 'block') for (const [key, temp] of common!) computed.set(key, temp);

    variables.forEach((original, i) => {
      const first = paths[0].values[i];
      if (paths.every(({ values }) => same(values[i], first))) return current.set(original, first);
      const variable = freshVariable(original);
      for (const { path, values } of paths) {
        const end = path.at(-1)?.kind === 'jump' ? path.length - 1 : path.length;
        path.splice(end, 0, { kind: 'set', variable, value: values[i] });
      }
      readInto(out, original, variable);
    });
    return true;
  }

  function loop(statement: Statement & { label: number; body: Statement[] }, out: Statement[]): void {
    const variables = merged.get(statement)!;
    const carriers = variables.map(freshVariable);
    const join: Join = {
      variables,
      arrive: (path, values) => values.forEach((value, i) => path.push({ kind: 'set', variable: carriers[i], value })),
    };
    joins.set(statement.label, join);
    arrive(join, out);
    const path: Statement[] = [];
    variables.forEach((original, i) => readInto(path, original, carriers[i]));
    rewrite(statement.body, path);
    out.push({ kind: 'loop', label: statement.label, body: path });
  }

  /** Appends the rewritten statements to `out`, and returns whether control reaches their end. */
  function rewrite(statements: readonly Statement[], out: Statement[]): boolean {
    for (const statement of statements) {
      switch (statement.kind) {
        case 'get':
          replacements.set(statement.out.id, valueOf(statement.variable));
          break;
        case 'set':
          current.set(statement.variable, resolve(statement.value));
          break;
        case 'op': {
          const { op, fast, wraps } = statement;
          const args = statement.args.map(resolve);
          let key = `${op}${fast ? ' fast' : ''}${wraps ? ' wraps' : ''}`;
          for (const arg of args) key += ` ${keyOf(arg)}`;
          // One use of a bigint may wrap where another must not, so each keeps its own.
          const earlier = args.length > 0 && statement.out.kind !== 'bigint' ? computed.get(key) : undefined;
          if (earlier) {
            replacements.set(statement.out.id, earlier);
          } else {
            computed.set(key, statement.out);
            out.push({ kind: 'op', op, out: statement.out, args, fast, wraps });
          }
          break;
        }
        case 'if':
        case 'block':
        case 'phase':
          if (!forwardJoin(statement, out) && statement.kind !== 'phase') return false;
          break;
        case 'loop':
          loop(statement, out);
          return false;
        case 'jump':
          arrive(joins.get(statement.label)!, out);
          out.push(statement);
          return false;
        default:
          out.push(withResolvedOperands(statement));
      }
    }
    return true;
  }

  const out: Statement[] = [];
  rewrite(body, out);
  return out;
}

const keyOf = (value: Scalar): string =>
  value.is === 'temp' ? `#${value.id}` : `${value.kind}${Object.is(value.value, -0) ? '-0' : value.value}`;

const same = (a: Scalar, b: Scalar): boolean => a === b || keyOf(a) === keyOf(b);

/** For each construct, the variables that it assigns and that may be read after its paths meet. */
function mergedVariables(body: readonly Statement[]): Map<Statement, Variable[]> {
  const lastRead = new Map<Variable, number>();
  let position = 0;
  walk(body, (statement) => {
    position++;
    if (statement.kind === 'get') lastRead.set(statement.variable, position);
  });

  const merged = new Map<Statement, Variable[]>();
  position = 0;
  const collect = (statements: readonly Statement[], loopLabel: number, assigned: Set<Variable>): void => {
    for (const statement of statements) {
      position++;
      if (statement.kind === 'set' && lastRead.has(statement.variable)) assigned.add(statement.variable);
      const bodies = bodiesOf(statement);
      if (bodies.length === 0) continue;
      const inner = new Set<Variable>();
      for (const each of bodies) collect(each, statement.kind === 'loop' ? statement.label : loopLabel, inner);
      const live = [...inner].filter(
        (variable) => lastRead.get(variable)! > position || variable.createdAt < loopLabel,
      );
      merged.set(
        statement,
        statement.kind === 'loop' ? [...inner].filter(({ createdAt }) => createdAt < statement.label) : live,
      );
      for (const variable of live) assigned.add(variable);
    }
  };
  collect(body, -1, new Set());
  return merged;
}
