import { useState } from "preact/hooks";

/** The kernel's value, except that what the user chose is shown until the kernel has dealt with it. */
export function useOptimistic<Value>(actual: Value, ask: (value: Value) => Promise<unknown>) {
  const [pending, setPending] = useState<{ value: Value } | null>(null);

  function choose(value: Value) {
    const made = { value };
    setPending(made);
    void ask(value).then(() => setPending((now) => (now === made ? null : now)));
  }

  return [pending ? pending.value : actual, choose] as const;
}
