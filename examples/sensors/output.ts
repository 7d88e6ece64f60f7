import { randomUUID } from 'node:crypto';
import { type FileHandle, open, realpath, rename, rm, stat } from 'node:fs/promises';
import { fileError, invalid } from './errors.js';
import type { Source } from './source.js';
import { csvField } from './text.js';

export interface ScoreFile {
  /** Adds the source's latest batch. */
  append(source: Source, values: Float64Array, scores: Float64Array): Promise<void>;
}

const WRITE_CHARACTERS = 1 << 16;

/** Lets `fill` write a draft, which takes the place of `path` only once it is complete. */
export async function writeScores<T>(
  path: string,
  inputs: string[],
  fill: (file: ScoreFile) => Promise<T>,
): Promise<T> {
  const target = await targetOf(path, inputs);
  const draft = `${target}.${randomUUID().slice(0, 8)}.partial`;
  let handle: FileHandle | undefined;
  try {
    const file = (handle = await open(draft, 'wx'));
    await file.appendFile('key,time,value,score\n');
    const result = await fill({ append: (...batch) => append(file, ...batch) });
    await file.close();
    await rename(draft, target);
    return result;
  } catch (error) {
    await handle?.close();
    if (handle) await rm(draft);
    throw fileError(error, 'write', path);
  }
}

/** Compares files and not their names, since links give a file several. */
async function targetOf(path: string, inputs: string[]): Promise<string> {
  const identify = (file: string) => stat(file, { bigint: true }).catch(() => undefined);
  const existing = await identify(path);
  if (!existing) return path;
  if (!existing.isFile()) throw invalid(`--output ${path} is not an ordinary file. Give a file name.`);
  for (const input of inputs) {
    const other = await identify(input);
    if (other?.dev === existing.dev && other.ino === existing.ino) {
      throw invalid(`--output would overwrite the input ${input}. Choose another name.`);
    }
  }
  return realpath(path);
}

async function append(file: FileHandle, source: Source, values: Float64Array, scores: Float64Array): Promise<void> {
  let text = '';
  for (let row = 0; row < scores.length; row++) {
    const { key, time } = source.label(row);
    text += `${csvField(key)},${csvField(time)},${values[row]},${scores[row]}\n`;
    if (text.length >= WRITE_CHARACTERS || row === scores.length - 1) {
      await file.appendFile(text);
      text = '';
    }
  }
}
