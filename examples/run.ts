import { existsSync, readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const mainOf = (name: string): URL => new URL(`${name}/main.ts`, import.meta.url);

const names = readdirSync(new URL('.', import.meta.url)).filter((name) => existsSync(mainOf(name)));
const name = process.argv[2];

if (names.includes(name)) {
  // The example sees the arguments that it would if it had been run directly.
  process.argv.splice(1, 2, fileURLToPath(mainOf(name)));
  await import(mainOf(name).href);
} else {
  if (name !== undefined) console.error(`There is no example called ${JSON.stringify(name)}.`);
  console.error(`Usage: npm run example -- NAME [arguments]\nExamples: ${names.sort().join(', ')}`);
  process.exitCode = 1;
}
