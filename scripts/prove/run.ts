import type { Finding, NamedFinding, Plan, Step } from './step.js';

/** A step stops its own processes at its limit, and has this long to say what it saw. */
export const GRACE_MS = 1000;

export interface StepResult extends NamedFinding {
  readonly seconds: number;
  readonly limitSeconds: number;
}

/** Runs every step, whatever becomes of those before it. Time that a step leaves goes to the next. */
export async function* runSteps(steps: readonly Step[], plan: Plan): AsyncGenerator<StepResult> {
  let spareMs = 0;
  for (const step of steps) {
    const startMs = performance.now();
    const limitMs = plan.stretch * step.limitMs + spareMs;
    const leftMs = () => Math.max(0, startMs + limitMs - performance.now());
    const finding = await within(limitMs + GRACE_MS, async () => step.run(plan, leftMs));
    spareMs = leftMs();
    const [seconds, limitSeconds] = [performance.now() - startMs, limitMs].map((ms) => Math.round(ms / 100) / 10);
    yield { name: step.name, seconds, limitSeconds, ...finding };
  }
}

function within(limitMs: number, run: () => Promise<Finding>): Promise<Finding> {
  return new Promise((resolve) => {
    const fail = (detail: string) => resolve({ verdict: 'failed', detail });
    const timer = setTimeout(fail, limitMs, 'It did not end by its limit.');
    run()
      .then(resolve, (error) => fail(String(error)))
      .finally(() => clearTimeout(timer));
  });
}
