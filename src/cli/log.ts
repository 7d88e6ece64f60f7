import type { Logger } from '../telemetry/logger.js';
import { print } from './output.js';

/** The log levels. Their numbers are pino's, so that its tools read these lines. */
const LEVELS = { info: 30, warn: 40, error: 50 };

const writerAt =
  (level: keyof typeof LEVELS) =>
  (fields: { err?: unknown }, msg: string): void => {
    const now = new Date();
    const err = fields.err === undefined ? undefined : fieldsOf(fields.err);
    const cause = err && !msg.includes(err.message) ? ` ${err.message}` : '';
    const line = `${now.toISOString()} ${level === 'info' ? '' : `${level}: `}${msg}${cause}`;
    print({ ...fields, err, level: LEVELS[level], time: now.getTime(), msg }, [line]);
  };

/** An error as plain data, since JSON.stringify would leave its message out. */
function fieldsOf(error: unknown): { message: string; code?: string; stack?: string } {
  if (!(error instanceof Error)) return { message: String(error) };
  return { message: error.message, code: (error as NodeJS.ErrnoException).code, stack: error.stack };
}

/** The log of a command that runs until it is stopped. Each entry is one line. */
export const log: Logger = { debug() {}, info: writerAt('info'), warn: writerAt('warn'), error: writerAt('error') };
