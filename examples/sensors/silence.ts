import { actor, f64, u32, type Silo } from 'gpu-actors';
import { invalid } from './errors.js';
import type { Label, Source } from './source.js';
import { quoted, shortened } from './text.js';

/** Raises an alert when its sensor has not been heard from for a time. */
const Watchdog = actor('Watchdog', {
  key: u32,
  state: { heardMs: f64 },
  timers: ['overdue'],
  messages: { hear: { args: { limitMs: f64 } } },
  events: { silent: { heardMs: f64 } },
});

export const watchdogs = Watchdog.implement({
  hear({ state, timers, now }, { limitMs }) {
    state.heardMs = now;
    // A reading that comes exactly at the limit is in time.
    timers.overdue.set(now + limitMs + 1);
  },
  overdue: ({ state, emit }) => emit.silent(state),
});

/** Replays readings on a manual clock, by their own times. `ended` settles once the silo has stopped and every alert is out. */
export function watchSilence(silo: Silo, source: Source, limitMs: number, alert: (line: string) => void) {
  const names: string[] = [];
  let nowMs = 0;

  async function hear(keys: Uint32Array): Promise<void> {
    for (const [row, key] of keys.entries()) {
      const label = source.label(row);
      const atMs = timeOf(label, nowMs);
      if (atMs > nowMs) await silo.advance((nowMs = atMs));
      names[key] = label.key;
      silo.send(Watchdog, key).hear({ limitMs });
    }
    await silo.flush();
  }

  async function report(): Promise<void> {
    for await (const { keys, values } of silo.events(Watchdog, 'silent'))
      keys.forEach((key, i) =>
        alert(`${shortened(names[key])} is silent since ${new Date(values.heardMs[i]).toJSON()}`),
      );
  }
  return { hear, ended: report() };
}

const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d[\d:.]*))?(Z|[+-]\d\d:\d\d)?$/;

/** A time with no zone is UTC. */
function timeOf({ time, origin }: Label, earliestMs: number): number {
  const [, date, clock = '00:00', zone = 'Z'] = ISO_TIME.exec(time) ?? [];
  const atMs = date ? Date.parse(`${date}T${clock}${zone}`) : NaN;
  if (atMs >= earliestMs) return atMs;
  const problem = Number.isNaN(atMs)
    ? `is not like 2025-01-31 23:59:00. Correct it, or choose another column with --time`
    : `is before ${new Date(earliestMs).toJSON()}. Put the rows, and the files, in time order`;
  throw invalid(`${origin}: --silence needs each row's time, and ${quoted(time)} ${problem}.`);
}
