import { deepEqual, equal, rejects } from "node:assert/strict";
import { test } from "node:test";
import { Outbox } from "../chat/outbox";
import { keeper } from "../kernel/kept";
import { Stream } from "../kernel/stream";
import { connected, tab } from "./kernel";

test("a request is held until the kernel picks it up", async (context) => {
  context.mock.timers.enable({ apis: ["setTimeout"] });
  const { link, answer } = connected();
  const outcome = link.request("save");
  deepEqual(link.held.value, []);
  context.mock.timers.tick(500);
  deepEqual(link.held.value, ["save"]);
  await answer({ id: "another page's", result: 1 });
  await answer({ type: "received" });
  deepEqual(link.held.value, []);
  await answer({ result: 2 });
  equal(await outcome, 2);
});

test("an error shows until the next action, and a redraw does not hide it", async () => {
  const { link, answer, set } = connected();
  void link.act("load");
  await answer({ error: "No." });
  set("status", { text: "", failed: false, work: { text: "Loading" } });
  deepEqual(link.notice.value, { text: "No.", failed: true });
  void link.act("load");
  equal(link.notice.value.text, "");
  await answer({ result: { said: "Loaded." } });
  deepEqual(link.notice.value, { text: "Loaded.", failed: false });
});

test("a kernel that goes idle without a receipt is dead, which fails what is open and what follows", async () => {
  const { link, sent, answer, goIdle } = connected();
  void link.request("ping").catch(() => {});
  await answer({ type: "received" });
  goIdle();
  equal(link.dead.value, false);
  const open = link.request("save");
  goIdle();
  await rejects(open, /kernel has stopped/);
  await rejects(link.request("save"), /kernel has stopped/);
  equal(sent.length, 2);
});

test("Stop withdraws an Allow that a cell is holding up", async () => {
  const { link, sent, answer } = connected();
  void link.approve("first", "once");
  void link.stop();
  await answer({ id: sent[0]?.id, result: {} });
  void link.approve("second", "once");
  await answer({ result: {} });
  deepEqual(
    sent.filter(({ action }) => action === "approve").map(({ details }) => details),
    [{ approval: "second", answer: "once" }],
  );
});

test("messages go one at a time, in order", async () => {
  const { link, sent, answer } = connected();
  const outbox = new Outbox(link, tab()());
  for (const text of ["one", " ", "two"]) {
    outbox.text.value = text;
    outbox.send();
  }
  equal(sent.length, 1);
  await answer({ result: { recorded: true, whole: true } });
  await answer({ result: { recorded: true, whole: true } });
  deepEqual(
    sent.map(({ details }) => (details as { text: string }).text),
    ["one", "two"],
  );
  deepEqual([outbox.queue.value, outbox.text.value], [[], ""]);
});

for (const [outcome, box] of [
  [{ error: "No server." }, "one\n\ntwo\n\ntyping"],
  [{ result: { recorded: true, whole: false } }, "two\n\ntyping"],
] as const)
  test(`what was not recorded goes back into the box after ${JSON.stringify(outcome)}`, async () => {
    const { link, sent, answer } = connected();
    const outbox = new Outbox(link, tab()());
    for (const text of ["one", "two"]) {
      outbox.text.value = text;
      outbox.send();
    }
    outbox.text.value = "typing";
    await answer(outcome);
    deepEqual([outbox.text.value, outbox.queue.value, sent.length], [box, [], 1]);
  });

for (const [panel, resent, box] of [
  ["same", 1, ""],
  ["restarted", 0, "one\n\ntwo"],
] as const)
  test(`messages on their way outlive the page, for the ${panel} kernel`, () => {
    const [open, before, after] = [tab(), connected(), connected()];
    before.set("id", "same");
    after.set("id", panel);
    const first = new Outbox(before.link, open());
    for (const text of ["one", "two"]) {
      first.text.value = text;
      first.send();
    }
    const second = new Outbox(after.link, open());
    second.resume();
    deepEqual(
      after.sent.map(({ details }) => details),
      before.sent.slice(0, resent).map(({ details }) => details),
    );
    equal(second.text.value, box);
  });

test("typed text outlives the page, for its own session alone, and needs no storage", () => {
  const open = tab();
  open()("message", "").value = "precious";
  deepEqual([open()("message", "").value, open("other")("message", "").value], ["precious", ""]);
  const sandboxed = keeper("test", () => {
    throw new Error("denied");
  })("message", "");
  sandboxed.value = "still here";
  equal(sandboxed.value, "still here");
});

test("a gap in the stream asks once for the whole reply", () => {
  let asked = 0;
  const stream = new Stream(() => new Promise(() => asked++));
  const delta = (n: number, text: string, key?: string) =>
    stream.receive({ type: "delta", n, key, text, reasoning: "" });
  delta(1, "a", "k");
  delta(2, "b");
  delta(4, "d");
  delta(5, "e");
  deepEqual([stream.arrived.value.text, asked], ["ab", 1]);
  delta(6, "abcde", "k");
  delta(7, "f");
  equal(stream.arrived.value.text, "abcdef");
});
