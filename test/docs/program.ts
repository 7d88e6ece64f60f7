// Each block is a module. A name that it uses and does not declare comes from the first of these that has it: an earlier
// block of its page, that page's givens, the givens of all pages, the library's values, a block of any other page, and
// the library's types.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import manifest from '../../package.json';
import { ROOT } from '../../scripts/tools.js';

const GIVENS = join(import.meta.dirname, 'givens.ts');
const ENTRIES = Object.entries(manifest.exports)
  .filter(([, { types }]) => types)
  .map(([path, { types }]) => [
    manifest.name + path.slice(1),
    join(ROOT, types.replace('dist', 'src').replace('.d', '')),
  ]);

const parse = (text) => ts.createSourceFile('', text, ts.ScriptTarget.Latest);
const parseFile = (path) => parse(readFileSync(path, 'utf8'));

/** The names that a node binds at the top of its module. */
function namesBoundBy(node) {
  if (!node) return [];
  if (ts.isIdentifier(node)) return [node.text];
  const { statements, declarationList, declarations, elements, importClause, namedBindings, name } = node;
  const parts = ts.isBlock(node) ? [] : (statements ?? declarations ?? elements);
  return (parts ?? [declarationList, importClause, namedBindings, name]).flatMap(namesBoundBy);
}

function modulesOf(blocks) {
  const declared = blocks.map(({ code }) => namesBoundBy(parse(code)));
  const offered = blocks.map((_, i) =>
    declared[i].map((name) => [name, `import { ${name}$ as ${name} } from './block-${i}.js';`]),
  );
  const givens = parseFile(GIVENS).statements.find(({ name }) => name?.text === 'Givens').members;
  const givenTo = (page) =>
    (givens.find(({ name }) => name.text === page)?.type.members ?? []).map(({ name: { text } }) => [
      text,
      `declare const ${text}: import('./givens.js').Givens['${page}']['${text}'];`,
    ]);
  const exports = ENTRIES.flatMap(([module, file]) =>
    parseFile(file).statements.flatMap(({ isTypeOnly, exportClause }) =>
      (exportClause?.elements ?? []).map((each) => ({
        module,
        name: each.name.text,
        isType: isTypeOnly || each.isTypeOnly,
      })),
    ),
  );

  return blocks.map(({ page, code }, position) => {
    // A block that shows its imports from an entry point has to show them all.
    const importOf = ({ module, name }) => [
      name,
      code.includes(`from '${module}'`) ? '' : `import { ${name} } from '${module}';`,
    ];
    const sources = [
      offered.filter((_, i) => i < position && blocks[i].page === page).reverse(),
      [givenTo(page), givenTo('*')],
      [exports.filter(({ isType }) => !isType).map(importOf)],
      offered.filter((_, i) => blocks[i].page !== page),
      [exports.map(importOf)],
    ].flat(2);
    const free = [...new Set(code.match(/[\w$]+/g))].filter((name) => !declared[position].includes(name));
    const prelude = free.map((name) => sources.find(([each]) => each === name)?.[1] ?? '');
    // A block that starts with a file's name can be imported by that name.
    const linked = code.replace(/'\.\/([\w.-]+)\.[jt]s'/g, (path, name) => {
      const found = blocks.findIndex((block) => block.page === page && block.file === `${name}.ts`);
      return found < 0 ? path : `'./block-${found}.js'`;
    });
    return `${prelude.join('')}\n${linked}\nexport { ${declared[position].map((name) => `${name} as ${name}$`)} };`;
  });
}

/** Type-checks the blocks in one program, and gives each one's errors. */
export function errorsIn(blocks) {
  const texts = new Map(modulesOf(blocks).map((text, i) => [join(import.meta.dirname, `block-${i}.ts`), text]));
  const { config } = ts.readConfigFile(join(ROOT, 'tsconfig.json'), ts.sys.readFile);
  const options = {
    ...ts.convertCompilerOptionsFromJson(config.compilerOptions, ROOT).options,
    paths: Object.fromEntries(ENTRIES.map(([module, file]) => [module, [file]])),
    // These are this project's taste, and not part of `strict`.
    verbatimModuleSyntax: false,
    noImplicitOverride: false,
  };
  const host = ts.createCompilerHost(options);
  host.readFile = (path) => texts.get(path) ?? ts.sys.readFile(path);
  host.fileExists = (path) => texts.has(path) || ts.sys.fileExists(path);
  const program = ts.createProgram([...texts.keys(), GIVENS], options, host);

  const errorsOf = (path, page, firstLine) => {
    const file = program.getSourceFile(path);
    return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map((error) => {
      const line = firstLine + file.getLineAndCharacterOfPosition(error.start).line;
      return `${page}:${line}: ${ts.flattenDiagnosticMessageText(error.messageText, '\n')}`;
    });
  };
  return {
    givens: errorsOf(GIVENS, 'test/docs/givens.ts', 1),
    blocks: [...texts.keys()].map((path, i) => errorsOf(path, blocks[i].page, blocks[i].line - 1)),
  };
}
