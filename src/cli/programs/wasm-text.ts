import { Inspector } from '../../compiler/source/inspector.js';

interface Chunk {
  readonly streamId?: string;
  readonly chunk: { readonly lines: string[] };
}

/** WebAssembly's text format, from the disassembler in V8's debugger. */
export function wasmText(bytes: Uint8Array<ArrayBuffer>): string {
  return Inspector.with((inspector) => {
    inspector.post('Debugger.enable');
    // Enabling the debugger announced all the existing scripts, so the next to be announced is this module.
    let scriptId: string | undefined;
    inspector.on<{ scriptId: string }>('Debugger.scriptParsed', (script) => (scriptId = script.scriptId));
    new WebAssembly.Module(named(bytes));

    const { streamId, chunk } = inspector.post<Chunk>('Debugger.disassembleWasmModule', { scriptId });
    const chunks = [chunk.lines];
    while (streamId !== undefined && chunks.at(-1)!.length > 0)
      chunks.push(inspector.post<Chunk>('Debugger.nextWasmDisassemblyChunk', { streamId }).chunk.lines);
    return chunks.flat().join('\n');
  });
}

let modules = 0;

/** V8 announces no module that it has seen before, so each gets an empty custom section with a name of its own. */
function named(bytes: Uint8Array): Uint8Array<ArrayBuffer> {
  const name = Buffer.from(String(modules++));
  return Buffer.concat([bytes, Uint8Array.of(0, name.length + 1, name.length), name]);
}
