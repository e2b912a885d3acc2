from pathlib import Path

import lemon_widgets as lw

with lw.Session("script", model="smol-a", preset="Polite") as s:
    for text in ["Hello", "Hello"]:
        reply = s.chat(text)
        print(reply.text, reply.stale)
    print(s.ask("What does this say?", Path("policy.docx")).text)
    for row in s.map(["A refund, please", "The van never came"], preset="Nearest", confidence=True):
        print(row["reply"], round(row["reply_confidence"], 4))
