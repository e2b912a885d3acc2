import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.conversations import planted, talks
from lemon_widgets.context.recall.index import RecallIndex
from lemon_widgets.context.tokens.estimate import estimate_tokens
from tests.samples import SAMPLES


def chatter(turns, start=0):
    for n in range(start, start + turns):
        yield "user", f"Describe crater {n} on the moon."
        yield "assistant", f"Crater {n} is round and dusty."


def recall(messages, query, budget=300):
    with closing(RecallIndex()) as index:
        index.add(messages)
        return index.find(query, budget, estimate_tokens)


def among_chatter(*messages):
    return [*chatter(20), *messages, *chatter(20, 20)]


@pytest.mark.parametrize(
    ("fact", "query"),
    [
        ("We adopted two kittens.", "Am I adopting a kitten?"),
        ("I bought it on Monday.", "When did I buy it?"),
        ("I am allergic to sesame.", "Any allergies?"),
        ("We met at the Café Zoë.", "Where is zoe?"),
        ("It is under mia_li_3668.", "Who is Mia?"),
        ("The bug is in parseHeader.", "What about the header?"),
        ("Ticket ZX-90417 is closed.", "90417"),
        ("The commit was 9fceb02d.", "what was 9FCEB02D"),
        ("我的猫叫小白。", "猫叫什么名字？"),
        ("来月は京都へ旅行します。", "旅行はどこですか"),
        ("แมวของฉันชื่อส้ม", "แมวชื่ออะไร"),
        ("고양이는 세 살입니다.", "고양이가 몇 살이죠?"),
        ("मेरी किताब मेज़ पर है।", "किताबें कहाँ?"),
        ("Мою кошку зовут Мурка.", "Где кошка?"),
        ("اشتريت السَّيَّارَة أمس", "سيارة"),
    ],
)
def test_finds_a_fact_by_another_form_of_its_words(fact, query):
    assert f"user: {fact}" in recall(among_chatter(("user", fact)), query)


@pytest.mark.parametrize(
    ("said", "query"),
    [
        ("I can't even say.", "evening"),
        ("That was fine.", "fined"),
        ("We went out.", "outing"),
        ("Zoë will.", "willing"),
    ],
)
def test_a_keyword_does_not_match_a_stop_word_with_its_stem(said, query):
    assert recall([("user", said)], query) == []


def test_combining_marks_do_not_split_words():
    assert recall([("user", "किताब")], "कातिब") == []


@pytest.mark.parametrize("query", ["", "ok", "thanks!", "Great, sounds good.", "?!", "谢谢", "zeppelins"])
def test_finds_nothing_when_nothing_bears_on_the_query(query):
    assert recall(among_chatter(("user", "ok thanks! Great, sounds good. 谢谢")), query) == []


@pytest.mark.parametrize(
    "query", ['"kayak', "kayak AND", "NOT kayak", "x:kayak*", "NEAR(kayak", "kayak\0\ud83d"]
)
def test_a_query_is_never_search_syntax(query):
    assert recall([("user", "The kayak is red.")], query) == ["user: The kayak is red."]


def test_an_answer_comes_with_the_question_that_holds_the_words():
    exchange = [("assistant", "Where did you leave the spare key?"), ("user", "Under the blue pot.")]
    lines = recall(among_chatter(*exchange), "Where is the spare key?", 30)
    assert lines == [f"{speaker}: {text}" for speaker, text in exchange]


def test_tells_whose_thing_is_meant():
    dogs = [("user", f"My {owner}'s dog is called Rex.") for owner in ("aunt", "boss", "niece")]
    messages = among_chatter(("user", "My dog, the muddy one, is called Biscuit."), *chatter(3, 50), *dogs)
    assert "Biscuit" in recall(messages, "What is my dog called?", 22)[0]
    assert "boss" in recall(messages, "What is the dog of my boss called?", 22)[0]


def test_prefers_the_named_speaker_of_a_transcript():
    hers, his = ("user", "Ada: I took up pottery in the spring."), ("user", "Ben: I like pottery, Ada.")
    messages = among_chatter(hers, *chatter(3, 50), his)
    assert recall(messages, "When did Ada try pottery?", 18) == [f"user: {hers[1]}"]


def test_repeats_of_the_question_and_long_replies_do_not_bury_the_fact():
    def asking(start):
        for n in range(start, start + 150):
            yield "user", "What is my locker code?"
            yield "assistant", f"A locker code is easy to forget, reason {n}. {SAMPLES['english'] * 2}"

    messages = [*asking(0), ("user", "My locker code is 4821."), *asking(150)]
    lines = recall(messages, "What is my locker code?")
    assert "user: My locker code is 4821." in lines
    assert len(lines) == len(set(lines))


def test_the_latest_answer_to_a_repeated_question_is_found():
    messages = []
    for n in range(10):
        messages += [("assistant", "Which floor is it?"), ("user", f"Number {700 + n}."), *chatter(3, 3 * n)]
    assert "user: Number 709." in recall(messages, "floor")


def test_common_words_that_are_rare_together():
    messages = [("user", f"{('red kite', 'green boat')[n % 2]} {n}") for n in range(4000)]
    messages[2000] = ("user", "red boat sank")
    assert "user: red boat sank" in recall(messages, "the red boat")


def test_quotes_the_relevant_part_of_a_long_result():
    rows = [{"id": n, "city": "Tromsø" if n == 700 else "Leeds", "stock": 3 * n} for n in range(1200)]
    lines = recall([("tool list_shops({})", json.dumps(rows, ensure_ascii=False))], "The shop in Tromsø?")
    [line] = [line for line in lines if '{"id": 700, "city": "Tromsø", "stock": 2100}' in line]
    assert line.startswith("tool list_shops({}): …") and line.endswith("…")


def test_adjacent_passages_join():
    document = "The glacier moved again. " + SAMPLES["english"] * 2 + " The glacier then stopped."
    assert recall([("user", document)], "glacier", 1000) == [f"user: {document}"]


def test_a_result_is_found_by_its_arguments_however_long_they_are():
    label = f'tool save({{"path": "minutes.txt", "text": "{"blah " * 2000}"}})'
    [line] = recall([(label, "Saved 10 kB.")], "the minutes")
    assert line.endswith("…: Saved 10 kB.")


def test_a_question_after_a_pasted_document_is_heard():
    pasted = " ".join(f"item{n}" for n in range(5000))
    assert recall([("user", "The kayak is red.")], f"{pasted} And the kayak?") == ["user: The kayak is red."]


def test_grows_in_steps_from_any_thread():
    messages = among_chatter(("assistant", "What colour is the kayak?"), ("user", "Red."))
    with closing(RecallIndex()) as index, ThreadPoolExecutor(1) as pool:
        assert index.find("kayak", 300, estimate_tokens) == []
        for message in messages:
            pool.submit(index.add, [message]).result()
        lines = pool.submit(index.find, "kayak", 300, estimate_tokens).result()
    assert "user: Red." in lines
    assert lines == recall(messages, "kayak")


TEXTS = st.text(st.characters()) | st.sampled_from([text * n for text in SAMPLES.values() for n in (1, 5)])


@settings(deadline=None)
@given(st.lists(TEXTS, min_size=1, max_size=8), TEXTS, st.integers(0, 1500))
def test_lines_are_verbatim_distinct_ordered_and_within_budget(texts, noise, budget):
    lines = recall([(f"tool {n}", text) for n, text in enumerate(texts)], f"{texts[0]} {noise}", budget)
    assert sum(estimate_tokens(line) + 1 for line in lines) <= budget
    assert len(lines) == len(set(lines))
    sources = [int(line[5]) for line in lines]
    assert sources == sorted(sources)
    assert all(line[8:].strip("…") in texts[n] for n, line in zip(sources, lines, strict=True))


def recalled(message, *facts, **options):
    with closing(RecallIndex()) as index:
        index.add(among_chatter(*facts))
        return index.recall(message, 800, estimate_tokens, **options)


KAYAK = [("user", "The kayak is red, and it was a great day out."), ("assistant", "That sounds like fun.")]


@pytest.mark.parametrize(
    "message",
    [
        "Thanks, that's great",
        "What a day! I missed the bus, and then the printer jammed.",
        "That was fun to read. I am off to cook dinner now.",
        "How do I boil an egg?",
        "Really? Why?",
        "What a day",
        "Fun!",
        "Love the idea!",
        "Sounded the horn.",
        "It was a long week. Write a limerick about penguins.",
        "Don't forget to be brief.",
        "Das war ein langer Tag, und dann fiel auch noch der Bus aus.",
    ],
)
def test_a_message_that_does_not_reach_back_recalls_nothing(message):
    assert recalled(message, *KAYAK) == []


@pytest.mark.parametrize(
    "message",
    [
        "What colour is the kayak?",
        "btw what colour was my kayak",
        "Chase up the order for the kayak",
        "Write an advert for the kayak.",
        "I am selling things this spring. Write an advert for the kayak.",
        "Write an advert for the kayak. My cousin wants the garage cleared by Friday.",
        "We move house in May, and the shed is crammed. Please draft a listing for the kayak!",
        "I am selling things this spring, and clearing the garage. What colour is the kayak?",
        "I forget the colour of the kayak.",
        "Hmm. I forget the colour of the kayak.",
        "Now describe kayak colours in a poem.",
        "It is the red kayak.",
        "Kayak de qué color",
    ],
)
def test_a_question_an_order_or_a_close_match_recalls(message):
    assert f"user: {KAYAK[0][1]}" in recalled(message, *KAYAK)


def test_a_question_that_is_mostly_about_something_new_takes_less_room():
    facts = [("user", f"Shaft {n} holds ice.") for n in range(30)]
    general = recalled("How do glaciers and comets keep their ice?", *facts)
    assert 2 * len(general) < len(recalled("Where is the ice?", *facts))


def test_a_question_in_passing_takes_less_room_than_one_by_itself():
    passing = recalled("The telescope arrived on Friday, but clouds spoiled the weekend. Is a crater dusty?")
    assert 0 < 4 * len(passing) < len(recalled("Is a crater dusty?"))


def test_a_speakers_name_is_no_part_of_the_topic():
    with closing(RecallIndex()) as index:
        index.add([("assistant", f"Thanks, Ada! Day {n} was at Easter.") for n in range(3)])
        assert index.topic_of("Where were Ada's trips at Easter?") == "Where were trips at Easter?"


def test_a_question_about_the_past_may_be_all_small_words():
    assert "user: We went to Lisbon." in recalled("Where did we go?", ("user", "We went to Lisbon."))


def test_what_the_prompt_holds_is_not_quoted():
    fact, rest = f"user: {KAYAK[0][1]}", "assistant: That sounds like fun."
    lines = recalled("What colour is the kayak?", *KAYAK, sent=f"A summary.\n{fact}")
    assert (fact in lines, rest in lines) == (False, True)


def test_a_question_about_someone_prefers_what_they_said():
    greetings = [("assistant", f"Good to hear from you, Ada. It is day {n}.") for n in range(3)]
    hers, his = ("user", "Pottery fills the evenings."), ("assistant", "Pottery is too messy.")
    for first, second in [("user", "assistant"), ("assistant", "user")]:
        role = {"user": first, "assistant": second}
        messages = [(role[who], text) for who, text in [*greetings, *chatter(9), hers, *chatter(9, 9), his]]
        assert recall(messages, "Does Ada like pottery? Pottery!", 14) == [f"{first}: {hers[1]}"]


def test_recalls_most_evidence_of_written_conversations_for_few_tokens():
    found, spent = [], []
    for messages, questions in talks("tuning"):
        lines = [(message["role"], message["content"]) for message in messages]
        with closing(RecallIndex()) as index:
            index.add(lines)
            found += [q.evidence in "\n".join(index.recall(q.text, 900, estimate_tokens)) for q in questions]
            for row in range(60, len(lines), 2):
                quoted = index.recall(lines[row][1], 900, estimate_tokens, end=row - 30)
                spent.append(sum(map(estimate_tokens, quoted)))
    assert (sum(found) / len(found) > 0.7, sum(spent) / len(spent) < 120) == (True, True)


def test_recalls_most_planted_facts():
    found = []
    for seed in range(3):
        messages, questions = planted(seed, 300)
        with closing(RecallIndex()) as index:
            index.add((message["role"], message["content"]) for message in messages)
            found += [q.evidence in "\n".join(index.find(q.text, 800, estimate_tokens)) for q in questions]
    assert sum(found) / len(found) >= 0.75
