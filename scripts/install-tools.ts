// Installs the tools that its arguments name, one after another. scripts/test.ts runs two of these at once.
import { install } from './install.js';
import { TOOLS } from './tools.js';

for (const tool of Object.values(TOOLS)) if (process.argv.includes(tool.name)) install(tool);
