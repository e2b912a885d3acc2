import { deepEqual, equal } from "node:assert/strict";
import { test } from "node:test";
import { Drafts, estimate } from "../presets/drafts";
import { roughly, scale } from "../presets/slider";
import type { Entry, Field, Presets, Texts } from "../types";
import { tab } from "./kernel";

function entry(name: string, texts: Texts = {}, group: Entry["group"] = "starters") {
  return { key: group === "running" ? `running:${name}` : name, id: name, name, texts, group } as Entry;
}

function form(...more: Entry[]) {
  const entries = [entry("A", { temperature: "1" }), entry("B"), ...more];
  const presets = { entries, running: "A", offered: null } as Presets;
  const page = tab();
  const reopen = () => new Drafts(() => presets, page());
  return { presets, reopen, drafts: reopen() };
}

const labels = (drafts: Drafts) => drafts.choices.map(({ group, label }) => `${group}: ${label}`);

test("a draft lasts through other picks, a new running preset and a refresh, until it is reverted", () => {
  const { presets, drafts, reopen } = form();
  drafts.edit("system_prompt", "Mine");
  drafts.follow();
  presets.running = "B";
  equal(drafts.picked.texts.system_prompt, "Mine");
  drafts.pick("B");
  deepEqual(drafts.picked.texts, {});
  drafts.pick("A");
  deepEqual(reopen().picked.texts, { temperature: "1", system_prompt: "Mine" });
  drafts.revert();
  deepEqual(reopen().picked.texts, { temperature: "1" });
});

test("a draft outlives the preset that it began from", () => {
  const { presets, drafts } = form(entry("C", {}, "yours"));
  drafts.pick("C");
  drafts.edit("seed", "1");
  presets.entries.pop();
  deepEqual(labels(drafts), ["Not saved: C (edited)", "Starters: A (running)", "Starters: B"]);
  deepEqual(drafts.picked.texts, { seed: "1" });
});

test("typing the old value again is no edit", () => {
  const { drafts } = form();
  drafts.edit("seed", "1");
  drafts.edit("seed", "");
  equal(drafts.isEdited, false);
});

test("the picker follows the running preset only while it is on it", () => {
  const { presets, drafts } = form(entry("C"));
  drafts.pick("A");
  drafts.follow();
  presets.running = "B";
  equal(drafts.picked.entry.key, "B");
  drafts.pick("C");
  drafts.follow();
  presets.running = "A";
  equal(drafts.picked.entry.key, "C");
});

test("an edit that was saved and not applied is offered", () => {
  const { presets, drafts } = form(entry("A", { temperature: "0" }, "running"));
  Object.assign(presets, { running: "running:A", offered: "A" });
  deepEqual([drafts.picked.entry.key, drafts.isRunning(drafts.picked)], ["A", false]);
});

test("an applied edit is one line in the picker, in the kernel's spelling", () => {
  const { presets, drafts } = form();
  drafts.edit("temperature", "0,50");
  const sent = drafts.picked;
  presets.entries.push(entry("A", { temperature: "0.5" }, "running"));
  presets.running = "running:A";
  drafts.applied(sent);
  deepEqual(labels(drafts), ["Starters: A (running, edited)", "Starters: B"]);
});

test("what is typed while a save or a reload is on its way stays", () => {
  const { presets, drafts } = form();
  drafts.edit("seed", "1");
  const sent = drafts.picked;
  drafts.edit("seed", "12");
  drafts.applied(sent);
  presets.entries.push(entry("Mine", sent.texts, "yours"));
  drafts.saved(sent, "Mine");
  deepEqual(labels(drafts), ["Yours: Mine (edited)", "Starters: A (running)", "Starters: B"]);
  deepEqual([drafts.picked.entry.key, drafts.picked.texts.seed], ["Mine", "12"]);
});

test("without the kernel, the texts say whether it is a reload", () => {
  const fields = [
    { key: "seed", effect: "live" },
    { key: "ctx_size", effect: "reload" },
  ] as Field[];
  equal(estimate(fields, { ctx_size: "512" }, { ctx_size: "512", seed: "1" }).action, "live");
  equal(estimate(fields, { ctx_size: "512" }, {}).action, "reload");
});

test("sliders give round numbers, and reach both ends", () => {
  equal(scale({ low: 0, high: 2, step: 0.05 }).toText(0.1 + 0.2), "0.3");
  const { max, toText, toPosition } = scale({ low: 512, high: 2500, step: null });
  deepEqual(
    Array.from({ length: max + 1 }, (_, at) => toText(at)),
    ["512", "768", "1024", "1536", "2048", "2500"],
  );
  deepEqual([4, 1100, 1e6].map(toPosition), [0, 2, max]);
});

test("the thumb follows a number however it is typed", () => {
  deepEqual(
    ["1,25", "", "x"].map((text) => roughly(text, { low: 0, high: 2, step: 0.05 })),
    [1.25, null, null],
  );
  deepEqual(
    ["8,192", "8k"].map((text) => roughly(text, { low: 1, high: 2, step: null })),
    [8192, 8192],
  );
});

test("a server that is ticked is not unticked by applying the draft", async () => {
  const { presets, drafts } = form();
  drafts.edit("temperature", "2");
  await drafts.alongWith(async () => {
    presets.entries.push(entry("A", { temperature: "1", mcp_server_ids: "files" }, "running"));
    presets.running = "running:A";
  });
  deepEqual(drafts.picked.texts, { temperature: "2", mcp_server_ids: "files" });
});

test("an edit moves onto what another notebook has saved, and remembers what it replaced", () => {
  const { presets, drafts } = form();
  drafts.edit("temperature", "2");
  presets.entries[0] = entry("A", { temperature: "0.5", seed: "7" });
  drafts.edit("top_k", "3");
  deepEqual(drafts.picked.texts, { temperature: "2", seed: "7", top_k: "3" });
  deepEqual(drafts.baseOf(drafts.picked), { temperature: "1", top_k: "" });
});

test("saving over a preset shows what was saved, and Undo brings both drafts back", () => {
  const { presets, drafts, reopen } = form();
  drafts.pick("B");
  drafts.edit("seed", "pending");
  drafts.pick("A");
  drafts.edit("seed", "typed");
  const sent = drafts.picked;
  presets.entries[1] = entry("B", sent.texts);
  const edit = drafts.saved(sent, "B");
  deepEqual([drafts.picked.texts.seed, drafts.isEdited], ["typed", false]);

  drafts.edit("seed", "since");
  presets.entries[1] = entry("B");
  const later = reopen();
  later.undo(JSON.parse(JSON.stringify(edit)));
  equal(later.picked.entry.key, "A");
  deepEqual(
    later.choices.map(({ key }) => later.find(key)?.texts.seed),
    ["since", "typed", "pending"],
  );
});

test("an edit goes with its preset to a new name, and back", () => {
  const { presets, drafts } = form(entry("C", {}, "yours"));
  drafts.pick("C");
  drafts.edit("seed", "1");
  presets.entries[2] = entry("D", {}, "yours");
  const edit = drafts.renamed("C", "D");
  deepEqual([labels(drafts)[0], drafts.picked.texts], ["Yours: D (edited)", { seed: "1" }]);
  presets.entries[2] = entry("C 2", {}, "yours");
  drafts.undo(edit, { C: "C 2" });
  deepEqual([labels(drafts)[0], drafts.picked.texts], ["Yours: C 2 (edited)", { seed: "1" }]);
});

test("an applied edit of a running preset that is not saved leaves nothing to revert", () => {
  const { presets, drafts } = form(entry("C", {}, "running"));
  presets.running = "running:C";
  drafts.edit("seed", "1");
  const sent = drafts.picked;
  presets.entries[2] = entry("C", { seed: "1" }, "running");
  drafts.applied(sent);
  equal(labels(drafts)[0], "Not saved: C (running)");
});
