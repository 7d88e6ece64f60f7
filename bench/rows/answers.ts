// Transfers between a million accounts, each of which could be refused and none of which is.
import { actor, dense, f64, startSilo, u32 } from 'gpu-actors';
import { millionsPerSecond, requireReplies } from '../measure.js';
import type { Row, Setting, Trial } from '../row.js';
import { scramble } from '../workload.js';

const LIMIT = 1e15;

async function transfers(setting: Setting, isAnswered: boolean): Promise<Required<Trial>> {
  const { actors, sends } = setting.sizes;
  const amount = { args: { amount: f64 } };
  const Account = actor('Account', {
    key: dense(actors),
    state: { balance: f64 },
    messages: { transfer: { args: { to: u32, amount: f64 } }, credit: amount, refund: amount },
  });
  const accounts = Account.implement({
    transfer({ state, send }, { to, amount }) {
      state.balance -= amount;
      if (isAnswered) send(Account, to).credit({ amount }, { onError: { refund: { amount } } });
      else send(Account, to).credit({ amount });
    },
    credit({ state }, { amount }) {
      if (state.balance + amount > LIMIT) throw new Error('over the limit');
      state.balance += amount;
    },
    refund: ({ state }, { amount }) => void (state.balance += amount),
  });
  const silo = await startSilo({ actors: [accounts], device: setting.device });
  setting.defer(() => silo.stop());

  const from = new Uint32Array(sends).map((_, row) => scramble(2 * row) % actors);
  const to = from.map((_, row) => scramble(2 * row + 1) % actors);
  const amounts = Float64Array.from(from, (_, row) => 1 + (row % 100));
  const balances = new Float64Array(actors);
  return {
    run: () => millionsPerSecond(sends, () => silo.many(Account, from).transfer({ to, amount: amounts })),
    async check() {
      amounts.forEach((each, row) => ((balances[from[row]] -= each), (balances[to[row]] += each)));
      const { keys, state } = await silo.scan(Account);
      requireReplies(
        'The silo',
        state.balance,
        Float64Array.from(keys, (key) => balances[key]),
      );
    },
  };
}

export const ANSWER_ROWS = (['cuda', 'cpu'] as const).map((device): Row => ({
  device,
  measure: 'transfers with onError',
  unit: 'M/s',
  subject: (setting) => transfers(setting, true),
  baseline: {
    name: 'a plain send',
    description: 'The same transfers, with no answer asked for.',
    start: (setting) => transfers(setting, false),
  },
  goal: ['at least', 0.7],
}));
