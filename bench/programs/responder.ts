// Answers each NATS request with as many bytes as its subject names.
import { connect } from '@nats-io/transport-node';

const connection = await connect({ servers: process.argv[2] });
const blank = new Uint8Array(1 << 20);
connection.subscribe('answer.*', {
  callback: (_, message) => void message.respond(blank.subarray(0, Number(message.subject.slice(7)))),
});
await connection.flush();
process.on('disconnect', () => process.exit());
process.send!('ready');
