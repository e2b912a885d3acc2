import { type Signal, signal } from "@preact/signals";

export type Keep = <Value>(name: string, initial: Value) => Signal<Value>;

/** Makes signals that outlive a page refresh and a kernel restart, for what a user has typed. */
export function keeper(scope: string, storage: () => Storage = () => sessionStorage): Keep {
  return <Value>(name: string, initial: Value) => {
    const key = `lemon-widgets:1:${scope}:${name}`;
    const kept = signal(initial);
    // A sandboxed frame has no storage, and a full one refuses more. The value then lasts as the page does.
    try {
      kept.value = JSON.parse(storage().getItem(key) ?? "null") ?? initial;
    } catch {}
    kept.subscribe((value) => {
      try {
        storage().setItem(key, JSON.stringify(value));
      } catch {}
    });
    return kept;
  };
}
