import { resolve } from 'node:path';
import { GpuActorsError, startSilo } from 'gpu-actors';
import { FileSource } from './csv/files.js';
import { GeneratedSource } from './generate.js';
import { HELP, parseOptions } from './options.js';
import { type ScoreFile, writeScores } from './output.js';
import { report } from './report.js';
import { type Job, scoreAll } from './score.js';
import { watchdogs, watchSilence } from './silence.js';
import { counted, printable } from './text.js';

export interface Shell {
  /** Where relative paths start. */
  folder: string;
  out(line: string): void;
  err(line: string): void;
}

const PROGRESS_MS = 2000;

/** The whole command. It returns the exit status. */
export async function run(args: string[], shell: Shell): Promise<number> {
  // All that is printed passes through here, so no file's text can drive the terminal.
  const out = (line: string): void => shell.out(printable(line));
  const err = (line: string): void => shell.err(printable(line));
  try {
    await command(args, { folder: shell.folder, out, err });
    return 0;
  } catch (error) {
    if (!(error instanceof GpuActorsError)) throw error;
    err(`${error.code}: ${error.message}`);
    return 1;
  }
}

async function command(args: string[], { folder, out, err }: Shell): Promise<void> {
  const options = parseOptions(args);
  if (options === 'help') return HELP.split('\n').forEach((line) => out(line));

  const startMs = performance.now();
  const { detector, device, top, columns, decimal, silenceSeconds } = options;
  const files = options.files.map((name) => ({ name, path: resolve(folder, name) }));
  const source =
    files.length > 0
      ? new FileSource(files, { columns, decimal, maxKeys: detector.maxSensors, note: err })
      : new GeneratedSource(options.sensors, options.readings);
  const job: Job = { detector, source, top, onProgress: progress(startMs, err) };

  const actors = silenceSeconds ? [...detector.actors, watchdogs] : detector.actors;
  await using silo = await startSilo({ actors, device, clock: silenceSeconds ? 'manual' : 'real' });
  const silence = silenceSeconds ? watchSilence(silo, source, 1000 * silenceSeconds, out) : undefined;

  const score = (output?: ScoreFile) => scoreAll(silo, { ...job, output, onBatch: silence?.hear });
  const inputs = files.map(({ path }) => path);
  const result = await (options.output ? writeScores(resolve(folder, options.output), inputs, score) : score());
  const lines = report(silo.device.info, job, result, performance.now() - startMs);
  await silo.stop();
  await silence?.ended;
  for (const line of lines) out(line);
  if (options.output) err(`Wrote ${counted(result.rows, 'score')} to ${options.output}.`);
}

function progress(startMs: number, print: (line: string) => void): (rows: number) => void {
  let lastMs = startMs;
  return (rows) => {
    if (performance.now() - lastMs < PROGRESS_MS) return;
    lastMs = performance.now();
    print(`Scored ${counted(rows, 'reading')} in ${Math.round((lastMs - startMs) / 1000)} s…`);
  };
}
