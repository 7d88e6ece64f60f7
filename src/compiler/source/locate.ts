// Finds the file and line at which the user wrote a piece of a function, through any source map.

import { getLineInfo, parse, type Node } from 'acorn';
import { findNodeAt } from 'acorn-walk';
import { LRUCache } from 'lru-cache';
import { readFileSync, statSync } from 'node:fs';
import type { Debugger } from 'node:inspector';
import { SourceMap, type SourceMapPayload } from 'node:module';
import { fileURLToPath } from 'node:url';
import type { DeviceFunction } from '../../schema/actor.js';
import { Inspector } from './inspector.js';
import { sourceOf, type ParsedFunction } from './parse.js';
import { stubContentsOf } from './portable/stubs.js';

/** A piece of a function's syntax. */
export interface Site {
  readonly source: ParsedFunction;
  readonly node: Node;
  /** What a failure's message calls it, where the node's source would not say. */
  readonly name?: string;
}

/** Lines and columns count from zero. */
interface Position {
  readonly line: number;
  readonly column: number;
}

/** Where the user wrote something. */
export interface Origin extends Position {
  readonly file: string;
  /** The whole line, if the original source can be had. */
  readonly lineText: string | undefined;
}

/** A script as V8 ran it. */
type Script = Debugger.ScriptParsedEventDataType & { readonly text: string };

const LINE_BREAK = /\r\n|[\n\r\u2028\u2029]/g;

/** By V8's id. A script never changes, and fetching one takes the debugger, which slows the whole process. */
const scripts = new LRUCache<string, Script>({
  maxSize: 16 << 20,
  sizeCalculation: (script) => script.text.length + (script.sourceMapURL?.length ?? 0),
});

/** The file and line of each site, or undefined where they cannot be found. */
export function locate(sites: readonly Site[]): (Origin | undefined)[] {
  if (sites.some(({ source }) => stubContentsOf(source.fn))) return [];
  const starts = findStarts(sites.map(({ source }) => source.fn));
  return sites.map((site, i) => originOf(offsetOf(site), starts[i]));
}

/** How far into its function's source a site starts. */
export const offsetOf = ({ source, node }: Site): number => sourceOf(source.fn).length - (source.node.end - node.start);

export const originIn = (fn: DeviceFunction, offset: number): Origin | undefined =>
  originOf(offset, findStarts([fn])[0]);

/** Whether a function is declared by a statement, which its own source does not show. Undefined if that is unknown. */
export function isDeclaration(fn: DeviceFunction): boolean | undefined {
  const [start] = findStarts([fn]);
  if (!start) return undefined;
  const parseAs = (sourceType: 'script' | 'module'): Node | undefined =>
    attempt(() => parse(start.script.text, { ecmaVersion: 'latest', sourceType, allowReturnOutsideFunction: true }));
  const program = parseAs('module') ?? parseAs('script');
  const found = program && findNodeAt(program, start.offset, undefined, (type) => /^Function(Decl|Expr)/.test(type));
  return found && found.node.type === 'FunctionDeclaration';
}

/** Where a function's source starts in its script. */
interface Start {
  readonly script: Script;
  readonly offset: number;
}

function findStarts(functions: readonly DeviceFunction[]): (Start | undefined)[] {
  const find = (inspector: Inspector): (Start | undefined)[] => {
    const parsed = new Map<string, Debugger.ScriptParsedEventDataType>();
    inspector.on<Script>('Debugger.scriptParsed', (script) => parsed.set(script.scriptId, script));
    const fetch = (scriptId: string): Script | undefined => {
      if (parsed.size === 0) inspector.enableDebugger();
      if (!parsed.has(scriptId)) return undefined;
      const found = inspector.post<Debugger.GetScriptSourceReturnType>('Debugger.getScriptSource', { scriptId });
      const script = { ...parsed.get(scriptId)!, text: found.scriptSource };
      scripts.set(scriptId, script);
      return script;
    };
    return functions.map((fn) => {
      const location = inspector.internalProperty(fn, '[[FunctionLocation]]')?.value as Debugger.Location | undefined;
      const script = location && (scripts.get(location.scriptId) ?? fetch(location.scriptId));
      if (!script) return undefined;
      // V8 points at the parameters, so the function starts there or a little before.
      const line = location.lineNumber - script.startLine;
      const column = (location.columnNumber ?? 0) - (line === 0 ? script.startColumn : 0);
      const offset = script.text.lastIndexOf(sourceOf(fn), lineStart(script.text, line) + column);
      return offset < 0 ? undefined : { script, offset };
    });
  };
  return attempt(() => Inspector.with(find)) ?? [];
}

function originOf(offset: number, start: Start | undefined): Origin | undefined {
  if (!start?.script.url) return undefined;
  const { script } = start;
  const position = positionAt(script.text, start.offset + offset);
  return attempt(() => throughSourceMap(script, position)) ?? asRun(script, position);
}

function throughSourceMap(script: Script, { line, column }: Position): Origin | undefined {
  if (!script.sourceMapURL) return undefined;
  const inline = /^data:[^,]*?(;base64)?,(.*)/s.exec(script.sourceMapURL);
  const base = inline ? script.url : new URL(script.sourceMapURL, script.url).href;
  const json = !inline
    ? readSource(base)
    : inline[1]
      ? Buffer.from(inline[2], 'base64').toString()
      : decodeURIComponent(inline[2]);
  if (json === undefined) return undefined;
  const payload = JSON.parse(json) as SourceMapPayload;
  const entry = new SourceMap(payload).findEntry(
    line + script.startLine,
    column + (line === 0 ? script.startColumn : 0),
  );
  if (!('originalSource' in entry) || entry.originalSource === undefined) return undefined;

  const root = payload.sourceRoot ? payload.sourceRoot.replace(/\/?$/, '/') : '';
  // These are paths more often than URLs, so `#`, `?` and a bare `%` are part of the name.
  const reference = (root + entry.originalSource).replace(/[#?]|%(?![\da-f]{2})/gi, encodeURIComponent);
  const url = new URL(reference, base).href;
  const original = payload.sourcesContent?.[payload.sources.indexOf(entry.originalSource)] ?? readSource(url);
  return {
    file: fileOf(url),
    line: entry.originalLine,
    column: entry.originalColumn,
    lineText: original === undefined ? undefined : lineOf(original, entry.originalLine),
  };
}

/** The origin with no source map. The file may differ from what ran where a loader wrapped it or blanked types. */
function asRun(script: Script, { line, column }: Position): Origin {
  const ran = lineOf(script.text, line) ?? '';
  const written = lineOf(readSource(script.url) ?? '', line + script.startLine);
  const lineText = written && (ran.length === written.length || ran.endsWith(written)) ? written : ran;
  const wrapperLength = ran.length - lineText.length;
  return { file: fileOf(script.url), line: line + script.startLine, column: column - wrapperLength, lineText };
}

export function positionAt(text: string, offset: number): Position {
  const { line, column } = getLineInfo(text, offset);
  return { line: line - 1, column };
}

export const lineOf = (text: string, line: number): string | undefined => text.split(LINE_BREAK, line + 1)[line];

function lineStart(text: string, line: number): number {
  let passed = 0;
  for (const lineBreak of text.matchAll(LINE_BREAK)) {
    if (++passed === line) return lineBreak.index + lineBreak[0].length;
  }
  return 0;
}

const fileOf = (url: string): string => attempt(() => fileURLToPath(url)) ?? url;

/** Reads a source file, if it is a regular local file. A source map may name anything. */
const readSource = (url: string): string | undefined =>
  attempt(() => (statSync(new URL(url)).isFile() ? readFileSync(new URL(url), 'utf8') : undefined));

/** Returns undefined if `find` throws, so that a missing file or a broken map cannot hide the real error. */
function attempt<T>(find: () => T): T | undefined {
  try {
    return find();
  } catch {
    return undefined;
  }
}
