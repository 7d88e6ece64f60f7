import { Session, type Runtime } from 'node:inspector';
import { runInThisContext } from 'node:vm';
import { GpuActorsError } from '../../base/errors.js';

/** A short-lived global through which objects are passed in and out, since the protocol names them only by id. */
const SLOT = '__gpuActorsInspected';

/** The global that the inspector evaluates in. Under jest it is not `globalThis`. */
const mainGlobal = runInThisContext('globalThis') as Record<string, unknown>;

function orUnavailable<T>(use: () => T): T {
  try {
    return use();
  } catch (cause) {
    throw new GpuActorsError(
      'INSPECTOR_UNAVAILABLE',
      `Device code is read through node:inspector, which cannot be used here (${(cause as Error).message}). ` +
        'Run under Node.js. With --permission, add --allow-inspector, or drop --permission if your Node lacks it.',
      { cause },
    );
  } finally {
    delete mainGlobal[SLOT];
  }
}

/** A connection to this thread's own inspector. It opens no port, and answers at once. */
export class Inspector {
  readonly #session = new Session();

  static #kept: Inspector | undefined;
  static #debugging: Inspector | undefined;

  /**
   * Whether coverage may be being taken. V8 drops its counts of branches when the last debugger is turned off, so one then
   * stays on. Otherwise none does, since that slows all WebAssembly.
   */
  static guardsCoverage = Boolean(process.env.NODE_V8_COVERAGE);

  private constructor() {
    this.#session.connect();
  }

  /** Calls `use` with a new connection, and then closes it, which releases every object and domain that it touched. */
  static with<T>(use: (inspector: Inspector) => T): T {
    return orUnavailable(() => {
      const inspector = new Inspector();
      try {
        return use(inspector);
      } finally {
        inspector.#session.disconnect();
      }
    });
  }

  /** The same with a connection that stays open, which is quicker. `use` must enable no domain. */
  static withKept<T>(use: (inspector: Inspector) => T): T {
    return orUnavailable(() => {
      const inspector = (Inspector.#kept ??= new Inspector());
      try {
        return use(inspector);
      } finally {
        inspector.post('Runtime.releaseObjectGroup', { objectGroup: SLOT });
      }
    });
  }

  post<R>(method: string, params?: object): R {
    let answer: { error: Error | null; result: unknown } | undefined;
    this.#session.post(method, params, (error, result) => (answer = { error, result }));
    if (!answer) throw new Error(`${method} was not answered`);
    if (answer.error) throw answer.error;
    return answer.result as R;
  }

  enableDebugger(): void {
    if (Inspector.guardsCoverage && !Inspector.#debugging) {
      Inspector.#debugging = new Inspector();
      Inspector.#debugging.post('Debugger.enable');
      Inspector.#debugging.post('Debugger.setSkipAllPauses', { skip: true });
    }
    this.post('Debugger.enable');
  }

  on<P>(event: string, listener: (params: P) => void): void {
    this.#session.on(event, (message: { params: P }) => listener(message.params));
  }

  /** One of V8's internal properties of an object, such as `[[Scopes]]`. */
  internalProperty(object: object, name: string): Runtime.RemoteObject | undefined {
    mainGlobal[SLOT] = object;
    const { objectId } = this.post<Runtime.EvaluateReturnType>('Runtime.evaluate', {
      expression: SLOT,
      objectGroup: SLOT,
    }).result;
    const { internalProperties } = this.post<Runtime.GetPropertiesReturnType>('Runtime.getProperties', {
      objectId,
      ownProperties: true,
    });
    return internalProperties?.find((property) => property.name === name)?.value;
  }

  /** The real object behind an id. */
  resolve({ objectId }: Runtime.RemoteObject): unknown {
    this.post('Runtime.callFunctionOn', { objectId, functionDeclaration: `function () { ${SLOT} = this; }` });
    return mainGlobal[SLOT];
  }
}
