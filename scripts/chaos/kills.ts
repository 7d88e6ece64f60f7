import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { seeded, transferOf } from './bank.js';
import { Books } from './books.js';
import { bundle } from './bundle.js';
import type { Life, Report } from './life.js';

const LIFE_LIMIT_MS = 120_000;
const DEATHS = ['before', 'during', 'after', 'at random', 'while starting'] as const;

export interface Trial {
  readonly seed: number;
  readonly faults: number;
  log(line: string): void;
}

/** Kills a durable silo again and again, and throws as soon as it has lost or doubled anything. Gives a summary. */
export async function killSilos({ seed, faults, log }: Trial): Promise<string> {
  using program = await bundle('scripts/chaos/life.ts');
  const folder = mkdtempSync(join(tmpdir(), 'chaos-'));
  const [books, draw] = [new Books(seed), seeded(seed)];
  const inDoubt = new Set<number>();
  /** No transfer before this one has been asked for since an audit covered it. */
  let unaudited = 0;
  let startMs = 500;

  async function live(death: Life['death'], first: number, kill?: { afterAudit: boolean; delayMs: number }) {
    const life: Life = { folder, seed, first, next: books.asked, retries: [...inDoubt], death };
    const child = spawn(process.execPath, [program.path, JSON.stringify(life)], {
      stdio: ['ignore', 'inherit', 'inherit', 'pipe'],
    });
    const [bornMs, exit] = [performance.now(), once(child, 'close')];
    const limit = setTimeout(() => child.kill('SIGTERM'), LIFE_LIMIT_MS);
    const killLater = (): unknown => setTimeout(() => child.kill('SIGKILL'), kill!.delayMs);
    if (kill?.afterAudit === false) killLater();
    try {
      for await (const line of createInterface(child.stdio[3] as Readable)) {
        // A kill may cut the last line short.
        if (!line.endsWith('}}') && !/^\{"\w+":\d+\}$/.test(line)) continue;
        const report = JSON.parse(line) as Report;
        if ('audit' in report) {
          books.check(report.audit, first);
          [unaudited, startMs] = [books.asked, performance.now() - bornMs];
          if (kill?.afterAudit) killLater();
        } else if ('asked' in report) {
          books.asked = Math.max(books.asked, report.asked + 1);
          unaudited = Math.min(unaudited, report.asked);
          if (transferOf(seed, report.asked).kind === 'keyed') inDoubt.add(report.asked);
        } else {
          books.answered.add(report.answered);
          inDoubt.delete(report.answered);
        }
      }
      const [status, signal] = await exit;
      if (death === 'none' ? status !== 0 : signal !== 'SIGKILL')
        throw new Error(`The silo ended with ${signal ?? `status ${status}`}.`);
    } finally {
      clearTimeout(limit);
      child.kill('SIGKILL');
    }
  }

  try {
    for (let fault = 0; fault < faults; fault++) {
      const step = DEATHS[fault % DEATHS.length];
      if (step === 'at random') await live('from outside', unaudited, { afterAudit: true, delayMs: draw(200) });
      else if (step === 'while starting')
        await live('from outside', unaudited, { afterAudit: false, delayMs: (startMs * (30 + draw(70))) / 100 });
      else await live({ step, commit: 1 + draw(200), microseconds: draw(1500) }, unaudited);
      log(`Kill ${fault + 1}, ${step}: ${books.answered.size} transfers answered.`);
    }
    await live('none', 0);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
  const unanswered = books.asked - books.answered.size;
  return `${faults} kills, ${books.answered.size} transfers answered and ${unanswered} cut off: none lost, none doubled, each timer fired once, and every balance right.`;
}
