import { bodiesOf, type Body, type Instruction } from '../../../ir/machine.js';

/** A jump here gives up the batch: its stores are undone, and its lanes run one at a time. */
export const BAIL_OUT = -1;

const BAIL: Body = [{ kind: 'jump', label: BAIL_OUT }];

export const someWithin = (body: Body, test: (instruction: Instruction) => boolean): boolean =>
  body.some((instruction) => test(instruction) || bodiesOf(instruction).some((inner) => someWithin(inner, test)));

export const storesOrLoops = ({ kind }: Instruction): boolean => kind === 'store' || kind === 'loop';

/** Whether an instruction, outside any branch, does what cannot be undone or uses the lane's own memory. */
function needsOneLane(instruction: Instruction): boolean {
  if (instruction.kind === 'block' || instruction.kind === 'loop') {
    // An atomic add of floats skips its write only in the rare case that it changes nothing.
    return instruction.withFloatAdd !== undefined || instruction.body.some(needsOneLane);
  }
  if (!('address' in instruction)) return false;
  const { kind, address, visibility } = instruction;
  return address.space === 'local' || (kind !== 'load' && (kind === 'atomic' || visibility !== 'plain'));
}

/** Whether an arm only sets a NaN, as in `i % n` for `n` of zero. It would hide that the result is linear. */
const givesNaN = ([only, ...rest]: Body): boolean =>
  rest.length === 0 &&
  only?.kind === 'op' &&
  only.op === 'move' &&
  'value' in only.args[0] &&
  Object.is(only.args[0].value, NaN);

/** Has a batch bail out at each failure that records values, and leaves out the code that reports them. */
export function withoutFailures(body: Body, exit?: number): Body {
  const [first, last] = [body.find((each) => each.kind === 'block' && each.onlyFailuresLeave), body.at(-1)];
  if (last?.kind === 'jump' && last.label === exit) return BAIL;
  const before = body.slice(0, first && body.indexOf(first)).map((each) => {
    if (each.kind === 'if')
      return { ...each, then: withoutFailures(each.then, exit), else: withoutFailures(each.else, exit) };
    return 'body' in each ? { ...each, body: withoutFailures(each.body, exit) } : each;
  });
  return first?.kind === 'block' ? [...before, ...withoutFailures(first.body, first.label)] : before;
}

/**
 * Rewrites a phase for a batch. Arms that need a single lane bail out, and `continue` and early returns become `else`
 * arms, which can be blended. A jump to one of `exits` is the same as reaching the end of `body`.
 */
export function simplify(body: Body, exits: readonly number[] = []): Body {
  if (body.some(needsOneLane) || givesNaN(body)) return BAIL;
  const leaves = (last?: Instruction): boolean => last?.kind === 'jump' && exits.includes(last.label);
  const kept = leaves(body.at(-1)) ? body.slice(0, -1) : body;
  const lastEffect = kept.findLastIndex((instruction) => someWithin([instruction], storesOrLoops));
  const simplified: Instruction[] = [];
  for (const [position, instruction] of kept.entries()) {
    const inner = position === kept.length - 1 ? exits : [];
    if (instruction.kind === 'if') {
      const { then, else: otherwise } = instruction;
      if (position > lastEffect && (leaves(then.at(-1)) || leaves(otherwise.at(-1)))) {
        const toEnd = (arm: Body) =>
          simplify(arm.at(-1)?.kind === 'jump' ? arm : [...arm, ...kept.slice(position + 1)], exits);
        return [...simplified, { ...instruction, then: toEnd(then), else: toEnd(otherwise) }];
      }
      simplified.push({ ...instruction, then: simplify(then, inner), else: simplify(otherwise, inner) });
    } else if (instruction.kind === 'block' || instruction.kind === 'loop') {
      const own = instruction.kind === 'block' ? [instruction.label] : [];
      simplified.push({ ...instruction, body: simplify(instruction.body, [...inner, ...own]) });
    } else {
      simplified.push(instruction);
    }
  }
  return simplified;
}
