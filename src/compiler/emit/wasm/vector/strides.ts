import type { Operand, Operation } from '../../../ir/machine.js';
import { WIDTH } from './opcodes.js';

/**
 * How a value differs between the lanes of a batch. It is uniform, or it varies freely, or it is linear: each lane's is
 * this much above the one before. A linear integer wraps. A linear f64 is a whole number within ±2⁵², and never -0.
 */
export type Stride = number;
export const UNIFORM = 0;
export const VARYING = NaN;
export const varies = Number.isNaN;

/** What has to hold at run time for a result to have its stride. A batch in which it does not bails out. */
export type Guard =
  /** No operand wraps between the first lane and the last, as a signed or an unsigned integer. */
  | 'signed'
  | 'unsigned'
  /** The operands are whole, and the result is within ±2⁵². */
  | 'exact'
  /** The result fits an i32. */
  | 'fits'
  /** The last lane's result is what the stride predicts, which for a monotonic operation settles those between. */
  | 'ends';

export interface Prediction {
  readonly stride: Stride;
  readonly guards: readonly Guard[];
}

const MAX_STRIDE = 1 << 20;
const UNPREDICTABLE: Prediction = { stride: VARYING, guards: [] };

const predict = (stride: Stride, ...guards: Guard[]): Prediction =>
  Number.isInteger(stride) && stride >= 0 && stride <= MAX_STRIDE ? { stride, guards } : UNPREDICTABLE;

const constantOf = (operand?: Operand): number => (operand && 'value' in operand ? Number(operand.value) : NaN);

/** Whether few batches cross a multiple of `period`. A period that is known only at run time is taken to be long. */
const isLong = (period: number, stride: Stride): boolean =>
  Number.isNaN(period) || period % (WIDTH * stride) === 0 || period >= 16 * WIDTH * stride;

/** The stride of an operation's result. `isRatio` tells whether a varying f64 is a linear one over a uniform one. */
export function predictOp(
  { op, out, args }: Operation,
  strideOf: (operand: Operand) => Stride,
  isRatio: (operand: Operand) => boolean,
): Prediction {
  const strides = args.map(strideOf);
  const [a, b, c] = strides;
  if (op === 'lane') return predict(1);
  if (strides.every((stride) => stride === UNIFORM)) return predict(UNIFORM);
  if ((op === 'floor' || op === 'trunc') && isRatio(args[0])) return predict(UNIFORM, 'ends');
  if (strides.some(varies) || out.type === 'f32') return UNPREDICTABLE;

  const [first, second] = args.map(constantOf);
  const sign = op.endsWith('U') ? 'unsigned' : 'signed';
  const exact: Guard[] = out.type === 'f64' ? ['exact'] : [];
  const fractional = first % 1 || second % 1;
  switch (op) {
    case 'move':
    case 'floor':
    case 'ceil':
    case 'trunc':
    case 'resize':
      return predict(a);
    case 'select':
      if (a !== UNIFORM) return UNPREDICTABLE;
      if (b === c) return predict(b);
      // An index that is clamped to a bound is nearly always inside it.
      return b * c === UNIFORM && out.type !== 'f64' ? predict(b + c, 'ends') : UNPREDICTABLE;
    case 'add':
    case 'sub':
      return fractional ? UNPREDICTABLE : predict(op === 'add' ? a + b : a - b, ...exact);
    case 'mul':
      return fractional ? UNPREDICTABLE : predict((a === UNIFORM ? first * b : a * second) || VARYING, ...exact);
    case 'shl':
      return predict(a * 2 ** second);
    case 'or':
    case 'xor':
      return second === 0 ? predict(a) : UNPREDICTABLE;
    case 'convertS':
    case 'convertU':
      if (args[0].type !== 'f64') return predict(a, sign, ...(args[0].type === 'i64' ? exact : []));
      if (op === 'convertU') return UNPREDICTABLE;
      return out.type === 'i32' ? predict(a, 'fits') : predict(a);
    case 'eq':
    case 'ne':
      return a === b ? predict(UNIFORM) : UNPREDICTABLE;
    case 'lt':
    case 'le':
    case 'ltS':
    case 'ltU':
    case 'leS':
    case 'leU':
      return predict(UNIFORM, sign, 'ends');
    case 'shrS':
    case 'shrU':
      return b === UNIFORM && isLong(2 ** second, a) ? predict(UNIFORM, sign, 'ends') : UNPREDICTABLE;
    case 'divS':
    case 'divU':
      return b === UNIFORM && isLong(second, a) ? predict(UNIFORM, sign, 'ends') : UNPREDICTABLE;
    case 'remS':
    case 'remU':
      return b === UNIFORM && isLong(second, a) ? predict(a, sign, 'ends') : UNPREDICTABLE;
    case 'and': {
      // A mask of low bits is a remainder, and one of high bits rounds down.
      const period = second < 0 ? -second : second + 1;
      if (!(period <= 2 ** 31) || period & (period - 1) || !isLong(period, a)) return UNPREDICTABLE;
      return predict(second < 0 ? UNIFORM : a, 'unsigned', 'ends');
    }
    default:
      return UNPREDICTABLE;
  }
}
