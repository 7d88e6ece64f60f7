import type { QueryName } from '../examples/nexmark/queries/index.js';
import { refuse } from '../scripts/options.js';
import { buildPrograms, DIST, PROGRAMS } from './isolate.js';
import { QUERY_NAMES } from './nexmark/plain/index.js';
import type { NexmarkSetting } from './nexmark/report.js';
import { reportOn, type Report } from './report.js';
import { nameOf, type Sizes } from './row.js';
import { ROWS } from './rows/index.js';

/** Measures the rows whose names contain any of the texts. */
export async function measureMatching(texts: readonly string[], sizes: Sizes): Promise<Report> {
  const picked = texts.flatMap((text) => {
    const matches = ROWS.filter((row) => nameOf(row).toLowerCase().includes(text.toLowerCase()));
    if (matches.length > 0) return matches;
    return refuse([`No row matches ${JSON.stringify(text)}. The rows are:`, ...new Set(ROWS.map(nameOf))].join('\n  '));
  });
  await buildPrograms(DIST, PROGRAMS);
  return reportOn(
    ROWS.filter((row) => picked.includes(row)),
    { sizes, programs: PROGRAMS },
    (row) => console.error(`Measuring ${nameOf(row)}`),
  );
}

/** Measures the queries of Nexmark that the texts name. */
export async function measureQueries<Figures>(
  texts: readonly string[],
  sizes: Sizes['nexmark'],
  measure: (names: QueryName[], setting: NexmarkSetting, onStart: (what: string) => void) => Promise<Figures>,
): Promise<Figures> {
  const picked = texts.flatMap((text) => {
    const matches = QUERY_NAMES.filter((name) => ['nexmark', `nexmark ${name}`].includes(text.toLowerCase()));
    if (matches.length > 0) return matches;
    return refuse(
      `No query matches ${JSON.stringify(text)}. Nexmark runs apart from the other rows, and has ${QUERY_NAMES.join(', ')}.`,
    );
  });
  await buildPrograms(DIST, PROGRAMS);
  return measure(
    QUERY_NAMES.filter((name) => picked.includes(name)),
    { ...sizes, programs: PROGRAMS },
    (what) => console.error(`Measuring ${what}`),
  );
}
