import { parseArgs } from 'node:util';
import { DETECTORS } from './detectors.js';
import { invalid } from './errors.js';
import { grouped, quoted } from './text.js';

const { ewma, gaussian } = DETECTORS;

export const HELP = `Usage: npm start -- [options] [FILE.csv ...]

Scores sensor readings for anomalies, with one actor per sensor. With no files, it generates the readings.
A file has key, value and optional time columns, or no key column and is then one series.
Rows are scored in file order. Times are never sorted, and only --silence parses them.

  --detector NAME   ewma (default): ${ewma.title}; gaussian: ${gaussian.title}
  --top N           how many anomalies to list (default 10)
  --device NAME     auto (default), cpu, cuda or cuda:N
  --output FILE     write every row's score as CSV
  -h, --help        show this text

For files (a COLUMN is a name in the header, or a position from 1):
  --key COLUMN      which sensor a row is from, or "none" to make each file one series
  --value COLUMN    the reading
  --time COLUMN     the row's label, or "none"
  --decimal MARK    point or comma, where the numbers do not show which
  --silence N       alert when a sensor has no reading for over N seconds of the rows' own times

For the generated stream:
  --sensors N       default ${grouped(ewma.defaultSensors)}, or ${grouped(gaussian.defaultSensors)} with the gaussian detector
  --readings N      per sensor (default 50)`;

const FOR_FILES = ['key', 'value', 'time', 'decimal', 'silence'] as const;
const FOR_GENERATED = ['sensors', 'readings'] as const;

function split(args: string[]) {
  const text = { type: 'string' } as const;
  const options = {
    detector: text,
    top: text,
    device: text,
    output: text,
    key: text,
    value: text,
    time: text,
    decimal: text,
    silence: text,
    sensors: text,
    readings: text,
    help: { type: 'boolean', short: 'h' } as const,
  };
  try {
    return parseArgs({ args, options, allowPositionals: true });
  } catch (error) {
    const [problem] = (error as Error).message.split(/\.\s/);
    throw invalid(`${problem}. "npm start -- --help" lists the options.`);
  }
}

function whole(name: string, text: string | undefined, least: number, most: number): number | undefined {
  if (text === undefined) return undefined;
  const number = /^\d+(e\d+)?$/.test(text) ? Number(text) : NaN;
  if (number >= least && number <= most) return number;
  throw invalid(`--${name} must be a whole number from ${least} to ${most}, but is ${quoted(text)}.`);
}

function oneOf<T>(name: string, text: string, choices: Record<string, T>): T {
  if (Object.hasOwn(choices, text.toLowerCase())) return choices[text.toLowerCase()];
  throw invalid(`--${name} must be ${Object.keys(choices).join(' or ')}, but is ${quoted(text)}.`);
}

export function parseOptions(args: string[]) {
  const { values, positionals: files } = split(args);
  if (values.help) return 'help';

  for (const [name, text] of Object.entries(values)) if (text === '') throw invalid(`--${name} needs a value.`);
  const misplaced = (files.length > 0 ? FOR_GENERATED : FOR_FILES).find((name) => name in values);
  if (misplaced && files.length > 0)
    throw invalid(`--${misplaced} is for the generated stream. Leave it out, or the files.`);
  if (misplaced) throw invalid(`--${misplaced} is for files. Name a CSV file too, or leave it out.`);

  const { device, output, key, value, time, decimal } = values;
  const detector = oneOf('detector', values.detector ?? 'ewma', DETECTORS);
  return {
    files,
    detector,
    device,
    output,
    columns: { key, value, time },
    decimal: decimal ? oneOf('decimal', decimal, { point: '.', comma: ',' } as const) : undefined,
    silenceSeconds: whole('silence', values.silence, 1, 1e9),
    top: whole('top', values.top, 0, 10_000) ?? 10,
    sensors: whole('sensors', values.sensors, 1, detector.maxSensors) ?? detector.defaultSensors,
    readings: whole('readings', values.readings, 1, 1e9) ?? 50,
  };
}
