import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Libraries } from "./libraries";
import type { Link } from "./link";

/** What every view has, in a panel and in a result. */
interface View {
  link: Link;
  libraries: Libraries;
}

export const ViewContext = createContext<View | null>(null);
export const useView = () => useContext(ViewContext) as View;
