import { quoted } from '../text.js';

export type DecimalMark = '.' | ',';

const spelling = (mark: string, group: string): RegExp =>
  new RegExp(
    `^[+−-]?(?=[${mark}]?\\d)(?:\\d*|[1-9]\\d{0,2}([${group}'’\\p{Zs}])\\d{3}(?:\\1\\d{3})*)(?:[${mark}]\\d*)?(?:e[+−-]?\\d+)?$`,
    'iu',
  );
const SPELLINGS = { '.': spelling('.', ','), ',': spelling(',', '.') };

export const isNumber = (text: string): boolean => SPELLINGS['.'].test(text) || SPELLINGS[','].test(text);

export const isMissing = (text: string): boolean => /^(|na|nan|null|#?n\/a)$/i.test(text);

/** The decimal mark that a number proves, as 1,5 does and 15 and 1,500 do not. */
function markOf(text: string): DecimalMark | undefined {
  const point = SPELLINGS['.'].test(text);
  return point === SPELLINGS[','].test(text) ? undefined : point ? '.' : ',';
}

/** Reads one file's numbers, which must agree on their decimal mark. */
export class NumberReader {
  #mark: DecimalMark | undefined;
  readonly #pointIsUsual: boolean;

  /** `pointIsUsual` says that 1.234 needs no proof to be a fraction. */
  constructor(sample: string[], pointIsUsual: boolean, mark?: DecimalMark) {
    this.#mark = mark ?? sample.map(markOf).find(Boolean);
    this.#pointIsUsual = pointIsUsual;
  }

  /** The number, or what is wrong with the text. */
  read(text: string): number | string {
    this.#mark ??=
      markOf(text) ?? (this.#pointIsUsual && /^[^,]*\.\d+$/.test(text) && isNumber(text) ? '.' : undefined);
    const mark = this.#mark ?? '.';
    if (!SPELLINGS[mark].test(text)) {
      if (!isNumber(text)) return `the value ${quoted(text)} is not a number. Correct it, or empty it to skip the row.`;
      const expected = mark === '.' ? 'point' : 'comma';
      return `the value ${quoted(text)} does not fit this file's decimal ${expected}. Spell every number the same way.`;
    }
    if (!this.#mark && /[.,]/.test(text)) {
      return `the value ${quoted(text)} could be a fraction or thousands. Say which with --decimal point or --decimal comma.`;
    }
    const plain = mark === '.' ? Number(text) : NaN;
    if (!Number.isNaN(plain)) return plain;
    const ungrouped = text.replaceAll('−', '-').replace(mark === '.' ? /[^\de.+-]/gi : /[^\de,+-]/gi, '');
    return Number(ungrouped.replace(',', '.'));
  }
}
