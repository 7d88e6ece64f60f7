import type { Envelope, Reply } from '../links/envelope.js';
import { PIECE, Session, type SessionParts } from './session.js';
import { PROTOCOL, type Transport } from './transport.js';

/** A caller's next wave of single calls waits for all of the last, so replies to that wait this long to share a message. */
const LINGER_MS = 5;

const isOfWave = ({ request }: Envelope): boolean => request.op === 'calls';

interface Outbound {
  readonly number: number;
  readonly session: Session;
  readonly waiting: Map<number, (reply: Reply) => void>;
}

/** Requests and replies between members: a session to each silo that this one calls, and one from each that calls it. */
export class Sessions {
  readonly #transport: Transport;
  readonly #member: Buffer;
  readonly #serve: (envelope: Envelope) => Promise<Reply>;
  readonly #outbound = new Map<string, Outbound>();
  readonly #inbound = new Map<string, Session>();
  #lastNumber = 0;

  constructor(transport: Transport, member: string, serve: (envelope: Envelope) => Promise<Reply>) {
    this.#transport = transport;
    this.#member = Buffer.from(member, 'hex');
    this.#serve = serve;
    transport.subscribe(`member.${member}`, (piece) => this.#receive(piece));
  }

  /** Sends an envelope to a silo. If the session closes first, the reply is `again`. */
  request(peer: string, envelope: Envelope, onReply: (reply: Reply) => void): void {
    const { session, waiting } = this.#outbound.get(peer) ?? this.#call(peer);
    waiting.set(++this.#lastNumber, onReply);
    session.send([this.#lastNumber, envelope]);
  }

  heartbeat(maxSilent: number): void {
    for (const session of this.#all) session.heartbeat(maxSilent);
  }

  close(): void {
    for (const session of this.#all) {
      session.flush();
      session.close();
    }
  }

  get #all(): Session[] {
    return [...this.#inbound.values(), ...Array.from(this.#outbound.values(), ({ session }) => session)];
  }

  #call(peer: string): Outbound {
    const number = ++this.#lastNumber >>> 0;
    const waiting: Outbound['waiting'] = new Map();
    const onMessages = (replies: [number, Reply][]): void => {
      for (const [id, reply] of replies) {
        waiting.get(id)?.(reply);
        waiting.delete(id);
      }
    };
    const onClose = (): void => {
      this.#outbound.delete(peer);
      for (const onReply of waiting.values()) onReply('again');
    };
    const session = this.#open(peer, { number, isCaller: true, onMessages, onClose });
    this.#outbound.set(peer, { number, session, waiting });
    return { number, session, waiting };
  }

  /** Opens the other end of a caller's session. If its first piece was lost, it closes at once, which tells the caller. */
  #accept(peer: string, number: number): Session {
    const onMessages = (requests: [number, Envelope][]): void => {
      let unansweredCalls = requests.filter(([, envelope]) => isOfWave(envelope)).length;
      for (const [id, envelope] of requests)
        void this.#serve(envelope).then((reply) => {
          if (isOfWave(envelope) && --unansweredCalls > 0) session.sendWithin(LINGER_MS, [id, reply]);
          else session.send([id, reply]);
        });
    };
    const onClose = (): void => void this.#inbound.delete(`${peer} ${number}`);
    const session = this.#open(peer, { number, isCaller: false, onMessages, onClose });
    this.#inbound.set(`${peer} ${number}`, session);
    return session;
  }

  #open(peer: string, parts: Omit<SessionParts, 'member' | 'transport' | 'topic'>): Session {
    return new Session({ ...parts, member: this.#member, transport: this.#transport, topic: `member.${peer}` });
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
      // Some other program published it.
      session?.close();
    }
  }
}
