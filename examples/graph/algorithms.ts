// The five algorithms, as LDBC Graphalytics defines them. Each gives one value per vertex.
// A call settles once every message that it caused has run, so `await` is all the barrier that they need.
import { startSilo, type Client, type DeviceName, type SiloOptions } from 'gpu-actors';
import { defineMembers, definePages, definePlaces, defineVoters } from './actors.js';
import type { Graph } from './graph.js';

const DAMPING = 0.85;

const start = (actors: SiloOptions['actors'], device?: DeviceName) =>
  startSilo({ actors, device, limits: { sends: 1e9 } });

/** The keys of all the vertices. An actor exists from its first message, and `all` reaches only those that do. */
const everyVertex = ({ outEnds }: Pick<Graph, 'outEnds'>): Uint32Array => outEnds.map((_, vertex) => vertex);

/** The length of the shortest path from `source`, or Infinity. Unweighted, it is a breadth-first search. */
export async function distances(
  graph: Graph,
  { source, weighted, device }: { source: number; weighted: boolean; device?: DeviceName },
): Promise<Float64Array> {
  const places = definePlaces(graph.outEnds.length, { weighted });
  await using silo = await start([places], device);
  await silo.setTables(places.type, graph);
  await silo.get(places.type, source).reach({ distance: 0 });

  const { keys, state } = await silo.scan(places.type, undefined, { fields: ['distance'] });
  const result = new Float64Array(graph.outEnds.length).fill(Infinity);
  keys.forEach((vertex, row) => (result[vertex] = state.distance[row]));
  return result;
}

export async function pageRank(
  graph: Graph,
  { iterations, device }: { iterations: number; device?: DeviceName },
): Promise<Float64Array> {
  const pages = definePages(graph.outEnds.length);
  await using silo = await start([pages], device);
  const iterate = await startRanking(silo, pages.type, graph);
  for (let i = 0; i < iterations; i++) await iterate();
  return (await silo.scan(pages.type, undefined, { fields: ['rank'] })).state.rank;
}

/** Gives all pages the same rank, and gives back a function that runs one iteration. */
export async function startRanking(
  silo: Client,
  Page: ReturnType<typeof definePages>['type'],
  { starts, outEnds, neighbours }: Omit<Graph, 'weights'>,
): Promise<() => Promise<void>> {
  const vertices = outEnds.length;
  await silo.setTables(Page, { starts, outEnds, neighbours });
  await silo.many(Page, everyVertex({ outEnds })).settle({ base: 1 / vertices, damping: DAMPING });
  return async () => {
    await silo.all(Page).share();
    // Only pages with no links still hold rank, and theirs is spread over all.
    const stranded = await silo.sum(Page, ({ state }) => state.rank);
    await silo.all(Page).settle({ base: (1 - DAMPING + DAMPING * stranded) / vertices, damping: DAMPING });
  };
}

/** The lowest vertex of each vertex's weakly connected component. */
export async function components(
  { starts, outEnds, neighbours }: Graph,
  { device }: { device?: DeviceName } = {},
): Promise<Uint32Array> {
  const members = defineMembers(outEnds.length);
  await using silo = await start([members], device);
  await silo.setTables(members.type, { starts, outEnds, neighbours });
  await silo.many(members.type, everyVertex({ outEnds })).tell();
  return (await silo.scan(members.type, undefined, { fields: ['leader'] })).state.leader;
}

/** Each vertex's label, after so many iterations of label propagation. */
export async function communities(
  { starts, outEnds, neighbours }: Graph,
  { iterations, device }: { iterations: number; device?: DeviceName },
): Promise<Uint32Array> {
  const voters = defineVoters(outEnds.length);
  await using silo = await start([voters], device);
  await silo.setTables(voters.type, { starts, outEnds, neighbours });
  const everyone = silo.many(voters.type, everyVertex({ outEnds }));
  for (let i = 0; i < iterations; i++) {
    await everyone.vote();
    await everyone.decide();
  }
  return (await silo.scan(voters.type, undefined, { fields: ['label'] })).state.label;
}
