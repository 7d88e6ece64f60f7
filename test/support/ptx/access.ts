// Loads, stores and atomics. Lanes take turns, so every access is indivisible and memory is sequentially consistent.
import { ARITHMETIC } from './arithmetic.js';
import { FIXED_SLOTS, type Lane, type Operation } from './lane.js';
import { BASES, type Access } from './memory.js';

/** Moves data between `view` and the slots `d` (the result), `b` and `c` (the operands after the address). */
type Transfer = (view: DataView, at: number, lane: Lane, d: number, b: number, c: number) => void;

const load32: Transfer = (view, at, { s32 }, d) => (s32[d] = view.getInt32(at, true));
const load64: Transfer = (view, at, { s32 }, d) => {
  s32[d] = view.getInt32(at, true);
  s32[d + 1] = view.getInt32(at + 4, true);
};

const LOADS: Record<string, Transfer> = {
  s8: (view, at, { s32 }, d) => (s32[d] = view.getInt8(at)),
  u8: (view, at, { s32 }, d) => (s32[d] = view.getUint8(at)),
  s16: (view, at, { s32 }, d) => (s32[d] = view.getInt16(at, true)),
  u16: (view, at, { s32 }, d) => (s32[d] = view.getUint16(at, true)),
  32: load32,
  64: load64,
};

const STORES: Record<string, Transfer> = {
  8: (view, at, { s32 }, _d, b) => view.setInt8(at, s32[b]),
  16: (view, at, { s32 }, _d, b) => view.setInt16(at, s32[b], true),
  32: (view, at, { s32 }, _d, b) => view.setInt32(at, s32[b], true),
  64: (view, at, { s32 }, _d, b) => {
    view.setInt32(at, s32[b], true);
    view.setInt32(at + 4, s32[b + 1], true);
  },
};

/** Atomics work in the slot `none`, which no instruction reads a value from. */
const WORK = FIXED_SLOTS.none;

function atomic(name: string, type: string, space: string): Transfer {
  const bits = type.slice(1);
  const sum = type === 'f32' && space === 'global' ? 'add.ftz.f32' : `add.${type.replace('u', 's')}`;
  const [load, store, move] = [LOADS[bits], STORES[bits], ARITHMETIC.get(`mov.b${bits}`)!];
  const combine = ARITHMETIC.get(name === 'add' ? sum : `${name}.b${bits}`);
  const update: Operation =
    combine ??
    ((lane, d, old, b, c) => {
      const expected = lane.s32[old] === lane.s32[b] && (bits === '32' || lane.s32[old + 1] === lane.s32[b + 1]);
      move(lane, d, name === 'exch' ? b : expected ? c : old, 0, 0);
    });
  return (view, at, lane, d, b, c) => {
    load(view, at, lane, WORK, 0, 0);
    update(lane, WORK, WORK, b, c);
    load(view, at, lane, d, 0, 0);
    store(view, at, lane, 0, WORK, 0);
  };
}

const STRONG = String.raw`\.(?:relaxed\.(?:gpu|sys)|acquire\.gpu)\.(?:global|shared)`;
const TYPE = '(?:[su](?:8|16|32|64)|f32|f64)';
const ACCESS = new RegExp(
  [
    String.raw`^ld(?:\.(?:global|global\.nc|shared|local)|${STRONG})\.${TYPE}$`,
    String.raw`^st(?:\.(?:global|shared|local)|(?!\.acquire)${STRONG})\.${TYPE}$`,
    String.raw`^atom${STRONG}\.(?:add\.[uf]|(?:and|or|xor|exch|cas)\.b)(?:32|64)$`,
  ].join('|'),
);

const decoded = new Map<string, ReturnType<typeof decodeAfresh>>();

/** The operation takes the address's register as `a`. Nothing comes back for an opcode that is no known access. */
export function decodeAccess(opcode: string, displacement: number): ReturnType<typeof decodeAfresh> {
  const key = `${opcode} ${displacement}`;
  if (!decoded.has(key)) decoded.set(key, decodeAfresh(opcode, displacement));
  return decoded.get(key);
}

function decodeAfresh(opcode: string, displacement: number): { run: Operation; weak: boolean } | undefined {
  if (!ACCESS.test(opcode)) return undefined;
  const parts = opcode.split('.');
  const [kind, type] = [parts[0], parts.at(-1)!];
  const bits = type.slice(1);
  const weak = parts[1] !== 'relaxed' && parts[1] !== 'acquire';
  const cached = parts.includes('nc');
  const access: Access = { bytes: Number(bits) / 8, reads: kind !== 'st', writes: kind !== 'ld', weak, cached };
  const name = parts[weak ? 1 : 3];
  const transfer =
    kind === 'ld' ? (LOADS[type] ?? LOADS[bits]) : kind === 'st' ? STORES[bits] : atomic(parts.at(-2)!, type, name);

  const [isShared, isLocal] = [name === 'shared', name === 'local'];
  const run: Operation = (lane, d, a, b, c) => {
    const { s32, environment } = lane;
    const address = (s32[a + 1] >>> 0) * 2 ** 32 + (s32[a] >>> 0) + displacement;
    if ((s32[a] + displacement) & (access.bytes - 1)) throw new Error(`Misaligned address 0x${address.toString(16)}`);
    const { global, shared, constant } = environment;
    const space = isShared
      ? shared
      : isLocal
        ? lane.local
        : cached && address >= BASES.constant && address < 2 * BASES.constant
          ? constant
          : global;
    const { view, start } = space.locate(address, access, lane.index);
    transfer(view, address - start, lane, d, b, c);
  };
  return { run, weak };
}
