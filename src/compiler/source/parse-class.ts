// Reads a class's source for what `new` runs: the initialisers of its fields, and its constructor.

import type * as acorn from 'acorn';
import { getOrAdd } from '../maps.js';
import { parseClassSource, type ParsedFunction } from './parse.js';

export interface ParsedClass {
  /** Its node spans the class, and is a function that holds just the functions below. */
  readonly source: ParsedFunction;
  readonly node: acorn.ClassExpression;
  /** The fields of an instance in order, each with its initialiser as a method. */
  readonly fields: readonly { readonly definition: acorn.PropertyDefinition; readonly initialiser?: acorn.Function }[];
  readonly construct: acorn.Function | undefined;
}

type Parts = Pick<ParsedClass, 'fields' | 'construct'> & { readonly root: acorn.Function };

/** Nodes identify code from one pass over a kernel to the next, so each is made once. */
const parts = new WeakMap<acorn.Node, Parts>();

/** Returns undefined for anything but a class. */
export function parseClass(type: unknown): ParsedClass | undefined {
  const parsed = typeof type === 'function' ? parseClassSource(type) : undefined;
  if (!parsed) return undefined;
  const { root, fields, construct } = getOrAdd(parts, parsed.node, () => partsOf(parsed.node));
  return { source: { ...parsed, node: root }, node: parsed.node, fields, construct };
}

function partsOf(node: acorn.ClassExpression): Parts {
  const members = node.body.body;
  const fields = members
    .filter((member): member is acorn.PropertyDefinition => member.type === 'PropertyDefinition' && !member.static)
    .map((definition) => ({ definition, initialiser: definition.value ? methodGiving(definition.value) : undefined }));
  const construct = members.find(
    (member): member is acorn.MethodDefinition => member.type === 'MethodDefinition' && member.kind === 'constructor',
  )?.value;
  const expressions = [...fields.map(({ initialiser }) => initialiser), construct].filter((each) => each !== undefined);
  const root = methodGiving({ type: 'SequenceExpression', start: node.start, end: node.end, expressions });
  return { root, fields, construct };
}

const methodGiving = (body: acorn.Expression): acorn.FunctionExpression =>
  ({
    type: 'FunctionExpression',
    ...{ start: body.start, end: body.end },
    ...{ params: [], body, expression: true, async: false, generator: false },
  }) as unknown as acorn.FunctionExpression;
