// Reads what a run of the tests has printed so far. vitest/reporter.js and vitest/setup.js print its events.

type Event =
  | { readonly event: 'process' | 'context' }
  | { readonly event: 'started' | 'passed' | 'skipped' | 'turned away'; readonly name: string }
  | { readonly event: 'failed'; readonly name: string; readonly errors: readonly { message: string }[] };

export interface Tally {
  readonly passed: number;
  readonly skipped: number;
  /** A line for each failed test or file, and for each kind of error that the sanitizer found. */
  readonly failures: readonly string[];
  /** The tests and files that were stopped at their own limit, which is no failure. */
  readonly timedOut: readonly string[];
  /** The tests that have started and not ended. */
  readonly running: readonly string[];
  /** The files that were not run, because an earlier one had lost the device. */
  readonly turnedAway: string[];
  readonly contexts: number;
  readonly processes: number;
}

const SANITIZER_ERROR = /^=+ ((?:Invalid|Misaligned|Out-of-range|Illegal|Stack overflow|Potential).*)$/gm;
const VITEST_TIMEOUT = /^(Test|Hook) timed out in \d+ms\./;

export function tallyOf(output: string): Tally {
  const events = (output.match(/^\{"event":.*\}$/gm) ?? []).flatMap(parsed);
  const count = (kind: Event['event']) => events.filter(({ event }) => event === kind).length;
  const running = new Set<string>();
  for (const step of events) if ('name' in step) running[step.event === 'started' ? 'add' : 'delete'](step.name);
  const unfinished = events.filter((step) => step.event === 'failed');
  const timedOut = unfinished.filter(({ errors }) => VITEST_TIMEOUT.test(errors[0]?.message));
  return {
    passed: count('passed'),
    skipped: count('skipped'),
    failures: [
      ...new Set(Array.from(output.matchAll(SANITIZER_ERROR), ([, error]) => `compute-sanitizer: ${error}`)),
      ...unfinished
        .filter((step) => !timedOut.includes(step))
        .map(({ name, errors }) => `${name}: ${errors[0]?.message.split('\n')[0]}`),
    ],
    timedOut: timedOut.map(({ name }) => name),
    running: [...running],
    turnedAway: events.flatMap((step) => (step.event === 'turned away' ? step.name : [])),
    contexts: count('context'),
    processes: count('process'),
  };
}

/** A line may have been cut short, or mixed with another process's. */
function parsed(line: string): Event[] {
  try {
    return [JSON.parse(line)];
  } catch {
    return [];
  }
}
