import { hostname } from 'node:os';
import { performance } from 'node:perf_hooks';
import { systemRandom } from '../../base/random.js';
import type { Logger } from '../../telemetry/logger.js';
import type { Environment } from '../environment.js';
import type { ClusterOptions } from '../types.js';
import { asBuffer, type Nats } from './connection.js';
import { JetStreamLog } from './jetstream-log.js';
import { requireSafeServers, watchServers } from './servers.js';

/** The weight of the last second in a silo's load. */
const LOAD_PER_SECOND = 0.1;

/** The real environment: core NATS as the transport, and JetStream for the logs. */
export function natsEnvironment(nats: Nats, logger: Logger, sync: ClusterOptions['sync'] = 'confirmed'): Environment {
  const { connection } = nats;
  let [load, lastReading] = [0, performance.eventLoopUtilization()];
  void nats.logStatus(logger);
  return {
    clock: nats.clock,
    random: systemRandom,
    host: hostname(),
    maxMessageBytes: nats.maxMessageBytes,
    publish: (topic, bytes) => connection.isClosed() || connection.publish(nats.subject(topic), bytes),
    subscribe(topic, onMessage) {
      connection.subscribe(nats.subject(topic), {
        callback: (error, message) => void (error || onMessage(asBuffer(message.data))),
      });
    },
    log: (name) => new JetStreamLog(nats, name),
    measureLoad() {
      const reading = performance.eventLoopUtilization();
      const { utilization, idle, active } = performance.eventLoopUtilization(reading, lastReading);
      lastReading = reading;
      return (load += (1 - (1 - LOAD_PER_SECOND) ** ((idle + active) / 1000)) * ((utilization || 0) - load));
    },
    async checkServers(confirmedBefore) {
      const names = await requireSafeServers(nats, sync, confirmedBefore);
      // Where the query is denied, NATS would log each try as a violation.
      if (sync === 'confirmed') watchServers(nats, logger);
      return names;
    },
    close: () => nats.close(),
  };
}
