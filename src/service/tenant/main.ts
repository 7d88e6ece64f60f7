// The program of a tenant's process. It gets no token, and nothing of any other tenant.

import '../../base/disposal.js';
import type { Socket } from 'node:net';
import { Host } from './host.js';
import type { ToTenant } from './messages.js';

let host: Host | undefined;

process.on('message', (message: ToTenant, socket) => {
  if (message.type === 'configure') host ??= new Host(message.settings, (news) => process.send!(news, () => {}));
  host!.receive(message, socket as Socket | undefined);
});

// An orderly exit would wait for a kernel that may never end.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));

// A terminal or a service manager signals the whole group, and it is for the service to drain it.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => {});
