// The command line, which `npm run prove` and a pack's script share.
import { readOptions, refuse } from '../../scripts/options.js';
import { STEP_NAMES } from './plan.js';

export const STAND_INS = ['simulator', 'intel', 'oclgrind'] as const;
export type StandIn = (typeof STAND_INS)[number];

/** With the start of a remote command and the copying of its results, this still fits in ten minutes. */
const DEFAULT_SECONDS = 540;

const USAGE = `Usage: npm run prove -- [options]              Run on this machine's GPU.
       npm run prove -- --pack DIR [--data DIR]  Make a folder that runs on a machine with nothing but a GPU driver.
       sh DIR/run [options]                      Run that folder.

  --only STEP      Run this step. It can be repeated. In order, the steps are:
                   ${STEP_NAMES.join(', ')}.
  --row TEXT       Of those steps, run the rows whose names contain TEXT. It can be repeated.
  --seconds N      End within N seconds. The default is ${DEFAULT_SECONDS}.
  --stretch N      Multiply that and each row's limit by N, from 1 to 100.
  --calls N        How many single calls the soak makes. The default is 100000000, or 600 with --quick.
  --data DIR       The CSV files of the step nab. The default is the pack's, or else ../shared/data/nab.
  --out DIR        Where the archive of results goes. The default is $OUT, or else .cache/prove, or for a pack
                   the current folder.
  --quick          Use tiny sizes, to see that the rows run. Their figures then mean nothing.
  --stand-in NAME  Run with --quick and no GPU, on one of: ${STAND_INS.join(', ')}.
  --help           Print this.`;

export const refuseOptions = (problem: string): never => refuse(`${problem}\n\n${USAGE}`);

function oneOf<Name extends string>(kind: string, name: string, names: readonly Name[]): Name {
  return names.find((known) => known === name) ?? refuseOptions(`There is no ${kind} ${JSON.stringify(name)}.`);
}

function numberOf(option: string, text: string | undefined, least: number, most: number): number | undefined {
  if (text === undefined) return undefined;
  if (Number(text) >= least && Number(text) <= most) return Number(text);
  return refuseOptions(`--${option} takes a number from ${least} to ${most}.`);
}

/** Reads the command line, and ends the process with the usage if an option is wrong. */
export function readProveOptions() {
  const [text, texts] = [{ type: 'string' }, { type: 'string', multiple: true }] as const;
  const given = readOptions(USAGE, {
    pack: text,
    only: texts,
    row: texts,
    seconds: text,
    stretch: text,
    calls: text,
    data: text,
    out: text,
    quick: { type: 'boolean' },
    'stand-in': text,
  });
  for (const [name, value] of Object.entries(given)) {
    if (value === '') refuseOptions(`--${name} needs a value.`);
    if (given.pack && name !== 'pack' && name !== 'data') refuseOptions(`Give --${name} to the pack's script.`);
  }
  const standIn = given['stand-in'] ? oneOf('stand-in', given['stand-in'], STAND_INS) : undefined;
  const isQuick = Boolean(given.quick || standIn);
  const stretch = numberOf('stretch', given.stretch, 1, 100) ?? 1;
  return {
    pack: given.pack,
    steps: given.only?.map((name) => oneOf('step', name, STEP_NAMES)) ?? STEP_NAMES,
    rows: given.row ?? [''],
    limitMs: 1000 * stretch * (numberOf('seconds', given.seconds, 1, 20_000) ?? DEFAULT_SECONDS),
    stretch,
    soakCalls: Math.floor(numberOf('calls', given.calls, 1, 1e12) ?? (isQuick ? 600 : 1e8)),
    data: given.data,
    out: given.out ?? (process.env.OUT || undefined),
    isQuick,
    standIn,
  };
}
