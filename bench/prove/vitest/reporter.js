// Prints a line of JSON as each test starts and ends, so that a run which is stopped has still said all that it knew.

/** The setup file throws this in place of running a file. */
export const TURNED_AWAY = 'An earlier file lost the device.';

export function print(event, name, errors) {
  const briefly = ({ message, diff, stack }) => ({ message: String(message), diff, stack });
  process.stdout.write(`${JSON.stringify({ event, name, errors: errors?.map(briefly) })}\n`);
}

const nameOf = (test) => `${test.module.relativeModuleId} > ${test.fullName}`;

export class Reporter {
  onTestCaseReady(test) {
    print('started', nameOf(test));
  }

  onTestCaseResult(test) {
    const { state, errors } = test.result();
    print(state, nameOf(test), errors);
  }

  /** A suite or a file has errors of its own when a hook or an import fails. */
  onTestSuiteResult(suite) {
    if (suite.errors().length > 0) print('failed', nameOf(suite), suite.errors());
  }

  onTestModuleEnd(file) {
    const errors = file.errors();
    if (errors.some(({ message }) => message === TURNED_AWAY)) print('turned away', file.relativeModuleId);
    else if (errors.length > 0) print('failed', file.relativeModuleId, errors);
  }

  onUserConsoleLog({ content }) {
    console.error(content);
  }

  onTestRunEnd(_, unhandledErrors) {
    for (const error of unhandledErrors) print('failed', 'outside any test', [error]);
  }
}
