// The program of a tenant's process. It gets no token, and nothing of any other tenant.

import '../../base/disposal.js';
import type { Socket } from 'node:net';
import { TenantServer } from './server.js';
import type { ToTenant } from './messages.js';

let server: TenantServer | undefined;

process.on('message', (message: ToTenant, socket) => {
  if (message.type === 'configure') server ??= new TenantServer(message.settings);
  server!.receive(message, socket as Socket | undefined);
});

// The service has gone. An orderly exit would wait for a kernel that may never end.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));

// A terminal or a service manager signals the whole process group, but it is the service that stops this process.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => {});
