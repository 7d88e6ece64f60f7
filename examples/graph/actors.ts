// Each vertex is an actor that reads its edges from tables and messages its neighbours. Dense keys need no key table,
// so each type is made for a number of vertices.
import { actor, array, bool, dense, f64, map, u32 } from 'gpu-actors';

const edgeTables = { starts: array(u32), outEnds: array(u32), neighbours: array(u32) };

/** PageRank: a page gives its rank away in equal shares, and what it receives makes its next rank. */
export function definePages(vertices: number) {
  const Page = actor('Page', {
    key: dense(vertices),
    state: { rank: f64, received: f64 },
    tables: edgeTables,
    messages: { share: {}, receive: { args: { amount: f64 } }, settle: { args: { base: f64, damping: f64 } } },
  });
  return Page.implement({
    share({ key, state, tables: { starts, outEnds, neighbours }, send }) {
      const [first, end] = [starts[key], outEnds[key]];
      if (first === end) return;
      const amount = state.rank / (end - first);
      for (let edge = first; edge < end; edge++) send(Page, neighbours[edge]).receive({ amount });
      state.rank = 0;
    },
    receive({ state }, { amount }) {
      state.received += amount;
    },
    settle({ state }, { base, damping }) {
      state.rank = base + damping * state.received;
      state.received = 0;
    },
  });
}

/** Shortest paths: a place that hears of a shorter way tells its neighbours, until no one has news. */
export function definePlaces(vertices: number, { weighted }: { weighted: boolean }) {
  const Place = actor('Place', {
    key: dense(vertices),
    state: { distance: f64, hasNews: bool },
    tables: { ...edgeTables, weights: array(f64) },
    messages: { reach: { args: { distance: f64 } }, tell: {} },
  });
  return Place.implement(
    {
      reach({ key, state, send }, { distance }) {
        if (distance >= state.distance) return;
        state.distance = distance;
        // A message to itself runs in the next round, so only the best of this round's offers is passed on.
        if (!state.hasNews) send(Place, key).tell();
        state.hasNews = true;
      },
      tell({ key, state, tables: { starts, outEnds, neighbours, weights }, send }) {
        state.hasNews = false;
        for (let edge = starts[key]; edge < outEnds[key]; edge++) {
          send(Place, neighbours[edge]).reach({ distance: state.distance + (weighted ? weights[edge] : 1) });
        }
      },
    },
    { init: ({ state }) => void (state.distance = Infinity) },
  );
}

/** Components: the lowest vertex number spreads along edges, whichever way they point. */
export function defineMembers(vertices: number) {
  const Member = actor('Member', {
    key: dense(vertices),
    state: { leader: u32, hasNews: bool },
    tables: edgeTables,
    messages: { follow: { args: { leader: u32 } }, tell: {}, refer: { args: { follower: u32 } } },
  });
  return Member.implement(
    {
      follow({ key, state, send }, { leader }) {
        if (leader >= state.leader) return;
        state.leader = leader;
        if (!state.hasNews) send(Member, key).tell();
        state.hasNews = true;
      },
      tell({ key, state, tables: { starts, neighbours }, send }) {
        const { leader } = state;
        state.hasNews = false;
        for (let edge = starts[key]; edge < starts[key + 1]; edge++) send(Member, neighbours[edge]).follow({ leader });
        // Skipping to the leader's leader crosses a long chain in ever larger strides.
        if (leader !== key) send(Member, leader).refer({ follower: key });
      },
      refer({ state, send }, { follower }) {
        send(Member, follower).follow({ leader: state.leader });
      },
    },
    { init: ({ key, state }) => void (state.leader = key) },
  );
}

/** Label propagation: each voter takes the label that is commonest among its neighbours, or the lowest such. */
export function defineVoters(vertices: number) {
  const Voter = actor('Voter', {
    key: dense(vertices),
    state: { label: u32, votes: map(u32, u32) },
    tables: edgeTables,
    messages: { vote: {}, hear: { args: { label: u32 } }, decide: {} },
  });
  return Voter.implement(
    {
      vote({ key, state: { label }, tables: { starts, neighbours }, send }) {
        for (let edge = starts[key]; edge < starts[key + 1]; edge++) send(Voter, neighbours[edge]).hear({ label });
      },
      hear({ state: { votes } }, { label }) {
        votes.set(label, (votes.get(label) ?? 0) + 1);
      },
      decide({ state }) {
        let most = 0;
        for (const [label, count] of state.votes) {
          if (count > most || (count === most && label < state.label)) [state.label, most] = [label, count];
        }
        state.votes.clear();
      },
    },
    { init: ({ key, state }) => void (state.label = key) },
  );
}
