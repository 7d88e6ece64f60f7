/** The environment variables that devices and their drivers read. `*` stands for any text. */
const WANTED = [
  // The system, and this library.
  'PATH HOME TMPDIR TEMP TMP SystemRoot LD_LIBRARY_PATH XDG_CACHE_HOME GPU_ACTORS_*',
  // NVIDIA.
  'CUDA_* CUFILE_* NVIDIA_*',
  // OpenCL's loaders, and the drivers that run on a CPU.
  'OCL_* OPENCL_* POCL_* OCLGRIND_* CL_CONFIG_*',
  // AMD. Other programs also use the prefixes AMD_ and GPU_, so those are not taken whole.
  'ROCR_* ROCM_* HIP_* HSA_* AMD_OCL_* AMD_COMGR_* GPU_DEVICE_ORDINAL GPU_MAX_* GPU_SINGLE_ALLOC_PERCENT',
  // Intel. The last three turn on f64 for the GPUs that only emulate it.
  'ZE_* ZES_* NEO_* ONEAPI_DEVICE_SELECTOR cl_cache_dir IGC_* NEOReadDebugKeys OverrideDefaultFP64Settings',
  // Mesa.
  'RUSTICL_* MESA_* DRI_PRIME',
];
const WANTED_NAME = new RegExp(`^(${WANTED.join(' ').replaceAll(' ', '|').replaceAll('*', '.*')})$`, 'i');

/** A wanted prefix does not rule out a secret: consider NVIDIA_API_KEY, or GPU_ACTORS_NATS_PASSWORD. */
const SECRET_NAME = /TOKEN|SECRET|PASSW|CREDENTIAL|_(API)?KEY|_(PASS|AUTH|USER)(_|$)/i;
const URL_WITH_USER = /:\/\/[^/\s]*@/;

/** The service's environment variables that a tenant's process gets. Any other may be a secret. */
export const tenantEnvironment = (variables: NodeJS.ProcessEnv): NodeJS.ProcessEnv =>
  Object.fromEntries(
    Object.entries(variables).filter(
      ([name, value = '']) => WANTED_NAME.test(name) && !SECRET_NAME.test(name) && !URL_WITH_USER.test(value),
    ),
  );
