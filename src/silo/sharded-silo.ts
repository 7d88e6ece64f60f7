import { PortSilo } from '../actors/client.js';
import type { SiloView } from './view.js';

/** A silo whose actors are split into shards, some of which are on its devices. */
export class ShardedSilo extends PortSilo {
  readonly isClustered = true;
  /** Where its view differs from a lone silo's. */
  view: (() => Partial<SiloView>) | undefined;
}
