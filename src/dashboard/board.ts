// What a silo or a service gives the dashboard, and what the dashboard gives its page.

import type { Histogram } from '../telemetry/histogram.js';

export interface Board {
  readonly title: string;
  readonly subtitle: string;
  /** It is called once a second, whether or not anyone looks. Each is by the name of its line in a chart. */
  sample(): Promise<{ totals: Record<string, number>; bytes: Record<string, number | undefined> }>;
  readonly durations: Readonly<Record<string, Histogram>>;
  contents(): Promise<Pick<Snapshot, 'figures' | 'tables'>>;
  readonly lookup?: {
    readonly types: readonly string[];
    /** Gives the state as text, or nothing if there is no such actor. */
    stateOf(type: string, key: string): Promise<string | undefined>;
  };
}

export interface Snapshot {
  readonly title: string;
  readonly subtitle: string;
  readonly figures: readonly Figure[];
  /** In epoch seconds. Each line has a value or a null for each. */
  readonly times: readonly number[];
  readonly charts: readonly Chart[];
  readonly tables: readonly Table[];
  readonly lookupTypes: readonly string[];
}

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
  readonly rows: readonly (readonly string[])[];
  /** What stands in place of no rows. */
  readonly whenEmpty: string;
}
