import { Fragment } from "preact";

/** Short facts with dots between them. A line ends between two facts, and so not between a figure and its unit. */
export function Facts({ text = "" }: { text?: string }) {
  return (
    <>
      {text.split(" · ").map((fact, index) => (
        <Fragment key={index}>
          {index > 0 && " · "}
          <span class="lw-fact">{fact}</span>
        </Fragment>
      ))}
    </>
  );
}
