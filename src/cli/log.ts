import { print } from './output.js';

/** The numbers are pino's, so that its tools read these lines. */
const LEVELS = { debug: 20, info: 30, warn: 40, error: 50 };

const writerAt =
  (level: keyof typeof LEVELS) =>
  (fields: object, msg = ''): void => {
    const now = new Date();
    const line = `${now.toISOString()} ${level === 'info' ? '' : `${level}: `}${msg}`;
    print({ ...fields, level: LEVELS[level], time: now.getTime(), msg }, [line]);
  };

/** The log of a command that runs until it is stopped. Each entry is one line. */
export const log = { debug(): void {}, info: writerAt('info'), warn: writerAt('warn'), error: writerAt('error') };
