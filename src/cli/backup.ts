import { resolve } from 'node:path';
import { print } from './output.js';
import { openReadOnly } from './stored/read-only.js';

/** The command `backup`. */
export async function backup(from: string, to: string): Promise<void> {
  const [folder, target] = [resolve(from), resolve(to)];
  const store = await openReadOnly(folder, 'Stop it first, or have its program call silo.backup().');
  await store.backUp!(target).finally(() => store.close());
  print({ folder, target }, [`${folder} is backed up in ${target}.`]);
}
