// Groups of functions from a small whole number to a number. They import nothing from the library.
export * as arrays from './arrays.js';
export * as captured from './captured.js';
export * as classes from './classes.js';
export * as control from './control.js';
export * as functions from './functions.js';
export * as objects from './objects.js';
export * as patterns from './patterns.js';
