import { useEffect, useState } from "preact/hooks";
import type { Link } from "./link";
import { usePanel } from "./panel";

const PAUSE_MS = 120;

type Details = Record<string, unknown>;

/**
 * The kernel's latest answer to a request, which is made again after each pause in the changes of
 * `inputs`. With no `details`, nothing is asked. `held` says that a cell keeps the answer out of date.
 */
export function useFetched<Result>(action: string, details: Details | null, inputs: unknown[]) {
  return useAnswer<Result>(usePanel().link, action, details, inputs);
}

/** `useFetched`, outside a panel. */
export function useAnswer<Result>(link: Link, action: string, details: Details | null, inputs: unknown[]) {
  const [answer, setAnswer] = useState<{ details: Details; result: Result } | null>(null);
  useEffect(() => {
    if (!details) return setAnswer(null);
    let wanted = true;
    const ask = async () => {
      const result = await link.request<Result>(action, details).catch(() => null);
      if (wanted) setAnswer(result && { details, result });
    };
    const timer = setTimeout(ask, PAUSE_MS);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [Boolean(details), ...inputs]);
  return { result: answer?.result, asked: answer?.details, held: link.held.value.includes(action) };
}
