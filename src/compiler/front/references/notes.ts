import type { Refusal } from '../mode.js';
import type { Definite, Holder, Place, Position, Target } from '../values.js';

/** Throws a compile error at the code that made a note. */
export type ReportError = (problem: string, remedy: string) => never;

/** A marker that the front end puts among the statements, so that it can later tell which events may follow which. */
export type Note =
  | { readonly is: 'use'; readonly holder: Holder; readonly reportError: ReportError }
  | { readonly is: 'hold'; readonly holder: Holder }
  // A whole struct or array is assigned. The `moved` references were first pointed at a copy of its old value.
  | {
      readonly is: 'assign';
      readonly target: Target;
      readonly position: Position;
      readonly at: number;
      readonly moved: ReadonlySet<Holder>;
      /** What to say of a reference that is used afterwards, if none can be moved here. */
      readonly refusal?: Refusal;
    }
  // An old value is saved in local memory that belongs to `owner`.
  | { readonly is: 'save'; readonly target: Place; readonly owner: Holder; readonly at: number }
  // An object is copied into a target. `outlivesLane` is set if other lanes can store the same object.
  | {
      readonly is: 'store';
      readonly source: Definite;
      readonly target: Target;
      readonly outlivesLane: boolean;
      /** Set if an array is assigned to a list, which no other place may then share it with. */
      readonly refuseForList?: ReportError;
    }
  // A field is written. Elements have no name.
  | { readonly is: 'write'; readonly target: Target; readonly name?: string; readonly reportError: ReportError }
  // A struct in registers is compared with another object.
  | { readonly is: 'compare'; readonly target: Target; readonly reportError: ReportError }
  // A field is read from an object that has been stored.
  | { readonly is: 'read'; readonly source: Definite; readonly name?: string; readonly reportError: ReportError }
  // A field is read that a target's type does not have.
  | { readonly is: 'miss'; readonly target: Target; readonly name: string; readonly reportError: ReportError }
  // The structs or arrays in some array change places.
  | { readonly is: 'reorder' }
  // A handler or a kernel ends. State is stored by value, so nothing is shared beyond this.
  | { readonly is: 'end' };
