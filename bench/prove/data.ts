import { readdirSync } from 'node:fs';
import { resolve } from 'node:path';
import { refuse } from '../../scripts/options.js';
import { publishedScores } from '../sensors-job/published.js';

/** The CSV files of a folder. It ends the process unless there are some, and each has published scores. */
export function nabFilesIn(folder: string): string[] {
  try {
    const files = readdirSync(folder)
      .filter((name) => /\.csv$/i.test(name))
      .map((name) => resolve(folder, name));
    if (files.length === 0) throw new Error('It has no CSV file.');
    files.forEach(publishedScores);
    return files.sort();
  } catch (error) {
    return refuse(`${folder} cannot be scored. ${(error as Error).message}\nName another folder with --data.`);
  }
}
