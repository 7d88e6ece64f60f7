/** Where readings come from: the generator, or files. */
export interface Source {
  /** The most rows that a batch holds. */
  readonly batchRows: number;
  /** Fills the two columns again and again, and yields how many rows they hold each time. */
  batches(keys: Uint32Array, values: Float64Array): Iterable<number> | AsyncIterable<number>;
  /** Names a row of the latest batch. */
  label(row: number): Label;
  /** What has been read so far, for the report. */
  summary(): string;
}

export interface Label {
  key: string;
  time: string;
  /** The file and line, or whether the generator planted it. */
  origin: string;
}
