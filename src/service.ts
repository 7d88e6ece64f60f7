// `gpu-actors/service`

import './base/disposal.js';

export type { Quota, QuotaUsage } from './service/quota/quota.js';
export { createQuotas, type Account, type Quotas } from './service/quota/quotas.js';
export type { TenantUsage } from './service/server/supervisor.js';
export { createToken, hashToken, type Tenant } from './service/server/tenants.js';
export type { Service, ServiceOptions } from './service/server/options.js';
export { startService } from './start-service.js';
