import { operandsOf, ROUNDINGS, walk, type Op, type Scalar, type Statement } from '../ir/typed.js';
import { getOrAdd } from '../maps.js';

/** Bigint operations whose low 64 bits depend only on the low 64 bits of their operands. */
const MODULAR = new Set<Op>(['add', 'sub', 'mul', 'and', 'or', 'xor', 'oversized']);
/** Number operations that can pass the sign of a zero on, but cannot make anything else of it. */
const PASSES_ZERO = new Set<Op>([...ROUNDINGS, 'add', 'sub', 'mul', 'rem', 'neg', 'sqrt', 'min', 'max', 'fround']);

/**
 * Finds the temps and variables that are needed exactly. The rest are bigints of which only the low 64 bits matter,
 * which may overflow, and numbers whose -0 no use can tell from 0, which may be kept as integers.
 */
export function findExactlyNeeded(body: readonly Statement[]): ReadonlySet<number> {
  const sources = new Map<number, number[]>();
  const needed = new Set<number>();
  const need = (value: Scalar): void => void (value.is === 'temp' && needed.add(value.id));
  const flow = (from: Scalar | { is?: undefined; id: number }, to: { id: number }): void => {
    if (from.is !== 'constant') getOrAdd(sources, to.id, () => []).push(from.id);
  };

  walk(body, (statement) => {
    if (statement.kind === 'get') return flow(statement.variable, statement.out);
    if (statement.kind === 'set') return flow(statement.value, statement.variable);
    if (statement.kind === 'store') return statement.access.storage.startsWith('f') ? need(statement.value) : undefined;
    if (statement.kind === 'atomic' && statement.access.storage.startsWith('f')) return statement.args.forEach(need);
    if (statement.kind === 'call' || statement.kind === 'result') return operandsOf(statement).forEach(need);
    if (statement.kind !== 'op') return;
    const { op, args, out } = statement;
    if (op === 'rawWord') return;
    args.forEach((arg, position) => {
      if (arg.kind === 'bigint') {
        const masked = op === 'and' && args.some((other) => other.is === 'constant' && Number(other.value) >= 0);
        if (masked || op === 'asIntN' || op === 'asUintN' || op === 'fits') return;
        if (MODULAR.has(op) || (op === 'shl' && position === 0)) flow(arg, out);
        else need(arg);
      } else if (op === 'highWord' || op === 'exactWord' || (op === 'div' && position === 1)) {
        need(arg);
      } else if (op === 'div' || PASSES_ZERO.has(op)) {
        flow(arg, out);
      }
    });
  });

  // The iterator goes on to what is added.
  for (const id of needed) for (const source of sources.get(id) ?? []) needed.add(source);
  return needed;
}
