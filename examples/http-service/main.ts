// npm run example -- http-service [FOLDER] [PORT]
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { startSilo } from 'gpu-actors';
import { listenerFor } from './routes.js';
import { Customer, products } from './shop.js';

const [storage = '.cache/shop', port = '8080'] = process.argv.slice(2);

await using silo = await startSilo({ actors: [products, Customer], storage });
const server = createServer(listenerFor(silo)).listen(Number(port), '127.0.0.1');
await once(server, 'listening');
const stopping = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
console.log(`Serving ${url} from ${storage}. Stop it with Ctrl-C, or kill it: nothing answered is lost. Try:
  curl -X POST '${url}/products/tea/stock?count=10'
  curl -X PUT '${url}/customers/1/orders/first?product=tea&count=3'
  curl ${url}/products`);

await stopping;
// The requests that have begun are answered before the silo stops.
await once(server.close(), 'close');
