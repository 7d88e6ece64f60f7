export abstract class Grain<S = unknown> {
  declare protected state: S;
}
