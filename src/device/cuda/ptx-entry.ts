import type { NativeSource } from '../backend.js';
import { codeOnly, requireSignature, sourceError, type RealParameter } from '../native/signature.js';

const ENTRIES = /\.entry\s+([\w$%]+)\s*(?:\(([^()]*)\))?/g;

/** Throws unless the PTX has the entry, and that takes what is declared. */
export function checkPtxEntry(source: NativeSource): void {
  const entries = [...codeOnly(source.text).matchAll(ENTRIES)];
  const lists = entries.filter(([, name]) => name === source.entry).map(([, , list = '']) => list);
  if (lists.length === 0) {
    const names = entries.slice(0, 10).map(([, name]) => name);
    const problem = `There is no entry ${source.entry}. The entries are: ${names.join(', ') || 'none'}.`;
    throw sourceError(source, `${source.fileName}: error: ${problem}`);
  }
  // An entry may be declared before it is defined.
  for (const list of lists) requireSignature(source, list.trim() ? list.split(',').map(parameterOf) : []);
}

function parameterOf(declaration: string): RealParameter {
  const [text, kind, bits] = /\.([bsuf])(8|16|32|64)\b/.exec(declaration) ?? [];
  if (!text || declaration.includes('[')) return { text: declaration.trim() };
  if (/\.ptr\b/.test(declaration)) return { text: 'a pointer', pointer: 'any' };
  const value = { bytes: Number(bits) / 8, isFloat: kind === 'b' ? undefined : kind === 'f' };
  return { text, value, pointer: value.bytes === 8 && kind !== 'f' ? 'any' : undefined };
}
