import type { Envelope, Reply } from '../../sharding/links/envelope.js';
import type { Nats } from './connection.js';
import { PIECE, PROTOCOL, Session } from './session.js';

interface Outbound {
  readonly number: number;
  readonly session: Session;
  readonly waiting: Map<number, (reply: Reply) => void>;
}

/** A member's sessions: one to each silo that it calls, and one from each member that calls it. */
export class Exchange {
  readonly #nats: Nats;
  readonly #member: Buffer;
  readonly #serve: (envelope: Envelope) => Promise<Reply>;
  readonly #outbound = new Map<string, Outbound>();
  readonly #inbound = new Map<string, Session>();
  #lastNumber = 0;

  constructor(nats: Nats, member: string, serve: (envelope: Envelope) => Promise<Reply>) {
    this.#nats = nats;
    this.#member = Buffer.from(member, 'hex');
    this.#serve = serve;
    nats.listen(nats.subject('member', member), (bytes) =>
      this.#receive(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)),
    );
  }

  /** If the session breaks, the reply is `again`. */
  request(peer: string, envelope: Envelope, onReply: (reply: Reply) => void): void {
    const { session, waiting } = this.#outbound.get(peer) ?? this.#call(peer);
    waiting.set(++this.#lastNumber, onReply);
    session.send([this.#lastNumber, envelope]);
  }

  pulse(patience: number): void {
    for (const session of this.#sessions) session.pulse(patience);
  }

  close(): void {
    for (const session of this.#sessions) {
      session.flush();
      session.break();
    }
  }

  get #sessions(): Session[] {
    return [...this.#inbound.values(), ...Array.from(this.#outbound.values(), ({ session }) => session)];
  }

  #call(peer: string): Outbound {
    const number = ++this.#lastNumber >>> 0;
    const waiting: Outbound['waiting'] = new Map();
    const onMessage = ([id, reply]: [number, Reply]): void => {
      waiting.get(id)?.(reply);
      waiting.delete(id);
    };
    const session = this.#open(peer, number, true, onMessage, () => {
      this.#outbound.delete(peer);
      for (const onReply of waiting.values()) onReply('again');
    });
    this.#outbound.set(peer, { number, session, waiting });
    return { number, session, waiting };
  }

  /** A session whose first piece was lost breaks at once, which tells its caller. */
  #accept(peer: string, number: number): Session {
    const onMessage = ([id, envelope]: [number, Envelope]): void =>
      void this.#serve(envelope).then((reply) => session.send([id, reply]));
    const session = this.#open(peer, number, false, onMessage, () => this.#inbound.delete(`${peer} ${number}`));
    this.#inbound.set(`${peer} ${number}`, session);
    return session;
  }

  #open(
    peer: string,
    number: number,
    isCaller: boolean,
    onMessage: (message: never) => void,
    onBroken: () => void,
  ): Session {
    const subject = this.#nats.subject('member', peer);
    return new Session({
      number,
      isCaller,
      member: this.#member,
      pieceBytes: this.#nats.payloadBytes,
      publish: (piece) => this.#nats.publish(subject, piece),
      onMessage: onMessage as (message: unknown) => void,
      onBroken,
    });
  }

  #receive(piece: Buffer): void {
    if (piece.length < PIECE.bytes || piece[PIECE.protocol] !== PROTOCOL) return;
    const peer = piece.toString('hex', PIECE.member, PIECE.sent);
    const number = piece.readUInt32LE(PIECE.session);
    const outbound = this.#outbound.get(peer);
    let session = outbound?.number === number ? outbound.session : undefined;
    if (piece[PIECE.isFromCaller]) session = this.#inbound.get(`${peer} ${number}`) ?? this.#accept(peer, number);
    try {
      session?.receive(piece);
    } catch {
      // It is no message of this library's.
      session?.break();
    }
  }
}
