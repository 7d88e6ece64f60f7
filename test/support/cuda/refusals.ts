const refusals: Error[] = [];

/** Notes a misuse of the simulated device. It fails the running test even if the code under test swallows the error. */
export function noteRefusal(error: Error): Error {
  if (!refusals.includes(error)) refusals.push(error);
  return error;
}

/** The refusals since the last call. A test that expects one takes it with this. */
export const takeRefusals = (): Error[] => refusals.splice(0);
