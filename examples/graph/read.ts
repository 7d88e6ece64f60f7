// Reads Graphalytics files: `.e` has "from to [weight]" on each line, and `.v` has one vertex on each.
import { open } from 'node:fs/promises';
import { getSystemErrorMap } from 'node:util';
import { GpuActorsError } from 'gpu-actors';
import type { EdgeList } from './graph.js';

export interface NamedEdges extends EdgeList {
  /** What the files call each vertex, in ascending order. */
  readonly ids: Float64Array;
}

export const invalid = (message: string): GpuActorsError => new GpuActorsError('INVALID_ARGUMENT', message);

/** With no vertex file, the vertices are the ends of the edges. An edge with no weight weighs 1. */
export async function readGraph(edgeFile: string, vertexFile?: string): Promise<NamedEdges> {
  const listed = vertexFile === undefined ? undefined : await readVertices(vertexFile);
  const [from, to, weights]: number[][] = [[], [], []];
  let width: number | undefined;
  await readRows(edgeFile, (fields) => {
    if (fields.length < 2 || fields.length > 3)
      throw invalid(`an edge has 2 or 3 fields, not ${fields.length}. Write "from to weight", as in "1 2 0.5".`);
    if (fields.length !== (width ??= fields.length)) throw invalid('give every edge a weight, or none.');
    const ends = [idOf(fields[0]), idOf(fields[1])];
    const unlisted = listed && ends.find((id) => vertexOf(listed, id) < 0);
    if (unlisted !== undefined) throw invalid(`vertex ${unlisted} is not in ${vertexFile}. Add it there.`);
    from.push(ends[0]);
    to.push(ends[1]);
    weights.push(width === 3 ? weightOf(fields[2]) : 1);
  });

  const ids = listed ?? distinct(from.concat(to));
  if (ids.length === 0) throw invalid(`${edgeFile} has no edges. Write one on each line, as in "1 2 0.5".`);
  const numbered = (ends: number[]) => ends.map((id) => vertexOf(ids, id));
  return { ids, vertices: ids.length, from: numbered(from), to: numbered(to), weights };
}

/** The position of an id among the ascending `ids`, or -1. */
export function vertexOf(ids: Float64Array, id: number): number {
  let [low, high] = [0, ids.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (ids[middle] < id) low = middle + 1;
    else high = middle;
  }
  return ids[low] === id ? low : -1;
}

async function readVertices(file: string): Promise<Float64Array> {
  const ids: number[] = [];
  await readRows(file, (fields) => {
    if (fields.length > 1) throw invalid('a vertex file has one id on each line. Name the edge file first.');
    ids.push(idOf(fields[0]));
  });
  return distinct(ids);
}

const distinct = (ids: number[]): Float64Array =>
  new Float64Array(ids).sort().filter((id, i, sorted) => id !== sorted[i - 1]);

export function idOf(text: string): number {
  if (/^\d+$/.test(text) && Number.isSafeInteger(Number(text))) return Number(text);
  throw invalid(`${quoted(text)} is not a vertex. Write a whole number from 0 to ${Number.MAX_SAFE_INTEGER}.`);
}

function weightOf(text: string): number {
  if (/^\+?[\d.]+(e[+-]?\d+)?$/i.test(text) && Number.isFinite(Number(text))) return Number(text);
  throw invalid(`${quoted(text)} is not a weight. Write a number that is not negative, as in 0.5.`);
}

const quoted = (text: string): string => `"${text.slice(0, 40).replace(/\p{C}/gu, '\ufffd')}"`;

/** Skips blank lines, comments and a heading. Blanks, commas or semicolons part the fields, which may be in quotes. */
async function readRows(path: string, take: (fields: string[]) => void): Promise<void> {
  let [lineNumber, rows] = [0, 0];
  try {
    await using file = await open(path);
    // Windows PowerShell and Excel's "Unicode text" write UTF-16, and start it with this mark.
    const { buffer: mark } = await file.read(Buffer.alloc(2), 0, 2, 0);
    for await (const line of file.readLines({ encoding: mark.readUInt16LE() === 0xfeff ? 'utf16le' : 'utf8' })) {
      lineNumber++;
      const text = line.trim();
      if (/^([#%]|[\s,;]*$)/.test(text)) continue;
      if (rows++ === 0 && !/(^|[\s,;"])\d/.test(text)) continue;
      const fields = text.split(/\s*[,;]\s*|\s+/).map((field) => field.replace(/^"|"$/g, ''));
      while (fields.at(-1) === '') fields.pop();
      take(fields);
    }
  } catch (error) {
    if (error instanceof GpuActorsError) throw invalid(`${path}, line ${lineNumber}: ${error.message}`);
    const [, reason] = getSystemErrorMap().get((error as NodeJS.ErrnoException).errno ?? 0) ?? [];
    throw reason ? invalid(`Cannot read ${path}: ${reason}. Give the path of a text file.`) : error;
  }
}
