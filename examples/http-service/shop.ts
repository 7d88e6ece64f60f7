// Stock is counted by actors, one for each product. A grain for each customer keeps the orders.
import { actor, bool, Grain, text, u32 } from 'gpu-actors';

export const Product = actor('Product', {
  key: text(32),
  // Version 1 had only `stock`.
  version: 2,
  state: { stock: u32, received: u32 },
  messages: {
    restock: { args: { count: u32 }, returns: u32 },
    take: { args: { count: u32 }, returns: bool },
  },
});

export const products = Product.implement(
  {
    restock({ state }, { count }) {
      state.received += count;
      return (state.stock += count);
    },
    take({ state }, { count }) {
      if (count > state.stock) return false;
      state.stock -= count;
      return true;
    },
  },
  // What an older product has in stock is the least that it can have received.
  { upgrade: ({ state }) => void (state.received = state.stock) },
);

export interface Order {
  id: string;
  product: string;
  count: number;
}

export class Customer extends Grain<{ orders: Order[] }> {
  static readonly id = 'Customer';
  static readonly options = { readonly: ['orders'] };
  protected override state = { orders: [] as Order[] };

  /** Safe to repeat: after a crash between its two steps, the same order takes no more stock. */
  async place(order: Order): Promise<boolean> {
    if (this.state.orders.some(({ id }) => id === order.id)) return true;
    const idempotencyKey = JSON.stringify([this.context.key, order.id]);
    if (!(await this.context.silo.get(Product, order.product, { idempotencyKey }).take(order))) return false;
    this.state.orders.push(order);
    await this.context.save();
    return true;
  }

  async orders(): Promise<Order[]> {
    return this.state.orders;
  }
}
