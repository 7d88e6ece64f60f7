import { createHash, randomBytes } from 'node:crypto';
import { invalidArgument } from '../../base/errors.js';
import { ANY, requireOptions } from '../../base/options.js';
import { isToken, NOT_A_TOKEN } from '../../telemetry/options.js';
import { isFields } from '../protocol/definitions.js';
import { checkQuota, type Quota } from '../quota/quota.js';

/** A customer of the service, with a token, a quota and a process of its own. */
export interface Tenant {
  /** Its name in logs, metrics and `usage()`. */
  readonly name: string;
  /** What `hashToken` gives for its token. */
  readonly tokenHash: string;
  /** It may run `unchecked` and native kernels, which can do whatever the service's own user can. */
  readonly trusted?: boolean;
  readonly quota?: Partial<Quota>;
}

const NAME = /^\w[\w.@-]{0,63}$/;
const TOKEN_HASH = /^sha256:[\da-f]{64}$/;
/** A rule's error shows the value, so these only name the fields. */
const RULES = { name: ANY, tokenHash: ANY, trusted: ANY, quota: ANY };

/** Makes a new secret for a tenant. */
export const createToken = (): string => randomBytes(32).toString('base64url');

/** Hashes any text that is offered as a token. Tokens are too long and random to guess, so a fast hash is enough. */
export const digestOf = (token: string): string => `sha256:${createHash('sha256').update(token).digest('hex')}`;

/** Gives the hash that a service keeps in place of a token. */
export function hashToken(token: string): string {
  if (isToken(token)) return digestOf(token);
  throw invalidArgument(NOT_A_TOKEN);
}

/** Checks a list of tenants, and gives a copy. No error shows a value, which could be a token in the wrong field. */
export function checkTenants(tenants: unknown): Tenant[] {
  if (!Array.isArray(tenants)) throw invalidArgument('The tenants are not a list. Pass [{ name, tokenHash }].');
  const taken = new Set<string>();
  return tenants.map((tenant: unknown, position) => {
    if (!isFields(tenant) || typeof tenant.name !== 'string' || !NAME.test(tenant.name))
      throw invalidArgument(`Tenant ${position + 1} has no usable name. Give it up to 64 letters, digits and "_.@-".`);
    const { name, tokenHash, trusted = false, quota = {} } = tenant;
    requireOptions(tenant, `The tenant ${name}`, RULES);
    if (typeof tokenHash !== 'string' || !TOKEN_HASH.test(tokenHash))
      throw invalidArgument(`The tokenHash of ${name} is not "sha256:" and 64 hex digits. Give a hash, never a token.`);
    if (typeof trusted !== 'boolean') throw invalidArgument(`"trusted" of ${name} is not true or false. Give one.`);
    if (taken.has(name) || taken.has(tokenHash))
      throw invalidArgument(`The tenant ${name} has another's name or token. Give each its own.`);
    taken.add(name).add(tokenHash);
    return { name, tokenHash, trusted, quota: checkQuota(quota, `The quota of ${name}`) };
  });
}
