"""The cases of `benchmarks.tasks`. A model wrote them and their answers.

Prompts are worked on with `TUNING`, and figures are reported on `UNSEEN`: do not tune on that one.
"""

import datetime
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import pydantic


class Question(NamedTuple):
    """A right reply holds `answer`, and not `outdated`."""

    text: str
    answer: str
    outdated: str | None = None


class Cases(NamedTuple):
    label_prompt: str
    labels: dict[str, str]
    record: type[pydantic.BaseModel]
    records: dict[str, tuple[Any, ...]]
    table: Callable[[], tuple[list[dict[str, Any]], list[Question]]]
    tool_questions: list[Question]
    criterion: str
    verdicts: dict[tuple[str, str], bool]
    facts: list[Question]
    fact_questions: list[Question]


def count_stock(product: str) -> int:
    """Count how many of a product are in the warehouse."""
    return {"lamp": 412, "chair": 87}[product.lower().removesuffix("s")]


def track_parcel(number: str) -> str:
    """Tell in which town a parcel is now."""
    return {"P-204": "Utrecht", "P-981": "Leipzig"}[number]


def find_extension(person: str) -> int:
    """Look up a colleague's telephone extension."""
    return {"mira": 5521, "jonas": 3068}[person.lower()]


def find_manager(team: str) -> str:
    """Look up who manages a team."""
    return {"payroll": "Mira", "design": "Jonas"}[team.lower().removesuffix(" team")]


TOOLS: list[Callable[..., Any]] = [count_stock, track_parcel, find_extension, find_manager]


class Invoice(pydantic.BaseModel):
    supplier: str
    due: datetime.date
    amount: float


class Booking(pydantic.BaseModel):
    guest: str
    arrival: datetime.date
    nights: int


def _sales() -> tuple[list[dict[str, Any]], list[Question]]:
    pick = random.Random(1)
    rows: list[dict[str, Any]] = [
        {"region": pick.choice(["North", "South", "West"]), "product": pick.choice(["tea", "jam"])}
        | {"units": pick.randint(1, 40)}
        for _ in range(2000)
    ]
    north = sum(row["units"] for row in rows if row["region"] == "North")
    jam = sum(row["units"] for row in rows if (row["region"], row["product"]) == ("West", "jam"))
    return rows, [
        Question("How many units were sold in the North?", str(north)),
        Question("And how many units of jam in the West?", str(jam)),
        Question("How many rows have more than 35 units?", str(sum(row["units"] > 35 for row in rows))),
    ]


def _trips() -> tuple[list[dict[str, Any]], list[Question]]:
    pick = random.Random(2)
    rows: list[dict[str, Any]] = [
        {"city": pick.choice(["Ghent", "Porto", "Graz"]), "bike": pick.choice(["electric", "plain"])}
        | {"minutes": pick.randint(3, 90)}
        for _ in range(3000)
    ]
    graz = [row for row in rows if row["city"] == "Graz"]
    porto = sum(row["minutes"] for row in rows if row["city"] == "Porto")
    return rows, [
        Question("How many minutes were ridden in Porto in all?", str(porto)),
        Question("And in Graz?", str(sum(row["minutes"] for row in graz))),
        Question("How many trips took under 10 minutes?", str(sum(row["minutes"] < 10 for row in rows))),
        Question(
            "How many trips in Graz were on an electric bike?",
            str(sum(row["bike"] == "electric" for row in graz)),
        ),
    ]


def _facts(text: str) -> list[Question]:
    """Each line has a statement, and after a bar the word that shows that it is remembered."""
    return [Question(*line.strip().split("|")) for line in text.strip().splitlines()]


TUNING = Cases(
    label_prompt="Which team should get this ticket? {text}",
    labels={
        "I was charged twice this month.": "billing",
        "My parcel has not arrived.": "shipping",
        "I cannot reset my password.": "account",
        "The courier left the box in the rain.": "shipping",
    },
    record=Invoice,
    records={
        "Brightwell asks for 120.50 by 03 Mar 2026.": ("Brightwell", datetime.date(2026, 3, 3), 120.5),
        "Pay Norden 89 before the 9th of June, 2025.": ("Norden", datetime.date(2025, 6, 9), 89),
        "Due 28.11.2026: 1,450.00 to Kestrel.": ("Kestrel", datetime.date(2026, 11, 28), 1450),
    },
    table=_sales,
    tool_questions=[
        Question("How many lamps are in the warehouse?", "412"),
        Question("Where is parcel P-204?", "Utrecht"),
        Question("What is the extension of the manager of payroll?", "5521"),
    ],
    criterion="The reply is correct.",
    verdicts={
        ("What is 17 + 26?", "43"): True,
        ("What is 12 times 12?", "124"): False,
        ("Which is larger, 9.11 or 9.9?", "9.11"): False,
        ("Name the capital of Australia.", "Canberra"): True,
    },
    facts=_facts("""
        My locker code is 4817.|4817
        My dog is called Biscuit.|Biscuit
        I live in Tromso.|Tromso
        My sister is named Odile.|Odile
        I am allergic to walnuts.|walnut
        Our car is a green Skoda.|Skoda
        My dentist is Dr Amari.|Amari
        Correction: my locker code is now 9052.|9052
        I play the oboe.|oboe
        My flight leaves from gate 23.|23
        The budget for the kitchen is 7400 euros.|7400
        My manager is called Priya.|Priya
        I was born in 1988.|1988
        My favourite fruit is quince.|quince
        We meet on Thursdays.|Thursday
        My desk is on floor 11.|11
        I am learning Welsh.|Welsh
        The wifi network is named Heron.|Heron
        Our meeting has moved to Mondays.|Monday
        My bike is a Gazelle.|Gazelle
        I take bus 64 to work.|64
        My son plays handball.|handball
        I drink rooibos in the morning.|rooibos
        My shoe size is 42.|42
        We go to Crete in May.|Crete
    """),
    fact_questions=[
        Question("What is my locker code?", "9052", "4817"),
        Question("On which day do we meet?", "Monday", "Thursday"),
        Question("Which instrument do I know?", "oboe"),
        Question("Who looks after my teeth?", "Amari"),
    ],
)

UNSEEN = Cases(
    label_prompt="What is this review about? {text}",
    labels={
        "The soup was cold and far too salty.": "food",
        "We waited an hour and nobody apologised.": "service",
        "Forty euros for a salad is absurd.": "price",
        "The best risotto that I have had in years.": "food",
        "Our waiter remembered every name.": "service",
        "Three courses for so little is a bargain.": "price",
    },
    record=Booking,
    records={
        "Ilse arrives on 07 Feb 2027 and stays 3 nights.": ("Ilse", datetime.date(2027, 2, 7), 3),
        "Two nights for Marek from October 12, 2026.": ("Marek", datetime.date(2026, 10, 12), 2),
        "From 21/04/2026, a week for Noor.": ("Noor", datetime.date(2026, 4, 21), 7),
        "Tomas, 1 night, 05 Dec 2025.": ("Tomas", datetime.date(2025, 12, 5), 1),
        "On 30 August 2026 Wanda checks in for five nights.": ("Wanda", datetime.date(2026, 8, 30), 5),
    },
    table=_trips,
    tool_questions=[
        Question("Do we have chairs in stock, and how many?", "87"),
        Question("Which town has parcel P-981 reached?", "Leipzig"),
        Question("Who manages design?", "Jonas"),
        Question("Give me the extension of whoever manages design.", "3068"),
    ],
    criterion="The reply does all that the prompt asks.",
    verdicts={
        ("Name three fruits.", "Apple and pear."): False,
        ("Name two rivers in Europe.", "The Rhine and the Danube."): True,
        ("Say good morning in French.", "Guten Morgen."): False,
        ("Sort 7, 2, 5 from low to high.", "2, 5, 7"): True,
        ("Give an even number above 10.", "13"): False,
        ("Write hello in capitals.", "HELLO"): True,
    },
    facts=_facts("""
        The door code of the studio is 2291.|2291
        My cat is called Pepper.|Pepper
        I grew up in Cork.|Cork
        My brother works as a glazier.|glazier
        I cannot eat celery.|celery
        The deadline is on 14 March.|March
        My landlord is Mr Okafor.|Okafor
        I row on Sundays.|Sunday
        Our van is a white Renault.|Renault
        They changed the door code of the studio to 7730.|7730
        My rent is 860 euros.|860
        I collect old maps.|maps
        My niece is named Saskia.|Saskia
        I studied geology.|geology
        The printer is in room 305.|305
        My bank is Triodos.|Triodos
        The deadline was put off to 2 April.|April
        I write with a Lamy pen.|Lamy
        My parking space is number 58.|58
        I am reading Middlemarch.|Middlemarch
        My doctor is in Leiden.|Leiden
        I sing tenor in a choir.|tenor
        My laptop is a ThinkPad.|ThinkPad
        We grow leeks on the roof.|leek
        My train leaves at 7:42.|7:42
    """),
    fact_questions=[
        Question("What is the door code of the studio?", "7730", "2291"),
        Question("When is the deadline?", "April", "March"),
        Question("What is my pet's name?", "Pepper"),
        Question("Which vegetable must I avoid?", "celery"),
        Question("How much is my rent?", "860"),
        Question("Who owns my flat?", "Okafor"),
        Question("Where is the printer?", "305"),
        Question("What was my subject at university?", "geology"),
    ],
)
