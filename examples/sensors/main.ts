import { run } from './run.js';

// npm runs scripts in the package's folder, and INIT_CWD is where the user typed the command.
const folder = process.env.INIT_CWD ?? process.cwd();

// A reader such as `head` may leave before the output ends.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') throw error;
  });
}

process.exitCode = await run(process.argv.slice(2), { folder, out: console.log, err: console.error });
