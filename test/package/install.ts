import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { findOnPath, ROOT } from '../../scripts/tools.js';
import { IS_FULL } from '../support/sizes.js';

/** Gives what it printed. If it fails, that is in the error. */
export async function run(program, args, cwd, env = {}) {
  const options = {
    cwd,
    env: { ...process.env, GPU_ACTORS_DEVICE: '', NO_COLOR: '1', FORCE_COLOR: undefined, ...env },
  };
  const { stdout } = await promisify(execFile)(program, args, options).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

/** The last three are for git's own scripts. */
const NEEDED = ['npm', 'git', 'sh', 'basename', 'sed', 'uname'];

/** Fills a folder with the few programs that installing may use, among which is no compiler. */
function pathIn(folder) {
  mkdirSync(folder, { recursive: true });
  symlinkSync(process.execPath, join(folder, 'node'));
  for (const program of NEEDED) symlinkSync(findOnPath(program), join(folder, program));
  return folder;
}

const IGNORED = ['.git', ...readFileSync(join(ROOT, '.gitignore'), 'utf8').split(/\/?\r?\n/)];

/**
 * Gives a copy of the working tree the checkout's dependencies. tsc compiles everything again if it finds their types
 * in a new place, so it is told not to follow the links, and is itself copied, with the types that it brings.
 */
function lendDependencies(repository) {
  const [from, to] = [ROOT, repository].map((folder) => join(folder, 'node_modules'));
  mkdirSync(to);
  for (const name of readdirSync(from)) {
    if (['typescript', '.bin'].includes(name))
      cpSync(join(from, name), join(to, name), { recursive: true, verbatimSymlinks: true });
    else symlinkSync(join(from, name), join(to, name), 'junction');
  }
  const config = JSON.parse(readFileSync(join(repository, 'tsconfig.build.json'), 'utf8'));
  config.compilerOptions.preserveSymlinks = true;
  writeFileSync(join(repository, 'tsconfig.build.json'), JSON.stringify(config));
}

async function commitAll(repository) {
  const settings = ['user.name=Test', 'user.email=test@example.com', 'commit.gpgsign=false'].flatMap((each) => [
    '-c',
    each,
  ]);
  // A hook that runs the tests has variables that would point git at the real repository.
  const apart = Object.fromEntries(['GIT_DIR', 'GIT_WORK_TREE', 'GIT_INDEX_FILE'].map((name) => [name, undefined]));
  const git = (...args) => run('git', [...settings, ...args], repository, apart);
  await git('init');
  await git('add', '.');
  await git('commit', '--no-verify', '-m', 'All');
}

/** Where `npm run build` keeps what it has compiled, so that the next build compiles only what has changed. */
const COMPILED = '.cache/build';

/**
 * Builds and packs a copy of the working tree. An ordinary run starts from what `npm ci` compiled in the checkout. A full
 * run starts from nothing, and first commits the copy to a new repository, for the git URL.
 */
export async function publishIn(repository) {
  for (const name of readdirSync(ROOT).filter((each) => !IGNORED.includes(each)))
    cpSync(join(ROOT, name), join(repository, name), { recursive: true });
  if (IS_FULL) await commitAll(repository);
  else if (existsSync(join(ROOT, COMPILED)))
    cpSync(join(ROOT, COMPILED), join(repository, COMPILED), { recursive: true });

  lendDependencies(repository);
  const PATH = pathIn(join(repository, 'bin'));
  const tarball = (await run('npm', ['pack', '--silent'], repository, { PATH })).trim().split('\n').at(-1);
  return { url: `git+${pathToFileURL(repository)}`, tarball: join(repository, tarball) };
}

/** Installs the package in a new project, with no compiler on the PATH. */
export async function install(source, project, env = {}) {
  const PATH = pathIn(join(project, 'bin'));
  writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
  const quiet = { npm_config_audit: 'false', npm_config_fund: 'false', npm_config_prefer_offline: 'true' };
  await run('npm', ['install', source], project, { PATH, ...quiet, ...env });
}

/** The installed package's own files, by path. */
export function filesIn(project) {
  const folder = join(project, 'node_modules/gpu-actors');
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map(({ parentPath, name }) => join(parentPath, name));
  return Object.fromEntries(paths.map((path) => [path.slice(folder.length + 1), readFileSync(path, 'latin1')]));
}
