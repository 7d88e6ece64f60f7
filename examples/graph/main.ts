import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { GpuActorsError } from 'gpu-actors';
import { communities, components, distances, pageRank } from './algorithms.js';
import { buildGraph, generateEdges } from './graph.js';
import { idOf, invalid, readGraph, vertexOf, type NamedEdges } from './read.js';

const USAGE = 'Usage: npm run example -- graph [EDGES.e [VERTICES.v]] [--undirected] [--source ID] [--iterations N]';

const grouped = (count: number): string => count.toLocaleString('en-US');

function readOptions() {
  try {
    const options = {
      undirected: { type: 'boolean' },
      source: { type: 'string' },
      iterations: { type: 'string', default: '10' },
    } as const;
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    if (positionals.length > 2) throw new Error('Name one edge file, and at most one vertex file.');
    if (!/^[1-9]\d*$/.test(values.iterations)) throw new Error('--iterations takes a whole number above zero.');
    // npm runs scripts in the package's folder, and INIT_CWD is where the user typed the command.
    const files = positionals.map((name) => resolve(process.env.INIT_CWD ?? '', name));
    return { ...values, iterations: Number(values.iterations), files };
  } catch (error) {
    throw invalid(`${(error as Error).message}\n${USAGE}`);
  }
}

function generated(vertices: number, edges: number): NamedEdges {
  return { ...generateEdges(vertices, edges), ids: new Float64Array(vertices).map((_, vertex) => vertex) };
}

async function main(): Promise<void> {
  const { files, undirected, source: sourceId, iterations } = readOptions();
  const edges = files.length > 0 ? await readGraph(files[0], files[1]) : generated(25_000, 150_000);
  const { ids } = edges;
  const source = sourceId === undefined ? 0 : vertexOf(ids, idOf(sourceId));
  if (source < 0)
    throw invalid(`The graph has no vertex ${sourceId}. Give --source one that it has, such as ${ids[0]}.`);
  const graph = buildGraph(edges, { directed: !undirected });
  console.log(`${grouped(ids.length)} vertices, ${grouped(edges.from.length)} ${undirected ? 'un' : ''}directed edges`);

  const hops = await distances(graph, { source, weighted: false });
  const distance = await distances(graph, { source, weighted: true });
  const rank = await pageRank(graph, { iterations });
  const component = await components(graph);
  const community = await communities(graph, { iterations });

  console.log(`Reached from vertex ${ids[source]}: ${grouped(hops.filter(Number.isFinite).length)}`);
  console.log(`Components: ${grouped(new Set(component).size)}\nCommunities: ${grouped(new Set(community).size)}`);
  console.log(`\nThe highest ranks after ${iterations} iterations:`);
  const highest = [...ids.keys()].sort((a, b) => rank[b] - rank[a]).slice(0, 10);
  console.table(
    highest.map((vertex) => ({
      vertex: ids[vertex],
      rank: Number(rank[vertex].toPrecision(4)),
      hops: hops[vertex],
      distance: Number(distance[vertex].toPrecision(4)),
      component: ids[component[vertex]],
      community: ids[community[vertex]],
    })),
  );
}

await main().catch((error) => {
  if (!(error instanceof GpuActorsError)) throw error;
  console.error(error.message);
  process.exitCode = 1;
});
