import { inject } from 'vitest';

const { url, token } = inject('service');
Object.assign(process.env, { GPU_ACTORS_TEST_SERVICE: url, GPU_ACTORS_TOKEN: token });
