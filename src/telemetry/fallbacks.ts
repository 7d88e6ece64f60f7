/** Counts the whole process's work that fell back to the CPU, since brokers and devices belong to no silo. */
export const fallbacks = {
  /** A broker's jobs that ran on the CPU. */
  job: 0,
  /** Times that `auto` chose the CPU. */
  device: 0,
};
