import { encode } from '../../grains/encoding.js';
import type { GrainValue } from './requests.js';

export function encodeThrown(thrown: unknown): Uint8Array {
  try {
    return encode(thrown, 'An error');
  } catch (refusal) {
    return encode(refusal, 'An error');
  }
}

export const failure = (thrown: unknown): GrainValue => ({ outcome: encodeThrown(thrown), hasFailed: true });

export async function outcomeOf(label: string, result: Promise<unknown>): Promise<GrainValue> {
  try {
    return { outcome: encode(await result, label, true), hasFailed: false };
  } catch (thrown) {
    return failure(thrown);
  }
}
