// Rewrites one entry of PTX from NVRTC, or from a person, into the layout and the instructions that the emitter uses.

const SWAPPED: Record<string, string> = { gt: 'lt', ge: 'le' };

/** The first rule that matches a statement replaces it. `%foreign` registers are spare. */
const RULES: [RegExp, (...parts: string[]) => string | string[]][] = [
  [/^bar\.sync 0$/, () => 'barrier.sync 0'],
  [/^bra\.uni (.*)/, (label) => `bra ${label}`],
  [/^ld\.param\.[us](.*)/, (rest) => `ld.param.b${rest}`],
  [/^setp\.(eq|ne)\.[us](.*)/, (test, rest) => `setp.${test}.b${rest}`],
  [/^setp\.(gt|ge)\.(\w+) (.*), (.*), (.*)/, (test, type, d, a, b) => `setp.${SWAPPED[test]}.${type} ${d}, ${b}, ${a}`],
  [
    /^mad\.lo\.s32 (.*), (.*), (.*), (.*)/,
    (d, a, b, c) => [`mul.lo.s32 %foreign0, ${a}, ${b}`, `add.s32 ${d}, %foreign0, ${c}`],
  ],
  [
    /^mul\.wide\.([su])32 (.*), (.*), (.*)/,
    (sign, d, ...args) => [
      ...args.map((arg, index) => `cvt.${sign}64.${sign}32 %foreign${index}, ${arg}`),
      `mul.lo.s64 ${d}, %foreign0, %foreign1`,
    ],
  ],
  // Addresses in shared memory have 32 bits.
  [
    /^((?:ld|st)\.shared.*\[)([^+\]]+)(.*)/,
    (head, base, tail) => [`cvt.u64.u32 %foreign0, ${base}`, `${head}%foreign0${tail}`],
  ],
  [/^atom\.global\.(.*)/, (rest) => `atom.relaxed.gpu.global.${rest}`],
  [/^\.shared \.align \d+ (.*)/, (rest) => `.shared .align 16 ${rest}`],
];

export const isForeign = (ptx: string): boolean => !ptx.startsWith('.version 6.0\n.target sm_70\n');

/** Returns undefined if there is no such entry. */
export function adoptEntry(ptx: string, name: string, dynamicSharedBytes: number) {
  const text = ptx
    .replace(/\/\/.*/g, '')
    .replaceAll('$', '_')
    .replace(/[ \t]+/g, ' ');
  const entries = [...text.matchAll(/\.entry (\w+) ?\(([^)]*)\)([^{]*)\{([^]*?)\n ?\}/g)];
  const [, , list, bounds, body] = entries.find((entry) => entry[1] === name.replaceAll('$', '_')) ?? [];
  if (body === undefined) return undefined;
  const parameters = [...list.matchAll(/\.[bsuf](\d+)[^,]* (\w+)\s*(?:,|$)/g)];
  const dynamic = /\.extern \.shared .* (\w+)\[\]/.exec(text)?.[1];
  const lines = body
    .split('\n')
    .flatMap((line) => (line.trim().endsWith(';') ? rewrite(line.trim().slice(0, -1)) : line));
  const formals = parameters.map(([, bits, name]) => `.param .b${Math.max(32, Number(bits))} ${name}`).join(', ');
  return {
    parameterSizes: parameters.map((parameter) => Number(parameter[1]) / 8),
    text: [
      `.visible .entry main(${formals}) .maxntid ${/\.maxntid (\d+)/.exec(bounds)?.[1] ?? 1024} {`,
      '.reg .b64 %foreign<2>;',
      dynamic ? `.shared .align 16 .b8 ${dynamic}[${dynamicSharedBytes}];` : '',
      ...lines,
      '}',
    ].join('\n'),
  };
}

function rewrite(statement: string): string[] {
  const [pattern, replace] = RULES.find(([other]) => other.test(statement)) ?? [];
  const statements = pattern ? [replace!(...pattern.exec(statement)!.slice(1))].flat() : [statement];
  return statements.map((text) => `${text};`);
}
