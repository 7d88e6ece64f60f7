// An interpreter of the PTX that the compiler emits, for tests on machines with no GPU. It follows the PTX ISA and
// refuses what the ISA leaves undefined. Its memory is sequentially consistent, so it cannot show a missing fence.
import { decode, type Program } from './decode.js';
import { Scheduler } from './launch.js';
import { parse } from './parse.js';
import type { Launch, LaunchOptions, Module } from './types.js';

export type { GlobalMemory, Launch, LaunchOptions, Module } from './types.js';

/** Throws on anything outside the subset. */
export const parsePtx = (text: string): Module => decode(parse(text));

export const startLaunch = (module: Module, options: LaunchOptions): Launch =>
  new Scheduler(module as Program, options);
