/** The program of a tenant's process and all that it imports, as CommonJS. The build puts it here. */
export const TENANT_SOURCE: string | undefined = undefined;
