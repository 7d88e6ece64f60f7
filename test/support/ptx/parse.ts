// Reads PTX laid out as the emitter lays it out, with one statement or label on each line.

export interface Statement {
  /** The line's number and text, for messages. */
  readonly source: string;
  /** Such as `%p1` or `!%p1`. */
  readonly guard: string | undefined;
  readonly opcode: string;
  /** Without the brackets of addresses and the parentheses of calls. */
  readonly operands: readonly string[];
  /** What is added to the operand that is an address. */
  readonly displacement: number;
}

export interface Routine {
  /** A function's result and then its parameters, or the entry's parameters. */
  readonly formals: readonly string[];
  /** How many registers are declared with each prefix. */
  readonly registers: Map<string, number>;
  readonly statements: Statement[];
  /** The position of the statement that each label stands before. */
  readonly labels: Map<string, number>;
}

export interface Syntax {
  /** Callees come before their callers, and `main` is last. */
  readonly routines: Map<string, Routine>;
  /** The name and size of the one variable that each space may have. */
  readonly variables: Partial<Record<string, { name: string; bytes: number }>>;
  constants: Uint8Array;
  parameterSizes: number[];
  maxGroupSize: number;
}

/** The driver's limit for this version of PTX. The assembler's own is 256 bytes higher. */
const MAX_PARAMETER_BYTES = 4096;

const HEADER = /^(\.version 6\.0|\.target sm_70|\.address_size 64|)$/;
const CONSTANTS = /^\.global \.align 16 \.b32 (\w+)\[(\d+)\] = \{([\d,]+)\};$/;
const FUNCTION = /^\.func \(\.reg \.[bf](?:32|64) (%\w+)\) (\w+)\((.*)\) \{$/;
const ENTRY = /^\.visible \.entry main\((.*)\) \.maxntid (\d+) \{$/;
const REGISTERS = /^\.reg \.(?:pred|[bf](?:32|64)) (%[a-z]+)<(\d+)>;$/;
const VARIABLE = /^\.(shared|local) \.align 16 \.b8 (\w+)\[(\d+)\];$/;
const LABEL = /^(\w+):$/;
const STATEMENT = /^(?:@(!?%\w+) )?([a-z][\w.]*)(?: (.*))?;$/;

export function parse(text: string): Syntax {
  const syntax: Syntax = {
    routines: new Map(),
    variables: {},
    constants: new Uint8Array(),
    parameterSizes: [],
    maxGroupSize: 0,
  };
  let routine: Routine | undefined;
  for (const [index, padded] of text.split('\n').entries()) {
    const line = padded.trim();
    const source = `line ${index + 1}: ${line.slice(0, 200)}`;
    if (!routine) routine = parseDirective(syntax, line, source);
    else if (line === '}') routine = undefined;
    else if (line) parseBodyLine(syntax, routine, line, source);
  }
  if (routine || !syntax.routines.has('main')) throw new Error('The module has no complete entry');
  return syntax;
}

/** Returns the routine that the line opens, if it opens one. */
function parseDirective(syntax: Syntax, line: string, source: string): Routine | undefined {
  const open = (name: string, formals: string[]) => {
    const routine: Routine = { formals, registers: new Map(), statements: [], labels: new Map() };
    syntax.routines.set(name, routine);
    return routine;
  };
  const namesIn = (list: string, form: RegExp) =>
    (list ? list.split(', ') : []).map((formal) => form.exec(formal)?.[1] ?? refuse('Unknown parameter', source));

  let match;
  if ((match = FUNCTION.exec(line)))
    return open(match[2], [match[1], ...namesIn(match[3], /^\.reg \.[bf]\d\d (%\w+)$/)]);
  if ((match = ENTRY.exec(line))) {
    syntax.maxGroupSize = Number(match[2]);
    syntax.parameterSizes = namesIn(match[1], /^\.param \.b(32|64) \w+$/).map((bits) => Number(bits) / 8);
    const bytes = syntax.parameterSizes.reduce((end, size) => Math.ceil(end / size) * size + size, 0);
    if (bytes > MAX_PARAMETER_BYTES) refuse(`${bytes} bytes of parameters are too many`, source);
    return open('main', namesIn(match[1], /(\w+)$/));
  }
  if ((match = CONSTANTS.exec(line))) {
    const words = new Uint32Array(Number(match[2]));
    words.set(match[3].split(',').map(Number));
    syntax.constants = new Uint8Array(words.buffer);
    syntax.variables.constant = { name: match[1], bytes: words.byteLength };
  } else if (!HEADER.test(line)) refuse('Unknown directive', source);
  return undefined;
}

function parseBodyLine(syntax: Syntax, routine: Routine, line: string, source: string): void {
  let match;
  if ((match = STATEMENT.exec(line))) {
    const [, guard, opcode, rest = ''] = match;
    const operands = rest.replace(/\+\d+\]/, '').match(/[^\s,()[\]]+/g) ?? [];
    const displacement = Number(/\+(\d+)\]/.exec(rest)?.[1] ?? 0);
    routine.statements.push({ source, guard, opcode, operands, displacement });
  } else if ((match = LABEL.exec(line))) {
    if (routine.labels.has(match[1])) refuse('Repeated label', source);
    routine.labels.set(match[1], routine.statements.length);
  } else if ((match = REGISTERS.exec(line))) routine.registers.set(match[1], Number(match[2]));
  else if ((match = VARIABLE.exec(line))) syntax.variables[match[1]] = { name: match[2], bytes: Number(match[3]) };
  else refuse('Unknown directive', source);
}

export function refuse(reason: string, source: string): never {
  throw new Error(`${reason} at ${source}`);
}
