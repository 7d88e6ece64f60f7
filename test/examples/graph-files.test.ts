import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { readGraph } from '../../examples/graph/read.js';
import { bundle } from '../../scripts/chaos/bundle.js';
import { ROOT } from '../../scripts/tools.js';

describe('files', () => {
  const folder = mkdtempSync(join(tmpdir(), 'graph-'));
  afterAll(() => rmSync(folder, { recursive: true }));
  const saved = (name, content) => (writeFileSync(join(folder, name), content), join(folder, name));
  const EDGES = '30 7 0.5\n7 9000000000 2e1\n';

  test.each([
    ['plain', EDGES],
    ['with a mark and CRLF', `\ufeff${EDGES.replaceAll('\n', '\r\n')}`],
    ['with CR and no last ending', EDGES.trim().replaceAll('\n', '\r')],
    ['in UTF-16, with tabs', Buffer.from(`\ufeff${EDGES.replaceAll(' ', '\t')}`, 'utf16le')],
    ['with comments and blanks', `# 2 edges\n\n  ${EDGES.replaceAll(' ', '  ')}\n% end`],
    ['as CSV', 'from,to,weight\n"30","7","0.5"\n7, 9000000000, 20,\n,,\n'],
  ])('edges are read %s', async (_, content) => {
    const ids = Float64Array.of(7, 30, 9e9);
    expect(await readGraph(saved('g.e', content))).toEqual({
      ids,
      vertices: 3,
      from: [1, 0],
      to: [0, 2],
      weights: [0.5, 20],
    });
  });

  test('a vertex file adds vertices with no edges, and weights are optional', async () => {
    const graph = await readGraph(saved('g.e', '5 0'), saved('g.v', '5\n3\n0\n'));
    expect(graph).toEqual({ ids: Float64Array.of(0, 3, 5), vertices: 3, from: [2], to: [0], weights: [1] });
  });

  test.each([
    ['', undefined, 'g.e has no edges'],
    ['1 2 1\n3\n', undefined, 'g.e, line 2: an edge has 2 or 3 fields, not 1'],
    ['1 2 0,5', undefined, 'line 1: an edge has 2 or 3 fields, not 4'],
    ['1 2 1\n2 3', undefined, 'line 2: give every edge a weight, or none'],
    ['1 2 -1', undefined, '"-1" is not a weight'],
    ['1,,2', undefined, '"" is not a vertex'],
    ['1 9007199254740993', undefined, '"9007199254740993" is not a vertex'],
    ['1 \u001bx', undefined, '"\ufffdx" is not a vertex'],
    ['1 0', '1', 'g.e, line 1: vertex 0 is not in'],
    ['1', '1 2', 'g.v, line 1: a vertex file has one id on each line'],
  ])('edges %j with vertices %j are refused', async (edges, vertices, message) => {
    await expect(readGraph(saved('g.e', edges), vertices && saved('g.v', vertices))).rejects.toMatchObject({
      code: 'INVALID_ARGUMENT',
      message: expect.stringContaining(message),
    });
  });

  test('a missing file and a folder are refused', async () => {
    await expect(readGraph(join(folder, 'none.e'))).rejects.toThrow(/Cannot read .*none\.e: no such file/);
    await expect(readGraph(folder)).rejects.toThrow('Cannot read');
  });

  test('the command reads a file from where it was typed', async () => {
    saved('g.e', '1 2\n2 3\n8 9\n');
    using program = await bundle('examples/graph/main.ts');
    const command = [program.path, 'g.e', '--source', '3', '--undirected'];
    const env = { ...process.env, INIT_CWD: folder };
    const { stdout, stderr } = spawnSync(process.execPath, command, { cwd: ROOT, env, encoding: 'utf8' });
    expect(stdout, stderr).toContain('5 vertices, 3 undirected edges\nReached from vertex 3: 3\nComponents: 2\n');
  });
});
