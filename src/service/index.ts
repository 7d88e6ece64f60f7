// `gpu-actors/service`

import '../base/disposal.js';

export type { Quota, QuotaUsage } from './quota/quota.js';
export { createQuotas, type Account, type Quotas } from './quota/quotas.js';
export type { TenantUsage } from './server/lodging.js';
export { startService } from './server/service.js';
export { createToken, hashToken, type Tenant } from './server/tenants.js';
export type { Service, ServiceOptions } from './server/types.js';
