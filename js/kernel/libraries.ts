import { signal } from "@preact/signals";
import type { Link } from "./link";

interface Modules {
  highlighter: typeof import("../highlighter");
  maths: typeof import("../maths");
}

// Each panel has its own copy of this file, so what has been loaded is kept on the page.
const page = globalThis as { lemonWidgetsLibraries?: Partial<Modules> };
page.lemonWidgetsLibraries ??= {};
const loaded = page.lemonWidgetsLibraries;

/** The large libraries, which the kernel sends when a reply first needs one. */
export class Libraries {
  private readonly arrivals = signal(0);
  private readonly asked = new Set<string>();

  constructor(private readonly link: Link) {}

  /** `undefined` until it has arrived. A component that calls this is then drawn again. */
  get<Name extends keyof Modules>(name: Name): Modules[Name] | undefined {
    void this.arrivals.value;
    // If the library cannot be had, the text stays as it was written, which is still readable.
    if (!loaded[name] && !this.asked.has(name)) this.load(name).catch(console.warn);
    return loaded[name];
  }

  private async load(name: keyof Modules) {
    this.asked.add(name);
    const { source } = await this.link.request<{ source: string }>("library", { name });
    const address = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    loaded[name] = await import(address);
    URL.revokeObjectURL(address);
    this.arrivals.value += 1;
  }
}
