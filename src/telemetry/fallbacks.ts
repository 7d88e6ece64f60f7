/** Brokers and devices belong to no silo, so these are the whole process's. */
export const fallbacks = {
  /** A broker's jobs that ran on the CPU. */
  job: 0,
  /** Times that `auto` chose the CPU. */
  device: 0,
};
