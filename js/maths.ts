// A bundle of its own, which the kernel sends when a reply first holds a formula.
import temml from "temml";

/** Fills `place` with MathML, and says whether the TeX could be read. It allows no link and no image. */
export function typeset(tex: string, display: boolean, place: HTMLElement) {
  try {
    temml.render(tex, place, { displayMode: display, throwOnError: true, trust: false, maxSize: [20, 200] });
    return true;
  } catch {
    return false;
  }
}
