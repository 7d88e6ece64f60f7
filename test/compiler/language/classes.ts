import { mix } from './helpers.js';

const GAIN = 3;

class Vector {
  static origin = new Vector(0, 0);
  scale = GAIN;
  twice = this.scale * 2;
  declare x;
  declare y;

  constructor(x, y = x + 1) {
    this.x = x;
    this.y = y;
  }

  static along(x) {
    return new this(x, 0);
  }

  get size() {
    return Math.abs(this.x) + Math.abs(this.y);
  }

  set size(size) {
    [this.x, this.y] = [size, 0];
  }

  plus({ x, y }) {
    return new Vector(this.x + x, this.y + y);
  }
}

export function fieldsMethodsAndAccessors(x) {
  const [v, w] = [new Vector(x).plus(Vector.along(2)), new Vector(1, x)];
  w.size += 2;
  return mix(v.size, v.twice, w.x, w.y, Vector.origin.plus(v).y, { ...v }.size ?? -1, v.constructor === Vector);
}

export function keptAcrossIterations(x) {
  let sum = new Vector(0, 0);
  for (let i = 0; i < x; i++) sum = sum.plus(new Vector(i));
  return sum.size;
}

class Stack {
  items = [];
  last = null;
  add = (item) => this.items.push((this.last = item));

  get top() {
    return this.items.at(-1);
  }
}

export function eachInstanceHasItsOwnFields(x) {
  const stacks = [new Stack(), new Stack()];
  for (let i = 0; i <= x; i++) stacks[i % 2].add(i * i);
  return mix(stacks[0].top, stacks[1].last ?? -1, stacks[1].items.length);
}

class Either {
  value = 1;

  constructor(other) {
    if (other) return other;
    Object.assign(this, { value: 2 });
  }
}

export const constructorThatReturns = (x) => new Either(x > 3 ? { value: x } : null).value;
