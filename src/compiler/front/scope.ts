import type * as acorn from 'acorn';
import { ancestor } from 'acorn-walk';
import type { Region } from '../ir/builder.js';
import type { Cell } from './cell.js';
import type { Value } from './values.js';

/** What the syntax tree says about one declared name. */
export interface Declaration {
  readonly kind: 'var' | 'let' | 'const';
  reassigned: boolean;
  /** How many expressions assign it. */
  assignments?: number;
  /** An inner function uses it. */
  captured: boolean;
}

/** It has neither a value nor a cell until its declaration has run. */
export interface Binding {
  readonly declaration: Declaration;
  /** For a name that is never reassigned. With a cell too, the value holds only while its region is open. */
  value?: Value;
  region?: Region;
  cell?: Cell;
}

export interface Scope {
  readonly bindings: Map<string, Binding>;
  readonly parent: Scope | undefined;
}

export function findBinding(scope: Scope | undefined, name: string): Binding | undefined {
  for (; scope; scope = scope.parent) {
    const binding = scope.bindings.get(name);
    if (binding) return binding;
  }
  return undefined;
}

type Declarations = Map<acorn.Node, Map<string, Declaration>>;
type Path = readonly acorn.AnyNode[];

const analysed = new WeakMap<acorn.Node, Declarations>();

/** The names that a function, block, loop or switch inside `root` declares. */
export function declarationsIn(root: acorn.Node, node: acorn.Node): ReadonlyMap<string, Declaration> | undefined {
  let declarations = analysed.get(root);
  if (!declarations) analysed.set(root, (declarations = analyse(root)));
  return declarations.get(node);
}

const isFunction = (node: acorn.Node): boolean => node.type.includes('Function');
const isLexicalScope = (node: acorn.Node): boolean => /^(Block|Switch|For|ForOf|ForIn)Statement$/.test(node.type);

function analyse(root: acorn.Node): Declarations {
  const declarations: Declarations = new Map();
  const uses: { name: string; scopes: Path; assigns: boolean }[] = [];

  const declare = (owner: acorn.Node, name: string, kind: Declaration['kind']): void => {
    if (!declarations.has(owner)) declarations.set(owner, new Map());
    // A jump into a switch can pass a declaration by, so its value has to be a variable's.
    const reassigned = kind === 'var' || owner.type === 'SwitchStatement';
    if (!declarations.get(owner)!.has(name)) declarations.get(owner)!.set(name, { kind, reassigned, captured: false });
  };
  const use = (target: acorn.AnyNode, path: readonly acorn.Node[], assigns: boolean): void => {
    const scopes = (path as Path).filter((node) => isFunction(node) || isLexicalScope(node));
    for (const name of namesIn(target)) uses.push({ name, scopes, assigns });
  };
  const declareParameters = (node: acorn.Function): void => {
    for (const name of node.params.flatMap(namesIn)) declare(node, name, 'let');
  };

  ancestor(root, {
    VariableDeclaration(node, _, ancestors) {
      const owner = ancestors.findLast(node.kind === 'var' ? isFunction : isLexicalScope)!;
      for (const { id } of node.declarations) {
        for (const name of namesIn(id)) {
          if (node.kind === 'var') declare(ownerOfVar(owner as acorn.Function, name), name, 'var');
          else declare(owner, name, node.kind === 'let' ? 'let' : 'const');
        }
        if (node.kind === 'var') use(id, ancestors, true);
      }
    },
    FunctionDeclaration(node, _, ancestors) {
      declareParameters(node);
      if (node !== root && node.id) declare(ancestors.findLast(isLexicalScope)!, node.id.name, 'let');
    },
    FunctionExpression: declareParameters,
    ArrowFunctionExpression: declareParameters,
    AssignmentExpression: (node, _, ancestors) => use(node.left, ancestors, true),
    UpdateExpression: (node, _, ancestors) => use(node.argument, ancestors, true),
    ForOfStatement: (node, _, ancestors) => use(node.left, ancestors, true),
    Identifier: (node, _, ancestors) => use(node, ancestors, false),
  });

  for (const { name, scopes, assigns } of uses) {
    const depth = scopes.findLastIndex((node) => declarations.get(node)?.has(name));
    if (depth < 0) continue;
    const declaration = declarations.get(scopes[depth])!.get(name)!;
    declaration.reassigned ||= assigns;
    if (assigns) declaration.assignments = (declaration.assignments ?? 0) + 1;
    declaration.captured ||= scopes.findLastIndex(isFunction) > depth;
  }
  return declarations;
}

/** The defaults of parameters cannot see the variables of the body. */
const ownerOfVar = (fn: acorn.Function, name: string): acorn.Node =>
  fn.params.flatMap(namesIn).includes(name) ? fn : fn.body;

function namesIn(pattern: acorn.AnyNode | null): string[] {
  switch (pattern?.type) {
    case 'Identifier':
      return [pattern.name];
    case 'ArrayPattern':
      return pattern.elements.flatMap(namesIn);
    case 'ObjectPattern':
      return pattern.properties.flatMap((property) =>
        namesIn(property.type === 'Property' ? property.value : property),
      );
    case 'AssignmentPattern':
      return namesIn(pattern.left);
    case 'RestElement':
      return namesIn(pattern.argument);
    default:
      return [];
  }
}
