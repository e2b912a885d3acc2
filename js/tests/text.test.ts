import { deepEqual, equal, match } from "node:assert/strict";
import { test } from "node:test";
import cases from "../../tests/data/markdown.json";
import { highlight } from "../highlighter";
import { duration, moment, readable, signature, spelledOut } from "../text/format";
import { isSafeAddress, parse } from "../text/markdown";

/** The tokens of one type, however deep they are. */
function found(text: string, type: string) {
  const tokens: Record<string, string>[] = [];
  JSON.stringify(parse(text), (_, value) => {
    if (value?.type === type) tokens.push(value);
    return value;
  });
  return tokens;
}

for (const { text, formulas } of cases)
  test(`the panel finds the formulas that a cell finds in ${JSON.stringify(text)}`, () => {
    deepEqual(
      found(text, "formula").map(({ tex }) => tex?.replace(/\s+/g, " ")),
      formulas,
    );
  });

test("HTML is text, and only web and mail addresses are links", () => {
  deepEqual(found("<script>x</script>\n\na <img src=x>", "html"), []);
  deepEqual(["HTTPS://a", "mailto:a@b", "javascript:x", "//a", "data:,"].map(isSafeAddress), [
    true,
    true,
    false,
    false,
    false,
  ]);
});

test("code is coloured and escaped, if its language is known", () => {
  match(highlight('if a < "<b>": pass', "py") ?? "", /hljs-keyword">if<.* &lt; .*&lt;b&gt;/);
  equal(highlight("x", "no-such"), undefined);
});

test("JSON is set out with every digit and letter kept", () => {
  const text = '{"id":12345678901234567890,"a":["\\u00e9, [x]",{}]}';
  equal(readable(text), '{\n  "id": 12345678901234567890,\n  "a": [\n    "é, [x]",\n    {}\n  ]\n}');
  equal(readable("{not JSON"), "{not JSON");
});

test("arguments read as a call", () => {
  deepEqual(['{"table": "users", "ids": [1, 2]}', "{}", '{"broken'].map(signature), [
    'table="users", ids=[1, 2]',
    "",
    '{"broken',
  ]);
});

test("times are as short as will do", () => {
  deepEqual([0, 0.25, 1.24, 119.7].map(duration), ["1 ms", "250 ms", "1.2 s", "2 min 0 s"]);
  const now = new Date(2030, 5, 2, 12);
  const moments = [new Date(2030, 5, 2, 10, 5), new Date(2030, 5, 1, 10, 5), new Date(2029, 5, 2)];
  deepEqual(
    moments.map((time) => moment(time, now, "en-GB")),
    ["Today, 10:05", "1 Jun, 10:05", "2 Jun 2029"],
  );
});

test("an argument of several lines is shown as those lines", () => {
  equal(
    spelledOut('{"code": "a = 1\\nb = 2", "n": "x"}'),
    '{\n  "code":\n  │ a = 1\n  │ b = 2\n  "n": "x"\n}',
  );
});
