import type { Field } from "../types";

type Slider = NonNullable<Field["slider"]>;

/** A slider's own scale. One with no step counts tokens, and moves by doublings and their halves. */
export function scale({ low, high, step }: Slider) {
  if (step) {
    const decimals = String(step).split(".")[1]?.length ?? 0;
    const toText = (position: number) => String(Number(position.toFixed(decimals)));
    return { min: low, max: high, step, toPosition: (value: number) => value, toText };
  }
  const stops: number[] = [];
  for (let size = low; size < high; size *= 2) stops.push(size, size * 1.5);
  const sizes = [...stops.filter((size) => size < high), high];
  return {
    min: 0,
    max: sizes.length - 1,
    step: 1,
    toPosition: (value: number) =>
      Math.max(
        sizes.findLastIndex((size) => size <= value),
        0,
      ),
    toText: (position: number) => String(sizes[position]),
  };
}

/** Where a typed number puts the thumb. What the text really means is for the kernel to say. */
export function roughly(text: string, { step }: Slider) {
  const digits = step && step < 1 ? text.replace(",", ".") : text.replace(/[,. ](?=\d{3})/g, "");
  const value = Number.parseFloat(digits) * (/k\s*$/i.test(text) ? 1024 : 1);
  return Number.isFinite(value) ? value : null;
}
