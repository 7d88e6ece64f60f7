// Formats compile errors, with the file, the line and an excerpt.

import type { AnyNode } from 'acorn';
import { GpuActorsError } from '../../base/errors.js';
import { lineOf, locate, positionAt, type Origin, type Site } from './locate.js';
import { sourceOf } from './parse.js';

const MAX_CALLERS = 5;
const MAX_LINE_LENGTH = 100;
const MAX_EXCERPT_LENGTH = 60;

/** Patterns for the code that bundlers, test runners and coverage tools add, and what to show instead. */
const NOISE: [pattern: RegExp, kept: string][] = [
  [/\(0,\s*[\w$]+\.([\w$]+)\)/g, '$1'],
  [/\b(?:__vi(?:te_ssr)?_import_\d+__|import_\w+|\w+_js_\d+)\./g, ''],
  [/\((?:cov_\w+\(\)\.\w(?:\[\d+\])+\+\+,\s*)+([^()]*)\)/g, '$1'],
  [/\bcov_\w+\(\)\.\w(?:\[\d+\])+\+\+[,;]\s*/g, ''],
  [/\/\* (?:istanbul ignore next|[@#]__PURE__) \*\//g, ''],
];

const TIME =
  "Use the turn's `now`, which is in milliseconds, as in ({ state, now }). A kernel takes it as a parameter.";
const LATER = "Name a timer in the contract's `timers`, give it a handler, and call timers.name.set(now + delayMs).";
const WAITING = 'Device code cannot wait. Do this in the caller or in a grain, and pass the result in as an argument.';
const LISTING = 'Name each field. For a map or a set, use its own size, keys(), values() and entries().';
const ANYTHING_ELSE =
  'Device code can call its own helpers, Math, Number.is…, BigInt, Atomics and console.log. ' +
  'Compute anything else on the host, and pass it in or capture it.';

/** What to write in place of the host's functions and classes, by their names. */
export const HOST_REMEDIES: ReadonlyMap<string, string> = new Map(
  Object.entries({
    'now Date hrtime': TIME,
    'setTimeout setInterval': LATER,
    'fetch Promise resolve reject': WAITING,
    'keys values entries': LISTING,
    stringify: 'Pass the value itself to console.log, or return it and make the JSON on the host.',
    structuredClone: 'Copy it with a spread, at every level.',
    ok: "In place of assert(test), write if (!test) throw new Error('…').",
  }).flatMap(([names, remedy]) => names.split(' ').map((name) => [name, remedy] as const)),
);

/** The error for a call, at `site`, of a function of the host. A method is named as it is written, as in `Date.now`. */
export function hostOnly(name: string, { source, node }: Site): [problem: string, remedy: string] {
  const call = node as AnyNode;
  const written = call.type === 'CallExpression' ? excerptOf({ source, node: call.callee }) : '';
  const shown = written.endsWith(`.${name}`) ? written : name || 'This function';
  return [`${shown} exists only on the host.`, HOST_REMEDIES.get(name) ?? ANYTHING_ELSE];
}

const isInNode = (origin: Origin | undefined): boolean => origin?.file.startsWith('node:') ?? false;

/** Builds a compile error from two whole sentences. `callers` are the calls that led to `at`, innermost first. */
export function compileError(at: Site, problem: string, remedy: string, callers: readonly Site[] = []): GpuActorsError {
  const shown = callers.slice(0, MAX_CALLERS);
  const [origin, ...callerOrigins] = locate([at, ...shown]);
  // An error inside one of Node's own JavaScript functions is reported at the user's call of it.
  if (isInNode(origin) && callers.length > 0) {
    return compileError(callers[0], ...hostOnly(at.source.fn.name, callers[0]), callers.slice(1));
  }
  const lines = [
    problem,
    `  in ${place(at, origin)}${at.name ? `, at ${at.name}` : ''}`,
    '',
    ...(origin?.lineText === undefined ? frameAsRun(at) : frame(`${origin.line + 1}`, origin.lineText, origin.column)),
    '',
    remedy,
    ...shown.map((caller, index) => `  called from ${place(caller, callerOrigins[index])}`),
  ];
  if (callers.length > shown.length) lines.push(`  and ${callers.length - shown.length} more`);
  return new GpuActorsError('COMPILE_ERROR', lines.map(printable).join('\n'));
}

/** The source of a node on one short line. It needs no inspector. */
export function excerptOf({ source, node }: Site): string {
  const end = Math.min(node.end, node.start + 20 * MAX_EXCERPT_LENGTH);
  const code = NOISE.reduce((text, [pattern, kept]) => text.replace(pattern, kept), source.text.slice(node.start, end));
  const line = printable(code.replace(/\s+/g, ' ').trim());
  return line.length > MAX_EXCERPT_LENGTH || end < node.end ? `${line.slice(0, MAX_EXCERPT_LENGTH - 1)}…` : line;
}

/** The source of the array, if a node is `array[index]` or assigns that. */
export function indexedSource({ source, node, name }: Site): string | undefined {
  const whole = node as AnyNode;
  const target =
    whole.type === 'AssignmentExpression' ? whole.left : whole.type === 'UpdateExpression' ? whole.argument : whole;
  return !name && target.type === 'MemberExpression' && target.computed
    ? excerptOf({ source, node: target.object })
    : undefined;
}

function place({ source }: Site, origin: Origin | undefined): string {
  const { name } = source.fn;
  const who = typeof name === 'string' && name !== '' ? name.slice(0, MAX_EXCERPT_LENGTH) : 'an anonymous function';
  return origin ? `${who} (${origin.file}:${origin.line + 1}:${origin.column + 1})` : who;
}

function frameAsRun({ source, node }: Site): string[] {
  const text = sourceOf(source.fn);
  const { line, column } = positionAt(text, text.length - (source.node.end - node.start));
  return frame('', lineOf(text, line) ?? '', column);
}

/** A line with a caret under it. Of a long line, only the part around the caret. */
function frame(label: string, line: string, column: number): string[] {
  const indent = Math.min(line.length - line.trimStart().length, column);
  const start = Math.max(indent, Math.min(column - MAX_LINE_LENGTH / 2, line.length - MAX_LINE_LENGTH));
  const end = start + MAX_LINE_LENGTH;
  const before = (start > indent ? '…' : '') + line.slice(start, column);
  const after = line.slice(column, end) + (end < line.length ? '…' : '');
  return [`  ${label} | ${before}${after}`, `  ${' '.repeat(label.length)} | ${' '.repeat(before.length)}^`];
}

/** Blanks control characters, which could affect a terminal. Each keeps its column, so the caret stays in place. */
const printable = (text: string): string => text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, ' ');
