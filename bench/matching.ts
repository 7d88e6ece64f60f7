import { refuse } from '../scripts/options.js';
import { buildPrograms, DIST, PROGRAMS } from './isolate.js';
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
