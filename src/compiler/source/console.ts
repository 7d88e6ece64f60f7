// The console is known by the object and not by its methods, which test runners and loggers replace.

import { LEVELS } from '../line-format.js';
import { stubContentsOf } from './portable/stubs.js';

/** Stands for the console among the built-ins that a portable function may name. */
export const CONSOLE = Symbol('console');

/** Stand for the console's methods while compiling. */
export const CONSOLE_METHODS: ReadonlyMap<string, () => void> = new Map(LEVELS.map((level) => [level, () => {}]));

/** A test runner may also put in another console between compiling a function and sending it. */
const consoles = new WeakSet<object>();

export const isConsole = (value: unknown): boolean =>
  consoles.add(globalThis.console).has(value as object) || stubContentsOf(value)?.builtin === CONSOLE;
