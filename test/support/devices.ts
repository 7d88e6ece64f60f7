/** The devices that every behavioural test runs on. */
export const DEVICES = ['cpu', 'cuda'] as const;

/** Whether `cuda` is NVIDIA's driver. Otherwise it is a simulated one, which interprets the PTX. */
export const ON_REAL_GPU = process.env.GPU_ACTORS_TEST_GPU === '1';
