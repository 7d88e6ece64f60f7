import { atLine, invalid } from '../errors.js';
import type { Label, Source } from '../source.js';
import { counted, grouped, quoted } from '../text.js';
import type { InputFile } from './lines.js';
import { type Reading, readReadings, type ReadOptions } from './readings.js';

const MAX_KEY_CHARACTERS = 256;
/** A batch keeps its rows' labels, so long ones end it early. */
const MAX_BATCH_CHARACTERS = 1 << 24;

/** The rows of CSV files, one file after another. Actors' keys are integers, so it numbers the files' keys. */
export class FileSource implements Source {
  readonly batchRows = 1 << 14;
  readonly #files: InputFile[];
  readonly #options: ReadOptions & { maxKeys: number };
  readonly #numbers = new Map<string, number>();
  #batch: Reading[] = [];
  #skipped = 0;

  constructor(files: InputFile[], options: ReadOptions & { maxKeys: number }) {
    const paths = new Set<string>();
    for (const { name, path } of files) {
      if (paths.has(path)) throw invalid(`${name} is named twice, so its rows would count twice. Name it once.`);
      paths.add(path);
    }
    this.#files = files;
    this.#options = options;
  }

  async *batches(keys: Uint32Array, values: Float64Array): AsyncIterable<number> {
    let characters = 0;
    for (const file of this.#files) {
      let hasValues = false;
      for await (const readings of readReadings(file, this.#options)) {
        for (const reading of readings) {
          if (reading.value === undefined) {
            this.#skipped++;
            continue;
          }
          hasValues = true;
          const row = this.#batch.push(reading) - 1;
          keys[row] = this.#numbers.get(reading.key) ?? this.#addKey(reading);
          values[row] = reading.value;
          characters += reading.time.length;
          if (this.#batch.length < this.batchRows && characters < MAX_BATCH_CHARACTERS) continue;
          yield this.#batch.length;
          this.#batch = [];
          characters = 0;
        }
      }
      if (!hasValues) this.#options.note(`${file.name}: no row has a value`);
    }
    if (this.#numbers.size === 0) throw invalid('There are no readings to score. Check the files, and --value.');
    if (this.#batch.length > 0) yield this.#batch.length;
  }

  #addKey({ file, line, key }: Reading): number {
    const { maxKeys } = this.#options;
    if (key.length > MAX_KEY_CHARACTERS && key !== file) {
      const problem = `the key ${quoted(key)} is longer than ${MAX_KEY_CHARACTERS} characters.`;
      throw atLine(file, line, `${problem} Shorten it, or choose another column with --key.`, 'LIMIT_EXCEEDED');
    }
    if (this.#numbers.size === maxKeys) {
      const problem = `the key ${quoted(key)} is one more than the ${grouped(maxKeys)} that this detector holds.`;
      throw atLine(file, line, `${problem} Check --key, or split the input by key.`, 'LIMIT_EXCEEDED');
    }
    return this.#numbers.set(key, this.#numbers.size).size - 1;
  }

  label(row: number): Label {
    const { file, line, key, time } = this.#batch[row];
    return { key, time, origin: `${file}, line ${line}` };
  }

  summary(): string {
    const skipped = this.#skipped > 0 ? `; skipped ${counted(this.#skipped, 'row')} with no value` : '';
    return `${counted(this.#numbers.size, 'sensor')} from ${counted(this.#files.length, 'file')}, scored in file order${skipped}`;
  }
}
