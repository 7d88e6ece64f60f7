import { roundUp } from '../../schema/layout.js';
import { STORAGE } from '../../schema/storage.js';
import { Builder } from '../ir/builder.js';
import { constant, mapBodies, walk } from '../ir/typed.js';
import type { Access, Statement, TypedKernel, Variable } from '../ir/typed.js';
import { getOrAdd } from '../maps.js';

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
  const { groupSize } = kernel;
  const movedOffset = roundUp(kernel.sharedBytes, 16);
  const variables = new Map<string, Variable>();
  const ir = new Builder(kernel.idCount);

  function placePhase(phase: Extract<Statement, { kind: 'phase' }>): void {
    const elements = new Map<string, Element>();
    const lane = ir.op('assume', [ir.op('lane'), constant(0), constant(groupSize - 1)]);

    const moved = ({ offset, displacement, storage, visibility }: Access): Access => {
      const own = ir.op('mul', [lane, constant(STORAGE[storage].bytes)]);
      const within = offset.is === 'temp' ? ir.op('add', [ir.op('mul', [offset, constant(groupSize)]), own]) : own;
      const start = movedOffset + displacement * groupSize;
      return { space: 'shared', offset: within, displacement: start, storage, visibility };
    };

    const elementAt = (access: Access): Element => {
      const key = `${access.array!.createdAt} ${access.displacement}`;
      return getOrAdd(elements, key, () => {
        const { kind } = STORAGE[access.storage];
        const variable = isMoved(access)
          ? ir.variable(kind, phase.createdAt)
          : getOrAdd(variables, key, () => ir.variable(kind, access.array!.createdAt));
        return { variable, access, written: false };
      });
    };

    const place = (statement: Statement): void => {
      if (statement.kind !== 'load' && statement.kind !== 'store') {
        return ir.emit(mapBodies(statement, (inner) => ir.rewrite(inner, place)));
      }
      const { access } = statement;
      if (!inVariables(access)) return ir.emit(isMoved(access) ? { ...statement, access: moved(access) } : statement);
      const element = elementAt(access);
      element.written ||= statement.kind === 'store';
      if (statement.kind === 'store') return ir.set(element.variable, statement.value);
      if (access.storage !== 'f32') return ir.emit({ kind: 'get', out: statement.out, variable: element.variable });
      // The `fround` costs nothing, and marks the value as f32 data for `fastMath`, as a load would.
      ir.emit({ kind: 'op', op: 'fround', out: statement.out, args: [ir.get(element.variable)] });
    };
    const { region } = ir.nest(() => phase.body.forEach(place));

    const homes = [...elements.values()]
      .filter(({ access }) => isMoved(access))
      .map((element) => {
        const access = moved(element.access);
        ir.set(element.variable, ir.load(access));
        return { ...element, access };
      });
    ir.merge(region);
    for (const { variable, access, written } of homes) {
      if (written) ir.emit({ kind: 'store', access, value: ir.get(variable) });
    }
  }

  function placeInPhases(statement: Statement): void {
    if (statement.kind !== 'phase') return ir.emit(mapBodies(statement, (inner) => ir.rewrite(inner, placeInPhases)));
    ir.emit({ ...statement, body: ir.nest(() => placePhase(statement)).region.statements });
  }

  const body = ir.rewrite(kernel.body, placeInPhases);
  const usesLocal = accesses.some((access) => access.space === 'local' && !inVariables(access) && !isMoved(access));
  return {
    ...kernel,
    body,
    idCount: ir.ticks,
    localBytes: usesLocal ? kernel.localBytes : 0,
    sharedBytes: accesses.some(isMoved) ? movedOffset + kernel.laneStateBytes * groupSize : kernel.sharedBytes,
  };
}
