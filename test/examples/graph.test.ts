import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { startSilo } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { defineMembers } from '../../examples/graph/actors.js';
import { communities, components, distances, pageRank } from '../../examples/graph/algorithms.js';
import { buildGraph, generateEdges } from '../../examples/graph/graph.js';
import { readGraph } from '../../examples/graph/read.js';
import { ROOT } from '../../scripts/tools.js';
import { DEVICES, localTest } from '../support/devices.js';
import { needsSharedData } from '../support/left-out.js';
import { plainGraph } from './plain-graph.js';

const PUBLISHED = join(ROOT, '../shared/data/graphalytics');

function expectClose(actual, expected, tolerance) {
  const isClose = (value, i) => Math.abs(value / expected[i] - 1) <= tolerance;
  expect(Array.from(actual, (value, i) => (isClose(value, i) ? expected[i] : value))).toEqual(expected);
}

describe.each(DEVICES)('on %s', (device) => {
  describe.each([
    ['example-directed', true, 1],
    ['example-undirected', false, 2],
  ])('the published answers for %s', needsSharedData('graphalytics'), (name, directed, sourceId) => {
    test.each(['BFS', 'SSSP', 'PR', 'WCC', 'CDLP'])('%s', async (algorithm) => {
      const { ids, ...edges } = await readGraph(join(PUBLISHED, `${name}.e`), join(PUBLISHED, `${name}.v`));
      const graph = buildGraph(edges, { directed });
      const source = ids.indexOf(sourceId);
      const named = (vertices) => Array.from(vertices, (vertex) => ids[vertex]);
      const actual = await {
        // Graphalytics gives the greatest 64-bit integer for a vertex that is not reached.
        BFS: async () => (await distances(graph, { source, weighted: false, device })).map((n) => Math.min(n, 2 ** 63)),
        SSSP: () => distances(graph, { source, weighted: true, device }),
        PR: () => pageRank(graph, { iterations: 2, device }),
        WCC: () => components(graph, { device }).then(named),
        CDLP: () => communities(graph, { iterations: 2, device }).then(named),
      }[algorithm]();

      const lines = readFileSync(join(PUBLISHED, `${name}-${algorithm}`), 'utf8')
        .trim()
        .split('\n');
      const column = (i) => lines.map((line) => Number(line.split(' ')[i]));
      expect([...ids]).toEqual(column(0));
      expectClose(actual, column(1), 1e-12);
    });
  });

  test.each(device === 'cpu' ? [true, false] : [true])('a generated graph, directed: %s', async (directed) => {
    const [vertices, count] = device === 'cpu' ? [800, 1800] : [40, 60];
    // The last two vertices have no edges.
    const edges = { ...generateEdges(vertices - 2, count, 3), vertices };
    const [graph, plain, source] = [buildGraph(edges, { directed }), plainGraph(edges, { directed }), edges.from[0]];
    for (const weighted of [false, true]) {
      const expected = plain.distances(source, weighted);
      expect(new Set(expected).size).toBeGreaterThan(4);
      expect([...(await distances(graph, { source, weighted, device }))]).toEqual(expected);
    }
    expectClose(await pageRank(graph, { iterations: 3, device }), plain.pageRank(3), 1e-12);
    expect(new Set(plain.components()).size).toBeGreaterThan(1);
    expect([...(await components(graph, { device }))]).toEqual(plain.components());
    expect([...(await communities(graph, { iterations: 3, device }))]).toEqual(plain.communities(3));
  });
});

localTest('a long chain finds its component in few rounds', async () => {
  const from = new Uint32Array(4999).map((_, vertex) => vertex);
  const edges = { vertices: 5000, from, to: from.map((vertex) => vertex + 1), weights: from };
  const { starts, outEnds, neighbours } = buildGraph(edges, { directed: true });
  const members = defineMembers(5000);
  await using silo = await startSilo({ actors: [members], device: 'cpu', limits: { rounds: 100 } });
  await silo.setTables(members.type, { starts, outEnds, neighbours });
  await silo.many(members.type, Uint32Array.of(...from, 4999)).tell();
  expect(await silo.count(members.type, ({ state }) => state.leader === 0)).toBe(5000);
});
