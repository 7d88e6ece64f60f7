import { randomBytes } from 'node:crypto';

/** Where ids and jitter come from. A simulation passes a seeded one, so that a failure can be replayed. */
export interface Random {
  bytes(count: number): Buffer;
}

export const systemRandom: Random = { bytes: randomBytes };

/** A whole number from 0 up to `bound`, which is at most 2³² so that all are as good as equally likely. */
export const randomBelow = (random: Random, bound: number): number => random.bytes(6).readUIntLE(0, 6) % bound;

/** 36 characters that nothing else has. */
export const randomId = (random: Random): string => random.bytes(18).toString('hex');
