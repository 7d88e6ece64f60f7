import { url } from 'node:inspector';
import { runInNewContext, runInThisContext } from 'node:vm';
import { expect, test } from 'vitest';
import { Captures } from '../../../src/compiler/source/closure.js';

const lookup = (fn, name) => new Captures().lookup(fn, name);
const WEIGHTS = Float32Array.of(1, 2);

test('each closure has its own values, and objects come back as themselves', () => {
  const [a, b] = [2, 3n].map((factor) => () => [factor, WEIGHTS]);
  const captures = new Captures();
  expect(captures.lookup(a, 'factor')).toEqual({ value: 2 });
  expect(captures.lookup(b, 'factor')).toEqual({ value: 3n });
  expect(captures.lookup(a, 'WEIGHTS').value).toBe(WEIGHTS);
});

test('the innermost variable wins, even if it is undefined', () => {
  const fn = runInThisContext('{ const x = 1; (() => x); ((x, Math) => () => [x, Math])(-0) }');
  expect(lookup(fn, 'x')).toEqual({ value: -0 });
  expect(lookup(fn, 'Math')).toStrictEqual({ value: undefined });
});

test('script variables and globals are those of the realm of the function', () => {
  const fn = runInNewContext('const limit = 5; () => [limit, shared, Math]', { shared: 6 });
  expect(['limit', 'shared', 'Math'].map((name) => lookup(fn, name).value)).toEqual(fn());
  expect(lookup(fn, 'Math').value).not.toBe(Math);
  expect(lookup(() => process, 'process').value).toBe(process);
});

test('an undeclared name, and any name of a function with no scopes, is not found', () => {
  expect(lookup(() => 1, 'nowhere')).toBeUndefined();
  expect(lookup(Math.sin, 'Math')).toBeUndefined();
  expect(lookup(lookup.bind(null), 'Captures')).toBeUndefined();
});

test('a constant that is not initialised yet is undefined, and hides outer ones', () => {
  const fn = () => WEIGHTS;
  expect(lookup(fn, 'WEIGHTS')).toStrictEqual({ value: undefined });
  const WEIGHTS = 1;
  expect(lookup(fn, 'WEIGHTS')).toEqual({ value: 1 });
});

test('one instance reads a function once, and a new one reads it afresh', () => {
  let count = 1;
  const fn = () => count;
  const captures = new Captures();
  captures.lookup(fn, 'count');
  count = 2;
  expect(captures.lookup(fn, 'count')).toEqual({ value: 1 });
  expect(lookup(fn, 'count')).toEqual({ value: 2 });
});

test('it leaves no global and opens no port', () => {
  const before = Reflect.ownKeys(globalThis);
  lookup(() => WEIGHTS, 'WEIGHTS');
  expect(Reflect.ownKeys(globalThis)).toEqual(before);
  expect(url()).toBeUndefined();
});
