"""Long conversations, with questions whose evidence lies somewhere in them."""

import itertools
import json
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Message = dict[str, Any]
Turn = list[Message]

# For a question, and for a turn whose recording ends without an answer.
PLAIN_REPLY = {"role": "assistant", "content": "All right."}


@dataclass(frozen=True)
class Question:
    """`evidence` occurs verbatim in exactly one message, and is needed to answer `text`."""

    text: str
    evidence: str
    answer: str = ""
    # Evidence in further messages, all of which is needed too.
    more: tuple[str, ...] = ()


Conversation = tuple[list[Message], list[Question]]

_UNANSWERABLE = 5
_TALKS = Path(__file__).parent / "talks"


def talks(folder: str) -> list[Conversation]:
    """The written conversations in `talks/tuning` or `talks/unseen`. A model wrote them and their questions."""
    return [_talk(path.read_text(encoding="utf-8")) for path in sorted((_TALKS / folder).glob("*.txt"))]


def _talk(text: str) -> Conversation:
    """A line that begins with "> " is the user's. A question's line is: question | answer | evidence."""
    said, asked = (filter(None, part.splitlines()) for part in text.split("# Questions\n"))
    messages = [
        {"role": "user" if line.startswith("> ") else "assistant", "content": line.removeprefix("> ")}
        for line in said
    ]
    rows = (line.split(" | ") for line in asked)
    return messages, [Question(question, evidence, answer) for question, answer, evidence in rows]


# statement | a question that invites it | the bare reply | values | direct, reworded, paraphrased question
_FACTS = """
{my} dog is called {v} | What is {your} dog called? | He answers to {v} | Biscuit,Waffles,Rufus,Pickle
 | What's {my} dog's name? | Remind me what we call {my} dog. | What name goes on the tag for {my} puppy?
{my} last holiday was a week in {v} | Where was {your} last holiday? | A week in {v} | Porto,Hanoi,Oslo,Crete
 | Where was {my} last holiday? | Which place did I mention for {my} holidays? | Where was {my} vacation?
{my} car is a grey {v} | What car is {your} these days? | A grey {v} | Skoda,Volvo,Corolla,Mazda
 | What make is {my} car? | I need wipers for {my} car, which model is it? | Which brand is {my} vehicle?
{my} worst allergy is to {v} | What is {your} worst allergy? | Definitely {v} | sesame,prawns,walnuts,kiwi
 | What is {my} allergy? | Given {my} allergic reactions, what do I leave out? | What food makes {me} ill?
{my} rent went up to {v} a month | How high is {your} rent now? | It comes to {v} | 1240,985,1615,1430
 | How much is {my} rent? | What does renting cost {me} each month? | What does the landlord charge {me}?
{my} birthday falls on {v} | When is {your} birthday? | It falls on {v} | 9 March,23 July,2 October,17 May
 | When is {my} birthday? | By what date do I need a cake for {my} birthday? | On what day was {i} born?
{my} new job is at {v} | Where is {your} new job? | Over at {v} | Norvik Labs,Halden Press,Brightwell,Oakum
 | Where is {my} new job? | Which company gave {me} a job? | Who is {my} employer?
{my} locker code at the gym is {v} | What is {your} gym locker code? | It is set to {v} | 4821,7306,1958,6642
 | What's {my} locker code? | Which numbers open {my} locker? | What's the combination for {my} padlock?
{my} favourite novel is {v} | Which novel is {your} favourite? | It has to be {v} | Emma,Dune,Beloved,Ulysses
 | What is {my} favourite novel? | Which of all novels means most to {me}? | Which book ranks top for {me}?
{my} dentist is Dr {v} | Who is {your} dentist? | That would be Dr {v} | Okafor,Lindqvist,Moreau,Tanaka
 | Who is {my} dentist? | Whom do I ring to move {my} dentist's appointment? | Who looks after {my} teeth?
{my} music lessons are on the {v} | What are {your} music lessons on? | On the {v} | cello,oboe,banjo,harp
 | What are {my} music lessons on? | Which instrument do I bring to {my} lesson? | What can {i} play?
{my} marathon time was {v} | What was {your} marathon time? | The clock said {v} | 3:52,4:17,3:29,5:04
 | What was {my} marathon time? | How long did the marathon take {me}? | How fast did {i} finish the race?
{my} degree was in {v} | What was {your} degree in? | Four years of {v} | geology,linguistics,pharmacy,law
 | What was {my} degree in? | Which subject is on {my} degree certificate? | What did {i} study at college?
{my} kitchen is being painted {v} | How is {your} kitchen being painted? | All in {v} | ochre,teal,coral,lilac
 | How is {my} kitchen being painted? | What colour was picked for {my} kitchen? | What shade are {my} walls?
{my} flight lands at {v} | When does {your} flight land? | Not until {v} | 18:45,06:20,21:10,13:35
 | When does {my} flight land? | What time is {my} flight arriving? | When does {my} plane get in?
{my} wifi password is {v} | What is {your} wifi password? | Try {v} | otter-91,plum-tree-4,k7Rq2x,blue-fjord
 | What's {my} wifi password? | How does a guest join {my} wifi? | What do I type to get on {my} network?
"""
_PEOPLE = "sister,brother,neighbour,cousin,boss,aunt,flatmate,uncle"
_TOPICS = """dog training,holiday packing,car insurance,hay fever,rent contracts,birthday presents,
job interviews,gym routines,writing a novel,brushing teeth,music theory,marathon shoes,online degrees,
kitchen storage,cheap flights,password managers,sourdough,tomato plants,chess openings,tax returns,
sleeping better,bike repair,spreadsheets,learning Spanish,houseplants,budgeting,photography,board games,
public speaking,recycling,knitting,camping,coffee brewing,Python scripts,moving house,bird watching"""
_CHATTER = """Any tips on {t}?|I spent the whole evening reading about {t}.|Is {t} worth the time?
|My {p} keeps going on about {t}, and I never know what to say.|How much should I spend on {t}?
|I tried {t} last week and it went badly. What did I do wrong?|Explain {t} as if I were new to it.
|My {p} and I disagree about {t}. Who usually gets it right?|Which is easier to pick up, {t} or {u}?
|I have {n} minutes a day for {t}. Can you make me a plan?|Work was long today, so let's talk about {t}."""
_ADVICE = """With {t}, it pays to start small and keep notes on what works.
|Most people overthink {t} at first.
|Set aside about {n} minutes, and stop while it is still fun.|A friend who knows {t} can save you weeks.
|The usual mistake is to buy too much before you know what you need.|Much of this applies to {u} as well.
|Your local library probably has a good book on {t}.|Compare at least three options before you pay.
|It is normal for the first month to feel slow.|You could ask your {p} for a second opinion.
|Pick one day of the week and make it a habit.|Write down the date, the cost and the name of each thing.
|Opinions on {t} differ, so try both ways and see which suits you.|Do not let one bad day put you off."""
_OPENERS = "By the way, |Before I forget, |Funny thing: |Oh, and |I meant to say that |Anyway, "
_ACKNOWLEDGEMENTS = "Good to know.|Thanks for telling me.|That is interesting!|I see.|Noted."


def turns_of(messages: list[Message]) -> list[Turn]:
    """Each user message with all that answers it."""
    turns: list[Turn] = []
    for message in messages:
        if message["role"] == "user":
            turns.append([])
        turns[-1].append(message)
    return [turn if turn[-1]["role"] == "assistant" else [*turn, PLAIN_REPLY] for turn in turns]


def planted(seed: int, turns: int) -> Conversation:
    """Chatter of `turns` exchanges, with facts in its first three quarters.

    Each kind of fact is told of the user and of three other people, a third of the time as the bare reply
    to a question. A third of the questions repeat the fact's words, a third reword it around one of them,
    and a third share none but the person's.
    """
    rng = random.Random(seed)
    exchanges = [[_chatter(rng, _CHATTER, 1), _advice(rng)] for _ in range(turns)]
    slots = rng.sample(range(1, turns * 3 // 4, 2), turns * 3 // 8)
    kinds = [line.split(" | ") for line in _FACTS.strip().replace("\n |", " |").splitlines()]
    questions = []
    for statement, invitation, reply, values, *wordings in rng.sample(
        kinds, min(len(kinds), len(slots) // 4)
    ):
        people = [None, *rng.sample(_PEOPLE.split(","), 3)]
        for rank, (person, value) in enumerate(zip(people, rng.sample(values.split(","), 4), strict=True)):
            words, slot = {**_pronouns(person), "v": value}, slots.pop()
            if rng.random() < 1 / 3:
                exchanges[slot - 1][1] += " " + invitation.format(**words)
                evidence = reply.format(**words)
                told = f"{evidence}."
            else:
                evidence = statement.format(**words)
                told = f"{rng.choice(_OPENERS.split('|'))}{evidence}."
            aside = f" {exchanges[slot][0]}" if rng.random() < 0.5 else ""
            exchanges[slot] = [told + aside, f"{_chatter(rng, _ACKNOWLEDGEMENTS, 1)} {_advice(rng)}"]
            if rank < 2:
                questions.append(Question(rng.choice(wordings).format(**words), evidence))
    messages = [
        {"role": role, "content": text}
        for exchange in exchanges
        for role, text in zip(("user", "assistant"), exchange, strict=True)
    ]
    return messages, _answerable(questions, messages)


def airline(path: Path) -> Iterator[Conversation]:
    """Tau-bench's recorded airline conversations, joined ten at a time, without system messages."""
    recorded = [json.loads(line)["messages"] for line in path.read_text(encoding="utf-8").splitlines()]
    for start in range(0, len(recorded), 10):
        messages = [m for each in recorded[start : start + 10] for m in each if m["role"] != "system"]
        yield messages, _answerable([q for m in messages for q in _questions_about(m)], messages)


def locomo(path: Path) -> Conversation:
    """One of LoCoMo's talks between two people, of whom the first to speak is the user."""
    talk = json.loads(path.read_text(encoding="utf-8"))
    lines = [line for number in range(1, len(talk)) for line in talk.get(f"session_{number}", ())]
    messages = [
        {
            "role": "user" if speaker == lines[0]["speaker"] else "assistant",
            "content": "\n".join(line["text"].strip() for line in own),
        }
        for speaker, own in itertools.groupby(lines, lambda line: line["speaker"])
    ]
    texts, questions = {line["dia_id"]: line["text"].strip() for line in lines}, []
    for asked in talk["qa"]:
        marks = list(dict.fromkeys(asked["evidence"]))
        if marks and texts.keys() >= set(marks) and asked["category"] != _UNANSWERABLE:
            first, *more = map(texts.__getitem__, marks)
            questions.append(Question(asked["question"], first, more=tuple(more)))
    return messages, questions


def _pronouns(person: str | None) -> dict[str, str]:
    if person is None:
        return {"my": "my", "your": "your", "me": "me", "i": "I"}
    return {"my": f"my {person}'s", "your": f"your {person}'s", "me": f"my {person}", "i": f"my {person}"}


def _chatter(rng: random.Random, templates: str, sentences: int) -> str:
    topic, other = rng.sample(_TOPICS.replace("\n", "").split(","), 2)
    text = " ".join(rng.sample(templates.replace("\n", "").split("|"), sentences))
    return text.format(t=topic, u=other, p=rng.choice(_PEOPLE.split(",")), n=rng.randrange(10, 60, 5))


def _advice(rng: random.Random) -> str:
    return _chatter(rng, _ADVICE, rng.choice((1, 2, 2, 3, 4, 10)))


def _answerable(questions: list[Question], messages: list[Message]) -> list[Question]:
    """Keep the questions that have one answer, found in one message."""
    texts = [f"{m.get('content') or ''} {m.get('tool_calls') or ''}" for m in messages]
    asked = [question.text for question in questions]
    return [q for q in questions if asked.count(q.text) == 1 and sum(q.evidence in t for t in texts) == 1]


def _questions_about(message: Message) -> Iterator[Question]:
    content = message.get("content") or ""
    if message["role"] == "user":
        if found := re.search(r"[^.!?]{0,40}\b([a-z]+)_([a-z]+)_\d{4}\b", content):
            name = f"{found[1]} {found[2]}".title()
            yield Question(f"What user ID did I give you for {name}?", found[0].strip())
    elif message["role"] == "tool" and content.startswith(("{", "[")):
        yield from _questions_about_result(message["name"], json.loads(content))


def _questions_about_result(tool: str, result: Any) -> Iterator[Question]:
    def field(record: dict[str, Any], key: str) -> str:
        return f'"{key}": {json.dumps(record[key])}'

    if tool == "get_user_details":
        name = " ".join(result["name"].values())
        yield Question(f"What's the email address of {name}?", field(result, "email"))
        yield Question(f"When was {name} born?", field(result, "dob"))
        yield Question(f"Which street does {name} live on?", field(result["address"], "address1"))
    elif tool == "get_reservation_details":
        code, payment = result["reservation_id"], result["payment_history"][0]
        yield Question(f"When was reservation {code} booked?", field(result, "created_at"))
        yield Question(f"How much did I pay for {code}?", json.dumps(payment)[1:-1])
    elif tool == "search_direct_flight" and result:
        flight = result[-1]
        yield Question(
            f"How much were the seats on flight {flight['flight_number']}?", field(flight, "prices")
        )
