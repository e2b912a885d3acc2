// A result or a review. The output above it holds a plain summary, which shows until this lives.
import { useEffect, useState } from "preact/hooks";
import { StatusLine } from "./header/StatusLine";
import { type Comm, Link } from "./kernel/link";
import { mount } from "./kernel/mount";
import { ResultsView } from "./results/ResultsView";
import { ReviewView } from "./results/ReviewView";

function Root({ link }: { link: Link }) {
  const [lives, setLives] = useState(false);
  useEffect(() => void link.request("ping").then(() => setLives(true), console.debug), []);
  const [results, review] = [link.get("results"), link.get("review")];
  if (!lives) return null;
  return (
    <div class="lw-root lw-live tex2jax_ignore mathjax_ignore">
      {results && <ResultsView link={link} results={results} />}
      {review && <ReviewView link={link} review={review} />}
      <StatusLine link={link} />
    </div>
  );
}

export default () => {
  let link: Link;
  return {
    initialize({ model }: { model: Comm }) {
      link = new Link(model);
    },
    render: ({ el }: { el: HTMLElement }) => mount(el, link, <Root link={link} />),
  };
};
