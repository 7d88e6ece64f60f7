// Compiles `console.log` and its kin. The device writes the values of the arguments, and the host formats them.

import { constant, type Scalar } from '../../ir/typed.js';
import { LEVELS, type Level, type LineFormat } from '../../line-format.js';
import { sizeOfAll } from '../../recorded.js';
import { CONSOLE_METHODS } from '../../source/console.js';
import type { Builtins, Context } from '../context.js';
import { TRUSTED } from '../mode.js';
import { elementPlace, multiplyAdd, storeScalar } from '../places.js';
import { countToCome, recordAll, type Sink } from '../record.js';
import { fromHost, native, UNDEFINED, type Place, type Value } from '../values.js';

const MAX_LINE_WORDS = 8192;

export const consoleBuiltins = (): Builtins =>
  LEVELS.map((level) => [
    CONSOLE_METHODS.get(level),
    (context, args) => (context.whileComparing(undefined, () => logLine(context, level, args)), UNDEFINED),
  ]);

function logLine(context: Context, level: Level, args: Value[]): void {
  const { mode, site } = context;
  if (mode.isQuery)
    context.error(
      'A query cannot log, since it may see an actor several times.',
      'Use scan() to see the state of the actors.',
    );
  context.logs = true;
  const format: LineFormat = { level, recorded: [] };
  const size = countToCome(context);
  const write = (words?: Place): void => {
    format.recorded = context.within({ mode, site }, () =>
      recordAll(context, args, sinkIn(context, words, constant(0))),
    );
  };
  // Even where no line is kept, the arguments are read, so that every kernel checks the same things.
  if (!context.attempt?.onLine) write();
  else
    context.call(context.attempt.onLine, [
      fromHost(format),
      size.value,
      native(([words]) => (write(words as Place), UNDEFINED)),
    ]);
  size.settle(sizeOfAll(format.recorded));
  if (sizeOfAll(format.recorded) > MAX_LINE_WORDS)
    context.error(`The values in this line take over ${4 * MAX_LINE_WORDS} bytes.`, 'Log fewer at a time.');
}

const sinkIn = (context: Context, words: Place | undefined, start: Scalar): Sink => ({
  put(at, word) {
    if (!words) return;
    const index = multiplyAdd(context, start, 1, constant(at));
    context.within({ mode: TRUSTED }, () => storeScalar(context, elementPlace(context, words, index), word));
  },
  from: (at) => sinkIn(context, words, multiplyAdd(context, start, 1, at)),
});
