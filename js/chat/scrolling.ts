import { useLayoutEffect, useRef, useState } from "preact/hooks";

const NEAR = 40;

/** Keeps a log at its end as it grows, until the user scrolls up. */
export function useFollowing() {
  const log = useRef<HTMLElement>(null);
  const following = useRef(true);
  const [away, setAway] = useState(false);

  function toEnd() {
    following.current = true;
    setAway(false);
    log.current?.scrollTo(0, log.current.scrollHeight);
  }

  useLayoutEffect(() => {
    const element = log.current as HTMLElement;
    let top = 0;
    const onScroll = () => {
      const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < NEAR;
      // Text that arrives also leaves the end behind, so only a move upwards stops the following.
      following.current = atEnd || (following.current && element.scrollTop >= top);
      top = element.scrollTop;
      setAway(!following.current);
    };
    const resized = new ResizeObserver(() => following.current && toEnd());
    for (const each of [element, ...element.children]) resized.observe(each);
    element.addEventListener("scroll", onScroll);
    return () => resized.disconnect();
  }, []);

  return { log, away, toEnd };
}
