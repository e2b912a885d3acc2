import type { Head } from "./types";

/** The lowest and the highest end of the columns' intervals. */
export function rangeOf(heads: Head[]): [number, number] {
  const ends = heads.flatMap(({ score }) =>
    score ? [score.low ?? score.mean, score.high ?? score.mean] : [],
  );
  return [Math.min(...ends), Math.max(...ends)];
}

/** Round numbers, three to six of them, from at most `low` to at least `high`. */
export function ticks(low: number, high: number) {
  const rough = (high - low || Math.abs(high) || 1) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5, 10].find((each) => each * power >= rough) ?? 10);
  const first = Math.floor(low / step + 1e-9);
  const count = Math.max(Math.ceil(high / step - 1e-9) - first, 1) + 1;
  return Array.from({ length: count }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}
