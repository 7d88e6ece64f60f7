// An interpreter of the PTX that the compiler emits, for tests on machines with no GPU. It follows the PTX ISA and
// refuses what the ISA leaves undefined. Its memory is sequentially consistent, so it cannot show a missing fence.
import { LRUCache } from 'lru-cache';
import { decode, type Program } from './decode.js';
import { Scheduler } from './launch.js';
import { parse } from './parse.js';
import type { Launch, LaunchOptions, Module } from './types.js';

export type { GlobalMemory, Launch, LaunchOptions, Module } from './types.js';

/** Most silos load kernels that earlier ones have, and parsing one takes longer than most of its launches. */
const programs = new LRUCache<string, Program>({
  maxSize: 4 << 20,
  sizeCalculation: (_, text) => text.length,
  memoMethod: (text) => decode(parse(text)),
});

/** Throws on anything outside the subset. Spare lanes refer to their launch's memory, so they are not shared. */
export const parsePtx = (text: string): Module => ({ ...programs.memo(text), spareLanes: [] }) as Program;

export const startLaunch = (module: Module, options: LaunchOptions): Launch =>
  new Scheduler(module as Program, options);
