/** How a turn ended. `failure` is 0, a failure's number or a stall. `steps` counts loop iterations. */
export interface Outcome {
  failure: number;
  steps: number;
}
