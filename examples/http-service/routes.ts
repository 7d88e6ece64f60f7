import type { IncomingMessage, RequestListener } from 'node:http';
import { GpuActorsError, type Client } from 'gpu-actors';
import { Customer, Product } from './shop.js';

const STATUS_OF: Record<string, number> = {
  INVALID_ARGUMENT: 400,
  LIMIT_EXCEEDED: 400,
  VALUE_OUT_OF_RANGE: 409,
  OVERLOADED: 503,
  STOPPED: 503,
  TIMEOUT: 504,
};

async function route(silo: Client, { method, url }: IncomingMessage): Promise<[status: number, body: unknown]> {
  const { pathname, searchParams } = new URL(url!, 'http://shop');
  const [collection, key, part, id] = pathname.split('/').slice(1).map(decodeURIComponent);
  const count = Number(searchParams.get('count') ?? 1);
  switch ([method, collection, part].join(' ').trim()) {
    case 'POST products stock':
      return [200, { stock: await silo.get(Product, key).restock({ count }) }];
    case 'GET products': {
      const { keys, state } = await silo.scan(Product, undefined, { limit: 1000 });
      return [200, keys.map((product, row) => ({ product, stock: state.stock[row], received: state.received[row] }))];
    }
    case 'PUT customers orders': {
      const product = searchParams.get('product');
      if (!id || !product) return [400, { error: 'Use /customers/NAME/orders/ID?product=NAME&count=N.' }];
      const placed = await silo.get(Customer, key).place({ id, product, count });
      return [placed ? 200 : 409, { placed }];
    }
    case 'GET customers orders':
      return [200, await silo.get(Customer, key).orders()];
    default:
      return [404, { error: 'There is no such route.' }];
  }
}

function refusal(error: Error): [status: number, body: unknown] {
  if (error instanceof GpuActorsError)
    return [STATUS_OF[error.code] ?? 500, { code: error.code, error: error.message }];
  return [error instanceof URIError ? 400 : 500, { error: error.message }];
}

export const listenerFor =
  (silo: Client): RequestListener =>
  async (request, response) => {
    const [status, body] = await route(silo, request).catch(refusal);
    response.writeHead(status, { 'content-type': 'application/json' }).end(`${JSON.stringify(body)}\n`);
  };
