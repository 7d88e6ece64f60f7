// Runs the uses that its arguments name, and prints `ok` or the error for each.

import { USES } from './uses.js';

async function main(): Promise<void> {
  for (const name of process.argv.slice(2)) {
    const outcome = await USES[name as keyof typeof USES]().then(
      () => 'ok',
      (error) => `${error.code} ${error.message}`,
    );
    console.log(`${name}: ${outcome}`);
  }
}
void main();
