// vitest runs a setup file again before each test file, but not the modules that it imports.
import './share-kernels.js';
