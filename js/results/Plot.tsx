import { rangeOf, ticks } from "./scale";
import type { Results } from "./types";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, FOOT] = [340, 170, 44, 14, 8, 34];
const LONGEST_NAME = 18;

/** Each preset's score and its interval, against the time that a reply takes. */
export function Plot({ results }: { results: Results }) {
  const points = results.columns.flatMap(({ name, score, seconds }) =>
    score && seconds ? [{ name, score, seconds }] : [],
  );
  const [across, up] = [
    ticks(0, Math.max(...points.map(({ seconds }) => seconds))),
    ticks(...rangeOf(results.columns)),
  ];
  const share = (value: number, [low = 0, ...rest]: number[]) => (value - low) / ((rest.at(-1) ?? 1) - low);
  const x = (value: number) => LEFT + share(value, across) * (WIDTH - LEFT - RIGHT);
  const y = (value: number) => HEIGHT - FOOT - share(value, up) * (HEIGHT - FOOT - TOP);
  // Names are set from the top down, and each keeps clear of the one before.
  let floor = 0;
  return (
    <figure class="lw-figure">
      <figcaption class="lw-heading">Score against speed</figcaption>
      <svg class="lw-plot" viewBox={`0 0 ${WIDTH} ${HEIGHT}`} role="img" aria-label="Score against speed">
        {up.map((value) => (
          <g key={value}>
            <line x1={LEFT} x2={WIDTH - RIGHT} y1={y(value)} y2={y(value)} />
            <text x={LEFT - 6} y={y(value) + 4} text-anchor="end">
              {results.share ? `${Math.round(100 * value)}%` : value}
            </text>
          </g>
        ))}
        {across.map((value) => (
          <text key={value} x={x(value)} y={HEIGHT - FOOT + 15} text-anchor="middle">
            {value}
          </text>
        ))}
        <text x={(LEFT + WIDTH) / 2} y={HEIGHT - 3} text-anchor="middle">
          seconds a reply
        </text>
        {points
          .sort((one, other) => other.score.mean - one.score.mean)
          .map(({ name, score, seconds }) => {
            const isRight = x(seconds) > WIDTH * 0.6;
            floor = Math.max(y(score.mean) + 4, floor + 12);
            return (
              <g key={name} class="lw-point">
                <line
                  x1={x(seconds)}
                  x2={x(seconds)}
                  y1={y(score.low ?? score.mean)}
                  y2={y(score.high ?? score.mean)}
                />
                <circle cx={x(seconds)} cy={y(score.mean)} r={4} />
                <text x={x(seconds) + (isRight ? -8 : 8)} y={floor} text-anchor={isRight ? "end" : "start"}>
                  {name.length > LONGEST_NAME ? `…${name.slice(-LONGEST_NAME)}` : name}
                </text>
              </g>
            );
          })}
      </svg>
    </figure>
  );
}
