/** A silo's time as a person reads it. A manual clock's need not be a date, and a timer's may be past the last one. */
export const formatTime = (atMs: number, isManual: boolean): string =>
  (isManual ? undefined : new Date(atMs).toJSON()) ?? `${atMs} ms`;
