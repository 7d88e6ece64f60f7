import { Command } from 'commander';
import type { Finding } from './findings.js';
import { repeated } from './flags.js';
import { EXIT, output, print } from './output.js';

export const doctorCommand = new Command('doctor')
  .description('say what was found, what is missing and how to get it, and run a self-test on each device')
  .option('--device <name>', 'test only this device, which has to work; may be repeated', repeated)
  .action(async ({ device }: { device?: string[] }) => {
    const { examine } = await import('./findings.js');
    const findings: Finding[] = [];
    for await (const finding of examine(device)) {
      findings.push(finding);
      // Each is printed at once, so that if a driver crashes the process, the output shows how far it got.
      if (!output.isJson) print({}, [`${finding.status.padEnd(8)} ${finding.subject.padEnd(10)} ${finding.message}`]);
    }
    const ok = findings.every(({ status }) => status !== 'failed');
    print({ ok, findings }, ['', ok ? 'Ready. Anything that is missing is optional.' : 'Not ready. Mend what failed.']);
    if (!ok) process.exitCode = EXIT.failed;
  });
