import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';

const HEADING =
  '// The public API, with every type that it mentions. `npm run api` rewrites this, and a test compares it.';

/** Each entry point of the package in a folder, and the file of its types. */
function entriesOf(folder: string): [name: string, file: string][] {
  const { name, exports } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')) as {
    name: string;
    exports: Record<string, { types?: string }>;
  };
  return Object.entries(exports).flatMap(([path, { types }]) =>
    types ? [[name + path.slice(1), join(folder, types)]] : [],
  );
}

/** Lists what a built package exports, and then the declarations, with no comments and no trace of their files. */
export function apiReport(folder: string): string {
  const entries = entriesOf(folder);
  // Names only have to be followed within the package, so no library is loaded.
  const options = { module: ts.ModuleKind.NodeNext, noLib: true, types: [] };
  const program = ts.createProgram({ rootNames: entries.map(([, file]) => file), options });
  const checker = program.getTypeChecker();
  const original = (symbol: ts.Symbol): ts.Symbol =>
    symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;

  const exported = new Set<ts.Symbol>();
  const lists = entries.map(([name, file]) => {
    const symbols = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)!)!);
    for (const symbol of symbols) exported.add(original(symbol));
    const names = symbols.map(
      (symbol) => `${original(symbol).flags & ts.SymbolFlags.Value ? '' : 'type '}${symbol.name}`,
    );
    return [`// ${name}`, ...names.sort()].join('\n');
  });

  const isOwn = (node: ts.Node): boolean => !program.isSourceFileFromExternalLibrary(node.getSourceFile());
  const declarationsOf = (symbol: ts.Symbol): ts.Node[] =>
    (symbol.declarations ?? []).filter(
      (node) => isOwn(node) && (ts.isVariableDeclaration(node) || (node.parent && ts.isSourceFile(node.parent))),
    );
  const reached = new Set(exported);
  function follow(node: ts.Node): void {
    const symbol = ts.isIdentifier(node) && checker.getSymbolAtLocation(node);
    if (symbol && declarationsOf(original(symbol)).length > 0) reached.add(original(symbol));
    ts.forEachChild(node, follow);
  }
  for (const symbol of reached) declarationsOf(symbol).forEach(follow);

  const printer = ts.createPrinter({ removeComments: true, newLine: ts.NewLineKind.LineFeed });
  const textOf = (node: ts.Node): string =>
    printer
      .printNode(ts.EmitHint.Unspecified, node, node.getSourceFile())
      .replace(/^(export )?(declare )?/, ts.isVariableDeclaration(node) ? 'const ' : '')
      .replace(/import\(["']\..*?\)\./g, '');
  const section = (title: string, symbols: ts.Symbol[]): string[] => {
    const texts = symbols.map((symbol) => `${symbol.name} ${declarationsOf(symbol).map(textOf).join('\n')}`).sort();
    return [title, ...texts.map((text) => text.slice(text.indexOf(' ') + 1))];
  };
  const hidden = [...reached].filter((symbol) => !exported.has(symbol));
  const parts = [HEADING, ...lists, ...section('// Exported', [...exported]), ...section('// Not exported', hidden)];
  return `${parts.join('\n\n')}\n`;
}
