import { Unavailable, type Goal, type Row, type Setting, type Trial } from './row.js';

export interface Figure {
  readonly median: number;
  readonly rounds: readonly number[];
}

export interface Outcome {
  readonly verdict: 'met' | 'missed' | 'no goal' | 'not measured' | 'failed';
  readonly reason?: string;
  readonly subject?: Figure;
  readonly baseline?: Figure;
  readonly ratio?: number;
}

/** Gets each round's figures as they come. The rounds of the warm-up have negative numbers. */
type OnRound = (round: number, subject: number, baseline?: number) => void;

/**
 * Runs a row's subject and its baseline by turns. An error in the subject, such as a wrong reply, makes it reject. One in
 * the baseline fails the row, which keeps the subject's figure.
 */
export async function measure(
  row: Row,
  where: Pick<Setting, 'sizes' | 'programs'>,
  onRound?: OnRound,
): Promise<Outcome> {
  const releases: (() => unknown)[] = [];
  const defer = (release: () => unknown) => void releases.unshift(release);
  try {
    return await compare(row, { ...where, device: row.device, defer }, onRound);
  } catch (error) {
    if (!(error instanceof Unavailable)) throw error;
    return { verdict: 'not measured', reason: error.message };
  } finally {
    for (const release of releases) await release();
  }
}

async function compare(row: Row, setting: Setting, onRound?: OnRound): Promise<Outcome> {
  let withoutBaseline: Outcome | undefined;
  function dropBaseline(error: Error): undefined {
    withoutBaseline = { verdict: error instanceof Unavailable ? 'not measured' : 'failed', reason: error.message };
  }
  const ours = await row.subject(setting);
  const theirs = await row.baseline?.start(setting).catch(dropBaseline);

  const { warmUpRounds, rounds } = row.exact ? { warmUpRounds: 0, rounds: 1 } : setting.sizes;
  const figures: [subject: number, baseline?: number][] = [];
  for (let round = -warmUpRounds; round < rounds; round++) {
    const figure = await runRound(ours);
    const other = theirs && !withoutBaseline ? await runRound(theirs).catch(dropBaseline) : undefined;
    onRound?.(round, figure, other);
    if (round >= 0) figures.push([figure, other]);
  }

  const subject = figureOf(figures.map(([figure]) => figure));
  if (withoutBaseline) return { ...withoutBaseline, subject };
  const baseline = theirs && figureOf(figures.map(([, other]) => other!));
  const ratio = baseline && subject.median / baseline.median;
  if (!row.goal) return { verdict: 'no goal', subject, baseline, ratio };
  const judged = row.absolute || ratio === undefined ? subject.median : ratio;
  return { verdict: meets(judged, row.goal) ? 'met' : 'missed', subject, baseline, ratio };
}

async function runRound(trial: Trial): Promise<number> {
  // Neither side pays for the other's garbage.
  globalThis.gc?.();
  const figure = await trial.run();
  await trial.check?.();
  return figure;
}

const figureOf = (rounds: number[]): Figure => ({ median: median(rounds), rounds });

export function meets(value: number, [relation, bound]: Goal): boolean {
  return { 'at least': value >= bound, 'at most': value <= bound, under: value < bound }[relation];
}

/** The value that this share of them, from 0 to under 1, lies below. */
export const quantile = (values: ArrayLike<number>, share: number): number =>
  Float64Array.from(values).sort()[Math.floor(share * values.length)];

export const median = (values: ArrayLike<number>): number => quantile(values, 0.5);

/** How fast `work` gets through `count` messages. */
export async function millionsPerSecond(count: number, work: () => unknown): Promise<number> {
  const startMs = performance.now();
  await work();
  return count / (performance.now() - startMs) / 1e3;
}

type Call = (row: number) => Promise<number>;

export const medianMicroseconds = (replies: Float64Array, call: Call): Promise<number> =>
  quantileMicroseconds(0.5, replies, call);

/** Makes a call for each element of `replies`, one after another, and gives a quantile of their times. */
export async function quantileMicroseconds(share: number, replies: Float64Array, call: Call): Promise<number> {
  const timesMs = new Float64Array(replies.length);
  for (let row = 0; row < replies.length; row++) {
    const startMs = performance.now();
    replies[row] = await call(row);
    timesMs[row] = performance.now() - startMs;
  }
  return 1e3 * quantile(timesMs, share);
}

/** Throws at the first reply that is not the expected one, bit for bit or within a relative tolerance. */
export function requireReplies(
  who: string,
  replies: ArrayLike<number>,
  expected: ArrayLike<number>,
  tolerance = 0,
): void {
  if (replies.length !== expected.length) {
    throw new Error(`${who} gave ${replies.length} replies to ${expected.length} messages.`);
  }
  for (let row = 0; row < expected.length; row++) {
    if (Object.is(replies[row], expected[row])) continue;
    if (Math.abs(replies[row] - expected[row]) < tolerance * Math.abs(expected[row])) continue;
    throw new Error(`${who} gave ${replies[row]} for message ${row}, where plain JavaScript gives ${expected[row]}.`);
  }
}
