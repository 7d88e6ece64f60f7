// Each query in its batch form. A table's `place` is the order of its events, which settles ties.
import type { QueryName } from '../../examples/nexmark/queries/index.js';

const startOf = (time: string, lengthMs: number): string => `floor(${time} / ${lengthMs}) * ${lengthMs}`;
const DAY = `${startOf('timeMs', 86_400_000)} AS dayMs`;

const structOf = (table: string, fields: string): string =>
  `{${fields.replace(/\w+/g, (field) => `'${field}': ${table}.${field}`)}}`;
const AUCTION = structOf('a', 'id, item, initialBid, reserve, timeMs, expiresMs, seller, category');
const BID = structOf('b', 'auction, bidder, price, channel, timeMs');

const VALID_BIDS = 'auctions a JOIN bids b ON b.auction = a.id AND b.timeMs BETWEEN a.timeMs AND a.expiresMs';

const byBand = (what: string): string => `{
  'all': count(${what}),
  'low': count(${what}) FILTER (price < 10000),
  'middle': count(${what}) FILTER (price >= 10000 AND price < 1000000),
  'high': count(${what}) FILTER (price >= 1000000)}`;
const COUNTS = `${byBand('*')} AS bids, ${byBand('DISTINCT bidder')} AS bidders, ${byBand('DISTINCT auction')} AS auctions`;

export const SQL: Record<QueryName, string> = {
  q3: `
    SELECT name, city, state, a.id AS auction
    FROM auctions a JOIN people p ON a.seller = p.id
    WHERE category = 10 AND state IN ('OR', 'ID', 'CA')`,
  q4: `
    SELECT category, sum(highest)::DOUBLE / count(*) AS mean
    FROM (SELECT category, max(price) AS highest FROM ${VALID_BIDS} GROUP BY a.id, category)
    GROUP BY category`,
  q5: `
    SELECT startMs, auction, count(*) AS bids
    FROM (SELECT auction, ${startOf('timeMs', 2000)} - 2000 * back AS startMs FROM bids, range(5) AS steps(back))
    GROUP BY startMs, auction
    QUALIFY rank() OVER (PARTITION BY startMs ORDER BY count(*) DESC) = 1`,
  q6: `
    SELECT seller, id AS auction, (sum(highest) OVER lastTen)::DOUBLE / count(*) OVER lastTen AS mean
    FROM (SELECT a.id, a.place, seller, expiresMs, max(price) AS highest FROM ${VALID_BIDS} GROUP BY ALL)
    WINDOW lastTen AS (PARTITION BY seller ORDER BY expiresMs, place ROWS 9 PRECEDING)`,
  q7: `
    SELECT b.* EXCLUDE (place)
    FROM bids b JOIN (SELECT ${startOf('timeMs', 10_000)} AS startMs, max(price) AS highest FROM bids GROUP BY ALL)
    ON price = highest AND ${startOf('timeMs', 10_000)} = startMs`,
  q8: `
    SELECT id AS person, name, ${startOf('p.timeMs', 10_000)} AS startMs
    FROM people p SEMI JOIN auctions a
    ON a.seller = p.id AND ${startOf('a.timeMs', 10_000)} = ${startOf('p.timeMs', 10_000)}`,
  q9: `
    SELECT ${AUCTION} AS auction, ${BID} AS bid
    FROM ${VALID_BIDS}
    QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY price DESC, b.place) = 1`,
  q11: `
    WITH gaps AS (
      SELECT *, timeMs - lag(timeMs, 1, timeMs) OVER (PARTITION BY bidder ORDER BY place) AS gapMs FROM bids
    ), numbered AS (
      SELECT *, count(*) FILTER (gapMs >= 10000) OVER (PARTITION BY bidder ORDER BY place) AS number FROM gaps
    )
    SELECT bidder, min(timeMs) AS startMs, max(timeMs) + 10000 AS endMs, count(*) AS bids
    FROM numbered GROUP BY bidder, number`,
  q12: `SELECT bidder, ${startOf('timeMs', 10_000)} AS startMs, count(*) AS bids FROM bids GROUP BY ALL`,
  q13: `SELECT b.* EXCLUDE (place), label FROM bids b JOIN labels l ON b.auction % 10000 = l.place`,
  q15: `SELECT ${DAY}, ${COUNTS} FROM bids GROUP BY dayMs`,
  q16: `
    SELECT channel, ${DAY}, max(${startOf('timeMs', 60_000)}) AS minuteMs, ${COUNTS}
    FROM bids GROUP BY channel, dayMs`,
  q17: `
    SELECT auction, ${DAY}, ${byBand('*')} AS bids, min(price) AS least, max(price) AS greatest,
      sum(price)::DOUBLE / count(*) AS mean, sum(price) AS total
    FROM bids GROUP BY auction, dayMs`,
  q18: `
    SELECT * EXCLUDE (place) FROM bids
    QUALIFY row_number() OVER (PARTITION BY auction, bidder ORDER BY place DESC) = 1`,
  q19: `
    SELECT auction, list(${BID} ORDER BY price DESC, place) AS top
    FROM (FROM bids QUALIFY row_number() OVER (PARTITION BY auction ORDER BY price DESC, place) <= 10) b
    GROUP BY auction`,
  q20: `SELECT ${AUCTION} AS auction, ${BID} AS bid FROM auctions a JOIN bids b ON b.auction = a.id WHERE category = 10`,
};
