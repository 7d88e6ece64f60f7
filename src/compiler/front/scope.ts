// Finds the names that each scope in a function's syntax tree declares, and how they are used.

import type * as acorn from 'acorn';
import { ancestor } from 'acorn-walk';
import { getOrAdd } from '../maps.js';
import type { Refusal } from './mode.js';

/** What the syntax tree says about one declared name. */
export interface Declaration {
  readonly kind: 'var' | 'let' | 'const' | 'function';
  reassigned: boolean;
  /** How many expressions assign it. */
  assignments?: number;
  /** Whether an inner function uses it. */
  captured: boolean;
  /** Set on a `var` with a parameter's name, which starts with that parameter's value. */
  shadowsParameter?: boolean;
  /** For a `let` or `const` directly in a `case`: the rest of that case, where it is sure to have been declared. */
  certain?: { start: number; end: number };
}

type Path = readonly acorn.AnyNode[];

interface Names {
  /** The names that each function, block, loop or switch declares. */
  readonly declarations: Map<acorn.Node, Map<string, Declaration>>;
  /** The error for each identifier whose meaning depends on strict mode or on a switch's path. */
  readonly ambiguities: Map<acorn.Node, Refusal>;
}

const analysed = new WeakMap<acorn.Node, Names>();

export const namesOf = (root: acorn.Node): Names => getOrAdd(analysed, root, () => analyse(root));

const skippable = (name: string): Refusal => ({
  problem: `The switch can reach this without running the declaration of ${name}.`,
  remedy: 'Declare it before the switch.',
});

const hoistable = (name: string): Refusal => ({
  problem: `A block here declares a function ${name}, and outside strict mode this could mean that function.`,
  remedy: 'Declare the function with const, or rename it.',
});

const isFunction = (node: acorn.Node): boolean => node.type.includes('Function');
const isLexicalScope = (node: acorn.Node): boolean => /^(Block|Switch|For|ForOf|ForIn)Statement$/.test(node.type);

function analyse(root: acorn.Node): Names {
  const declarations: Names['declarations'] = new Map();
  const ambiguities = new Map<acorn.Node, Refusal>();
  const uses: { node: acorn.Identifier; scopes: Path; assigns: boolean }[] = [];
  /** Functions that are declared in an inner block, each with the body of the function around it. */
  const inBlocks: { name: string; body: acorn.AnyNode }[] = [];

  const declare = (owner: acorn.Node, name: string, kind: Declaration['kind']): Declaration => {
    const ofOwner = getOrAdd(declarations, owner, () => new Map());
    return getOrAdd(ofOwner, name, () => ({ kind, reassigned: kind === 'var', captured: false }));
  };
  const use = (target: acorn.AnyNode, path: readonly acorn.Node[], assigns: boolean): void => {
    const scopes = (path as Path).filter((node) => isFunction(node) || isLexicalScope(node));
    for (const node of identifiersIn(target)) uses.push({ node, scopes, assigns });
  };
  const declareParameters = (node: acorn.Function): void => {
    for (const name of node.params.flatMap(namesIn)) declare(node, name, 'let');
  };

  ancestor(root, {
    VariableDeclaration(node, _, ancestors) {
      const owner = ancestors.findLast(node.kind === 'var' ? isFunction : isLexicalScope)!;
      const parent = ancestors.at(-2)!;
      for (const { id } of node.declarations) {
        for (const name of namesIn(id)) {
          if (node.kind === 'var') {
            // The defaults of parameters cannot see the variables of the body.
            const { body, params } = owner as acorn.Function;
            declare(body, name, 'var').shadowsParameter = params.flatMap(namesIn).includes(name);
          } else {
            const declaration = declare(owner, name, node.kind === 'let' ? 'let' : 'const');
            if (parent.type === 'SwitchCase') declaration.certain = { start: id.start, end: parent.end };
          }
        }
        if (node.kind === 'var') use(id, ancestors, true);
      }
    },
    FunctionDeclaration(node, _, ancestors) {
      declareParameters(node);
      if (node === root || !node.id) return;
      const owner = ancestors.findLast(isLexicalScope)!;
      const { body } = ancestors.slice(0, -1).findLast(isFunction) as acorn.Function;
      declare(owner, node.id.name, 'function');
      if (owner !== body) inBlocks.push({ name: node.id.name, body });
    },
    FunctionExpression: declareParameters,
    ArrowFunctionExpression: declareParameters,
    AssignmentExpression: (node, _, ancestors) => use(node.left, ancestors, true),
    UpdateExpression: (node, _, ancestors) => use(node.argument, ancestors, true),
    ForOfStatement: (node, _, ancestors) => use(node.left, ancestors, true),
    Identifier: (node, _, ancestors) => use(node, ancestors, false),
  });

  for (const { node, scopes, assigns } of uses) {
    const { name } = node;
    const depth = scopes.findLastIndex((scope) => declarations.get(scope)?.has(name));
    const declaration = declarations.get(scopes[depth])?.get(name);
    // Sloppy mode also makes such a function a `var` of the body, unless a parameter, `let` or `const` has its name.
    const isReachedBy = ({ body }: (typeof inBlocks)[number]): boolean =>
      scopes.includes(body) &&
      (depth < scopes.indexOf(body) - 1 || (scopes[depth] === body && /var|function/.test(declaration!.kind)));
    if (inBlocks.some((each) => each.name === name && isReachedBy(each))) ambiguities.set(node, hoistable(name));
    if (!declaration) continue;
    const { certain } = declaration;
    if (certain && (node.start < certain.start || node.end > certain.end)) ambiguities.set(node, skippable(name));
    declaration.reassigned ||= assigns;
    if (assigns) declaration.assignments = (declaration.assignments ?? 0) + 1;
    declaration.captured ||= scopes.findLastIndex(isFunction) > depth;
  }
  return { declarations, ambiguities };
}

const namesIn = (pattern: acorn.AnyNode): string[] => identifiersIn(pattern).map(({ name }) => name);

function identifiersIn(pattern: acorn.AnyNode | null): acorn.Identifier[] {
  switch (pattern?.type) {
    case 'Identifier':
      return [pattern];
    case 'ArrayPattern':
      return pattern.elements.flatMap(identifiersIn);
    case 'ObjectPattern':
      return pattern.properties.flatMap((property) =>
        identifiersIn(property.type === 'Property' ? property.value : property),
      );
    case 'AssignmentPattern':
      return identifiersIn(pattern.left);
    case 'RestElement':
      return identifiersIn(pattern.argument);
    default:
      return [];
  }
}
