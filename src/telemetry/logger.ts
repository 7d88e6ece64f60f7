import type { Rule } from '../base/options.js';

/** Where log lines go: a pino logger, or anything else with these four methods. */
export interface Logger {
  debug(fields: object, message: string): void;
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}

const LEVELS = ['debug', 'info', 'warn', 'error'] as const;

export const SILENT: Logger = { debug() {}, info() {}, warn() {}, error() {} };

export const LOGGER: Rule = [
  (value) => LEVELS.every((level) => typeof (value as Logger | null)?.[level] === 'function'),
  `an object with the methods ${LEVELS.join(', ')}, such as a pino logger`,
];

/** Wraps a logger so that it never throws, since lines are written in the middle of batches and commits. */
export function neverThrowing(logger: Logger): Logger {
  const at = (level: keyof Logger) => (fields: object, message: string) => {
    try {
      logger[level](fields, message);
    } catch {
      // There is nowhere left to report it.
    }
  };
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}
