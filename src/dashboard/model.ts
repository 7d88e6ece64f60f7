// The dashboard's data: what a silo or a service supplies, and the snapshot that the page draws.

import type { Histogram } from '../telemetry/histogram.js';

/** What the dashboard shows of one silo or service. */
export interface DashboardContent {
  readonly title: string;
  readonly subtitle: string;
  /** Reads the charts' values, by the name of each line. It is called once a second, even with no page open. */
  sample(): Promise<{ totals: Record<string, number>; bytes: Record<string, number | undefined> }>;
  readonly durations: Readonly<Record<string, Histogram>>;
  /** Reads the rest of the page. It is called only when a page asks. */
  details(): Promise<Pick<Snapshot, 'problems' | 'figures' | 'tables'>>;
  readonly lookup?: {
    readonly types: readonly string[];
    stateOf(type: string, key: string): Promise<Found>;
  };
}

/** The answer to a look-up. */
export interface Found {
  /** As text, or null if there is no such actor. */
  readonly state: string | null;
  readonly timers?: readonly (readonly [name: string, time: Cell])[];
}

/** Text, or a time in epoch milliseconds, which the page shows in its reader's zone. */
export type Cell = string | { readonly timeMs: number };

export interface Snapshot {
  readonly title: string;
  readonly subtitle: string;
  /** A sentence for each thing that is keeping calls from being answered. */
  readonly problems: readonly string[];
  readonly figures: readonly Figure[];
  /** The charts' times, in epoch seconds. Each line has a value or a null for each. */
  readonly times: readonly number[];
  readonly charts: readonly Chart[];
  readonly tables: readonly Table[];
  readonly lookupTypes: readonly string[];
}

/** One headline number. */
export interface Figure {
  readonly label: string;
  readonly value: string;
  readonly isBad?: boolean;
}

export interface Chart {
  readonly title: string;
  readonly unit: 'perSecond' | 'seconds' | 'bytes';
  readonly lines: readonly Line[];
}

export interface Line {
  readonly label: string;
  /** Its position among the page's colours. */
  readonly colour: number;
  readonly isDashed?: boolean;
  readonly values: readonly (number | null)[];
}

export interface Table {
  readonly title: string;
  readonly columns: readonly string[];
  /** The columns from this one on hold figures. */
  readonly firstFigure?: number;
  /** The names of the columns whose counts should be 0, and are highlighted if they are not. */
  readonly faults?: readonly string[];
  readonly rows: readonly (readonly Cell[])[];
  /** The text to show if there are no rows. */
  readonly whenEmpty: string;
}
