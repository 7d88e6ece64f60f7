import { existsSync, readdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { findTool, prefixOf, TOOLS } from '../../scripts/tools.js';

export const executablePath = findTool(TOOLS.chromium);

/** A Chromium that was unpacked into .tools has the libraries that the machine lacks beside it. */
function unpackedLibraries() {
  const folder = join(prefixOf(TOOLS.chromium), 'usr/lib');
  if (!executablePath.startsWith(folder)) return [];
  return readdirSync(folder)
    .flatMap((name) => [join(folder, name), join(folder, name, 'pulseaudio')])
    .filter(existsSync);
}

export function launch() {
  const LD_LIBRARY_PATH = [...unpackedLibraries(), process.env.LD_LIBRARY_PATH].filter(Boolean).join(delimiter);
  return chromium.launch({ executablePath, args: ['--disable-gpu'], env: { ...process.env, LD_LIBRARY_PATH } });
}
