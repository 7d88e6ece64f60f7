import { array, f64, kernel } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { f64InstructionsIn, matrixFfmaShare, orderBookF64Instructions } from '../../../bench/counts/compiled.js';
import { findTool, TOOLS } from '../../../scripts/tools.js';
import { definitionOf } from '../../../src/device/kernel.js';

describe.skipIf(!findTool(TOOLS.ptxas) || !findTool(TOOLS.nvdisasm))('in machine code', () => {
  test('the count of f64 instructions sees arithmetic and conversions', () => {
    const scaled = kernel({ xs: array(f64) }, (i, { xs }) => void (xs[i] = i * 0.1));
    expect(f64InstructionsIn(definitionOf(scaled).routine().machine)).toBe(2);
  });

  test("the order book's bulk kernels have no f64 instruction", () => expect(orderBookF64Instructions()).toBe(0));

  test("85% of the matrix kernel's main loop is FFMA", () => expect(matrixFfmaShare()).toBeGreaterThanOrEqual(0.85));
});
