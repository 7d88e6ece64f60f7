import { roundUp } from '../../schema/layout.js';
import { STORAGE } from '../../schema/storage.js';
import { constant, mapBodies, walk } from '../ir/typed.js';
import type { Access, Op, Scalar, Statement, Temp, TypedKernel, Variable } from '../ir/typed.js';

type Phase = Extract<Statement, { kind: 'phase' }>;

/** An element that a phase uses, of an array whose indices are all constants. */
interface Element {
  readonly variable: Variable;
  readonly access: Access;
  written: boolean;
}

function accessesOf({ body }: TypedKernel): Access[] {
  const accesses: Access[] = [];
  walk(body, (statement) => 'access' in statement && accesses.push(statement.access));
  return accesses;
}

export const hasLaneState = (kernel: TypedKernel): boolean => accessesOf(kernel).some(({ array }) => array?.persistent);

/**
 * Replaces each element of a lane's array with a variable, if all its indices are constants. With `lanesKeepState` that
 * also serves arrays that persist between phases. Otherwise those go after the group's shared arrays, with the lanes'
 * copies of an element side by side, and each phase loads and stores the variables that it uses.
 */
export function placeLaneArrays(kernel: TypedKernel, lanesKeepState: boolean): TypedKernel {
  const accesses = accessesOf(kernel);
  if (!accesses.some(({ array }) => array)) return kernel;
  const inMemory = new Set(accesses.filter(({ offset }) => offset.is === 'temp').map(({ array }) => array?.createdAt));
  const inVariables = ({ array }: Access): boolean => array !== undefined && !inMemory.has(array.createdAt);
  const isMoved = ({ array }: Access): boolean => !lanesKeepState && array?.persistent === true;
  const movedOffset = roundUp(kernel.sharedBytes, 16);
  const variables = new Map<string, Variable>();
  let { idCount } = kernel;

  function placePhase(phase: Phase): Phase {
    const elements = new Map<string, Element>();
    const temp = (kind: Temp['kind']): Temp => ({ is: 'temp', kind, id: idCount++ });
    const compute = (out: Statement[], op: Op, ...args: Scalar[]): Temp => {
      const result = temp('number');
      out.push({ kind: 'op', op, out: result, args });
      return result;
    };
    const before: Statement[] = [];
    const lane = compute(before, 'assume', compute(before, 'lane'), constant(0), constant(kernel.groupSize - 1));

    const moved = (out: Statement[], { offset, displacement, storage, visibility }: Access): Access => {
      const own = compute(out, 'mul', lane, constant(STORAGE[storage].bytes));
      const row = offset.is === 'temp' ? compute(out, 'mul', offset, constant(kernel.groupSize)) : undefined;
      const start = movedOffset + displacement * kernel.groupSize;
      const within = row ? compute(out, 'add', row, own) : own;
      return { space: 'shared', offset: within, displacement: start, storage, visibility };
    };

    const elementAt = (access: Access): Element => {
      const key = `${access.array!.createdAt} ${access.displacement}`;
      if (!elements.has(key)) {
        const { kind } = STORAGE[access.storage];
        if (isMoved(access)) variables.set(key, { kind, id: idCount++, createdAt: phase.createdAt });
        else if (!variables.has(key)) variables.set(key, { kind, id: idCount++, createdAt: access.array!.createdAt });
        elements.set(key, { variable: variables.get(key)!, access, written: false });
      }
      return elements.get(key)!;
    };

    const body = rewrite(phase.body, (statement) => {
      if (statement.kind !== 'load' && statement.kind !== 'store') return undefined;
      const { access } = statement;
      const out: Statement[] = [];
      if (!inVariables(access)) {
        if (!isMoved(access)) return undefined;
        const placed = { ...statement, access: moved(out, access) };
        return [...out, placed];
      }
      const element = elementAt(access);
      const { variable } = element;
      if (statement.kind === 'store') {
        element.written = true;
        return [{ kind: 'set', variable, value: statement.value }];
      }
      if (access.storage !== 'f32') return [{ kind: 'get', out: statement.out, variable }];
      // The `fround` costs nothing, and marks the value as f32 data for `fastMath`, as a load would.
      const held = temp('number');
      return [
        { kind: 'get', out: held, variable },
        { kind: 'op', op: 'fround', out: statement.out, args: [held] },
      ];
    });

    const after: Statement[] = [];
    for (const { variable, access, written } of elements.values()) {
      if (!isMoved(access)) continue;
      const [first, last, home] = [temp(variable.kind), temp(variable.kind), moved(before, access)];
      before.push({ kind: 'load', out: first, access: home }, { kind: 'set', variable, value: first });
      if (written) after.push({ kind: 'get', out: last, variable }, { kind: 'store', access: home, value: last });
    }
    return { ...phase, body: [...before, ...body, ...after] };
  }

  const body = rewrite(kernel.body, (statement) => (statement.kind === 'phase' ? [placePhase(statement)] : undefined));
  const usesLocal = accesses.some((access) => access.space === 'local' && !inVariables(access) && !isMoved(access));
  return {
    ...kernel,
    body,
    idCount,
    localBytes: usesLocal ? kernel.localBytes : 0,
    sharedBytes: accesses.some(isMoved) ? movedOffset + kernel.laneStateBytes * kernel.groupSize : kernel.sharedBytes,
  };
}

/** Replaces each statement for which `replace` returns a list, and looks inside the rest. */
function rewrite(body: readonly Statement[], replace: (statement: Statement) => Statement[] | undefined): Statement[] {
  return body.flatMap((statement) => replace(statement) ?? mapBodies(statement, (inner) => rewrite(inner, replace)));
}
