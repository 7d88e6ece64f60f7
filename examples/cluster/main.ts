// Starts NATS and three silos on this machine, and kills one of those while payments are being made.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'gpu-actors';
import { LocalNats } from '../../scripts/nats.js';
import { Account, isClosed } from './actors.js';

const [ACCOUNTS, PAYMENTS_PER_CALL, CALLS_PER_STAGE] = [100_000, 20_000, 5];

const grouped = (count: number): string => count.toLocaleString('en-US');

let seed = 1;
const column = (below: number): Uint32Array =>
  new Uint32Array(PAYMENTS_PER_CALL).map(() => ((seed = Math.imul(seed, 1664525) + 1013904223) >>> 8) % below);

console.log('Starting three NATS servers and three silos.');
await using nats = await LocalNats.start();
const silos = [1, 2, 3].map(() => fork(new URL('silo.ts', import.meta.url), nats.servers));
try {
  const failures = silos.map((silo) => once(silo, 'exit').then(() => 'failed'));
  if ((await Promise.race([Promise.all(silos.map((silo) => once(silo, 'message'))), ...failures])) === 'failed')
    throw new Error('A silo could not start.');
  await using client = await connect({ cluster: { servers: nats.servers } });

  let [answered, refused] = [0, 0];
  async function pay(): Promise<void> {
    const startMs = performance.now();
    const to = column(ACCOUNTS);
    await client.many(Account, column(ACCOUNTS)).pay({ to, amount: column(100) });
    refused += to.filter(isClosed).length;
    answered += PAYMENTS_PER_CALL;
    console.log(
      `${grouped(answered).padStart(9)} payments, the last ${grouped(PAYMENTS_PER_CALL)} in ${grouped(Math.round(performance.now() - startMs))} ms`,
    );
  }

  for (let call = 0; call < CALLS_PER_STAGE; call++) await pay();
  const paying = pay();
  console.log('Killing a silo in the middle of a call. The others wait out its lease, and take its shards.');
  silos[0].kill('SIGKILL');
  await paying;
  for (let call = 0; call < CALLS_PER_STAGE; call++) await pay();

  const made = await client.sum(Account, ({ state }) => state.payments);
  const refunds = await client.sum(Account, ({ state }) => state.refunds);
  console.log(`${grouped(refused)} payments went to closed accounts, and ${grouped(refunds)} came back.`);
  const total = await client.sum(Account, ({ state }) => state.balance);
  console.log(
    `${grouped(answered)} payments were answered and ${grouped(made)} were made. The balances add up to ${total}.`,
  );
} finally {
  for (const silo of silos) silo.kill();
}
