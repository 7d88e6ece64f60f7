// LMDB maps its file and trusts it: a short file raises SIGBUS, a wrong offset SIGSEGV, and a wrong key hides entries.
// So this checks the file with plain reads before LMDB sees it. It knows LMDB's data version 2, on 64-bit machines.

import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { damaged } from '../errors.js';
import { requireIntact } from './checksum.js';

export const PAGE_BYTES = 4096;

const [MAGIC, DATA_VERSION] = [0xbeefc0de, 2];
const [BRANCH, LEAF, OVERFLOW, META_PAGE] = [1, 2, 4, 8];
// The offsets of fields in LMDB's structures.
const PAGE = { number: 0, transaction: 8, kind: 18, lower: 20, upper: 22, span: 20, bytes: 24 };
const META = { magic: 24, version: 28, mapBytes: 40, free: 48, main: 96, lastPage: 144, transaction: 152 };
const TREE = { pageBytes: 0, flags: 4, depth: 6, entries: 32, root: 40 };
const NODE = { size: 0, flags: 4, keyBytes: 6, bytes: 8 };
const [INTEGER_KEYS, VERSIONED, TREE_FLAGS] = [0x08, 0x100, 0x7e];
const MAX_DEPTH = 32;
const MAX_MAP_BYTES = 2 ** 46;

const longAt = (bytes: Buffer, at: number): number => bytes.readInt32LE(at + 4) * 2 ** 32 + bytes.readUInt32LE(at);

interface Tree {
  compare(a: Buffer, b: Buffer): number;
  visit(key: Buffer, value: Buffer): void;
}

/** Reads every page in use. It throws `STORAGE_DAMAGED` unless LMDB can safely use them, and each value matches its checksum. */
export function checkFile(path: string): void {
  const file = openSync(path, 'r');
  try {
    checkOpenFile(file, path);
  } catch (error) {
    throw error instanceof RangeError ? damaged(`${path} has an offset that points outside its page`) : error;
  } finally {
    closeSync(file);
  }
}

/** Checks the two headers and the root that the newer one names, and then both trees. */
function checkOpenFile(file: number, path: string): void {
  /** 1 for each page that has been read, since no page may be reached twice. */
  const used = new Uint8Array(Math.floor(fstatSync(file).size / PAGE_BYTES));
  const metas = [0, 1].map((number) => read(number, 1, META_PAGE));
  const [even, odd] = metas.map((meta) => longAt(meta, META.transaction));
  // Commits write the two headers in turn. If the newer one's number were wrong, LMDB would quietly go back a commit.
  ensure(even % 2 === 0 && (odd === 0 ? even === 0 : Math.abs(even - odd) === 1), 0);
  metas.forEach((meta, number) => {
    const mapBytes = longAt(meta, META.mapBytes);
    ensure(meta.readUInt32LE(META.magic) === MAGIC && meta.readUInt32LE(META.version) === DATA_VERSION, number);
    ensure(meta.readUInt32LE(META.free + TREE.pageBytes) === PAGE_BYTES, number);
    ensure(mapBytes >= longAt(meta, META.lastPage) * PAGE_BYTES && mapBytes < MAX_MAP_BYTES, number);
    ensure(meta.readUInt16LE(META.free + TREE.flags) === INTEGER_KEYS, number);
    ensure((meta.readUInt16LE(META.main + TREE.flags) & (TREE_FLAGS | ~VERSIONED)) === 0, number);
  });
  const [newer, older] = odd > even ? metas.toReversed() : metas;
  const lastPage = longAt(newer, META.lastPage);
  ensure(lastPage >= Math.max(1, longAt(older, META.lastPage)), 0);
  // Each commit writes a new root, so this finds an older header whose number has been damaged into a newer one.
  const root = longAt(newer, META.main + TREE.root);
  if (root >= 0) {
    ensure(longAt(read(root, 1, BRANCH | LEAF), PAGE.transaction) === Math.max(even, odd), root);
    used[root] = 0;
  }

  const freeLists: Buffer[] = [];
  checkTree(META.main, {
    compare: Buffer.compare,
    visit: (key, value) => requireIntact(key, value.subarray(8), value.readDoubleLE(0)),
  });
  checkTree(META.free, {
    compare: (a, b) => longAt(a, 0) - longAt(b, 0),
    visit: (_, value) => freeLists.push(value),
  });
  ensure(used.lastIndexOf(1) <= lastPage, 0);
  for (const list of freeLists) checkFreeList(list);

  /** A page that is both free and in use would be overwritten. A negative item is the length of the next one's run. */
  function checkFreeList(list: Buffer): void {
    for (let item = 1, count = longAt(list, 0); item <= count; item++) {
      const value = longAt(list, 8 * item);
      if (value === 0) continue;
      const [first, span] = value < 0 ? [longAt(list, 8 * ++item), -value] : [value, 1];
      const isFree = first >= 2 && first + span - 1 <= lastPage;
      ensure(isFree && !used.subarray(first, first + span).includes(1), first);
    }
  }

  function checkTree(at: number, tree: Tree): void {
    const [root, depth] = [longAt(newer, at + TREE.root), newer.readUInt16LE(at + TREE.depth)];
    ensure(depth <= MAX_DEPTH && (root === -1) === (depth === 0), 0);
    const entries = root === -1 ? 0 : checkPage(tree, root, depth);
    ensure(entries === longAt(newer, at + TREE.entries), 0);
  }

  /** Gives how many entries are under a page, whose keys have to lie from `low` up to `high`. */
  function checkPage(tree: Tree, number: number, depth: number, low?: Buffer, high?: Buffer): number {
    const page = read(number, 1, depth > 1 ? BRANCH : LEAF);
    const [lower, upper] = [page.readUInt16LE(PAGE.lower), page.readUInt16LE(PAGE.upper)];
    ensure(lower > 0 && lower % 2 === 0 && lower <= upper, number);
    ensure(longAt(page, PAGE.transaction) <= longAt(newer, META.transaction), number);
    const nodes = Array.from({ length: lower / 2 }, (_, i) => {
      const at = PAGE.bytes + page.readUInt16LE(PAGE.bytes + 2 * i);
      const end = at + NODE.bytes + page.readUInt16LE(at + NODE.keyBytes);
      ensure(at >= PAGE.bytes + upper && end <= PAGE_BYTES, number);
      return { at, end, key: depth > 1 && i === 0 ? low : page.subarray(at + NODE.bytes, end) };
    });
    return nodes.reduce((entries, { at, end, key }, i) => {
      const next = nodes[i + 1]?.key ?? high;
      ensure(!key || ((!low || tree.compare(low, key) <= 0) && (!next || tree.compare(key, next) < 0)), number);
      if (depth > 1) return entries + checkPage(tree, page.readUIntLE(at, 6), depth - 1, key, next);
      tree.visit(key!, valueOf(page, at, end, number));
      return entries + 1;
    }, 0);
  }

  function valueOf(page: Buffer, node: number, at: number, number: number): Buffer {
    const [size, flags] = [page.readUInt32LE(node + NODE.size), page.readUInt16LE(node + NODE.flags)];
    ensure(flags === 1 || (flags === 0 && at + size <= PAGE_BYTES), number);
    if (flags === 0) return page.subarray(at, at + size);
    const [first, span] = [longAt(page, at), longAt(page, at + 16)];
    const pages = read(first, span, OVERFLOW);
    ensure(pages.readUInt32LE(PAGE.span) === span && PAGE.bytes + size <= pages.length, first);
    ensure(longAt(page, at + 8) <= longAt(newer, META.transaction), number);
    return pages.subarray(PAGE.bytes, PAGE.bytes + size);
  }

  function read(number: number, span: number, kinds: number): Buffer {
    if (number + span > used.length) throw damaged(`${path} ends before its page ${number + span - 1}`);
    ensure(number >= 0 && span > 0 && !used.subarray(number, number + span).includes(1), number);
    used.fill(1, number, number + span);
    const pages = Buffer.allocUnsafe(span * PAGE_BYTES);
    ensure(readSync(file, pages, 0, pages.length, number * PAGE_BYTES) === pages.length, number);
    const kind = pages.readUInt16LE(PAGE.kind);
    ensure(longAt(pages, PAGE.number) === number && kind !== 0 && (kind & ~kinds) === 0, number);
    return pages;
  }

  function ensure(holds: boolean, page: number): void {
    if (!holds) throw damaged(`page ${page} of ${path} is not as it was written`);
  }
}
