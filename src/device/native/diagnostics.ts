/** One error or warning of a compiler. Lines and columns count from 1, and are absent where it gave none. */
export interface Diagnostic {
  readonly severity: 'error' | 'warning';
  readonly file?: string;
  readonly line?: number;
  readonly column?: number;
  readonly message: string;
}

const SEVERITY = String.raw`(?:catastrophic |fatal )?(?<severity>error|warning|fatal)`;
const PLACE = String.raw`(?<file>.+?):(?<line>\d+)(?::(?<column>\d+))?(?: <Spelling=[^>]*>)?`;
const FORMATS = [
  // ptxas, and the driver.
  String.raw`ptxas (?:.*?, line (?<ptxLine>\d+); )?${SEVERITY} *`,
  // NVRTC, which marks the column with a caret two lines down.
  String.raw`(?<file>\S.*?)\((?<line>\d+)\): ${SEVERITY}(?: #[\w-]+)?`,
  // PoCL, and then Clang, which other OpenCL compilers are built on.
  `${SEVERITY}: ${PLACE}`,
  `(?! )${PLACE}: ${SEVERITY}`,
  String.raw`(?:\S.*?: )?${SEVERITY}`,
].map((head) => new RegExp(`^${head}: (?<message>.*)`));

/** The made-up names under which compilers report the text that they were handed. */
const STAND_INS = /^<\w+>$|^input\.cl$|[\\/](?:tempfile_\w+|CompileSource|input)(?:\.cl)?$/;
const MAX_LINE_LENGTH = 2000;

/** Reads a compiler's log. `isPtx` says whether lines of PTX are lines of the file. */
export function parseLog(log: string, fileName: string, isPtx: boolean): Diagnostic[] {
  const lines = log.split(/\r?\n/).map((line) => line.slice(0, MAX_LINE_LENGTH));
  const found = lines.flatMap((text, index): Diagnostic[] => {
    const parts = FORMATS.map((format) => format.exec(text)?.groups).find(Boolean);
    if (!parts || parts.message.startsWith('Ptx assembly aborted')) return [];
    // This is where NVRTC reports on the entry's name.
    const isPlaced = parts.file !== '__nv_name_map';
    const line = Number(isPlaced && (parts.line ?? (isPtx && parts.ptxLine)));
    const column = Number(parts.column ?? caretColumn(lines[index + 2]));
    return [
      {
        severity: parts.severity === 'warning' ? 'warning' : 'error',
        file: parts.file && isPlaced && !STAND_INS.test(parts.file) ? parts.file : fileName,
        ...(line > 0 && { line, ...(column > 0 && { column }) }),
        message: parts.message.trim(),
      },
    ];
  });
  return [...new Map(found.map((diagnostic) => [JSON.stringify(diagnostic), diagnostic])).values()];
}

/** The column that a caret line points at. NVRTC indents its excerpts by two. */
const caretColumn = (line = ''): number => (line.trim() === '^' ? line.indexOf('^') - 1 : 0);

/** Reads an error of the kernel language's compiler: the problem, its place, an excerpt and a remedy. */
export function parseCompileError(message: string): Diagnostic {
  const place = /^ {2}in .*? \((.+):(\d+):(\d+)\)$/m.exec(message);
  if (!place) return { severity: 'error', message };
  const remedy = message.slice(message.lastIndexOf('\n\n') + 2);
  const text = `${message.slice(0, place.index).trim()} ${remedy}`;
  return { severity: 'error', file: place[1], line: Number(place[2]), column: Number(place[3]), message: text };
}
