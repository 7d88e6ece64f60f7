import type * as acorn from 'acorn';
import { ancestor } from 'acorn-walk';
import type { Cell } from './cell.js';
import type { Value } from './values.js';

/** What the syntax tree says about one declared name. */
export interface Declaration {
  readonly kind: 'var' | 'let' | 'const';
  reassigned: boolean;
  /** An assignment can run many times in the variable's life, being inside a loop or an inner function. */
  repeatedly: boolean;
}

/** A name that is never reassigned needs no cell. It has neither until its declaration has run. */
export interface Binding {
  readonly declaration: Declaration;
  value?: Value;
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
const isLoop = (node: acorn.Node): boolean => /^(For|While|DoWhile)/.test(node.type);
const isLexicalScope = (node: acorn.Node): boolean => /^(Block|Switch|For|ForOf|ForIn)Statement$/.test(node.type);

function analyse(root: acorn.Node): Declarations {
  const declarations: Declarations = new Map();
  const assignments: [name: string, path: Path][] = [];

  const declare = (owner: acorn.Node, name: string, kind: Declaration['kind']): void => {
    if (!declarations.has(owner)) declarations.set(owner, new Map());
    // A jump into a switch can pass a declaration by, so its value has to be a variable's.
    const reassigned = kind === 'var' || owner.type === 'SwitchStatement';
    if (!declarations.get(owner)!.has(name))
      declarations.get(owner)!.set(name, { kind, reassigned, repeatedly: false });
  };
  const assign = (target: acorn.AnyNode, path: Path): void => {
    for (const name of namesIn(target)) assignments.push([name, [...path]]);
  };
  const declareParameters = (node: acorn.Function): void => {
    for (const name of node.params.flatMap(namesIn)) declare(node, name, 'let');
  };

  ancestor(root, {
    VariableDeclaration(node, _, ancestors) {
      const owner = ancestors.findLast(node.kind === 'var' ? isFunction : isLexicalScope)!;
      for (const { id } of node.declarations) {
        for (const name of namesIn(id))
          declare(owner, name, node.kind === 'var' || node.kind === 'let' ? node.kind : 'const');
        if (node.kind === 'var') assign(id, ancestors as Path);
      }
    },
    FunctionDeclaration(node, _, ancestors) {
      declareParameters(node);
      if (node !== root && node.id) declare(ancestors.findLast(isLexicalScope)!, node.id.name, 'let');
    },
    FunctionExpression: declareParameters,
    ArrowFunctionExpression: declareParameters,
    AssignmentExpression: (node, _, ancestors) => assign(node.left, ancestors as Path),
    UpdateExpression: (node, _, ancestors) => assign(node.argument, ancestors as Path),
    ForOfStatement: (node, _, ancestors) => assign(node.left, ancestors as Path),
  });

  for (const [name, path] of assignments) {
    const depth = path.findLastIndex((node) => declarations.get(node)?.has(name));
    if (depth < 0) continue;
    const declaration = declarations.get(path[depth])!.get(name)!;
    declaration.reassigned = true;
    declaration.repeatedly ||=
      path[depth].type === 'ForStatement' || path.slice(depth + 1).some((node) => isLoop(node) || isFunction(node));
  }
  return declarations;
}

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
