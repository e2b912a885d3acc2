import os

import lemon_widgets as lw

session = lw.Session("script", replay=os.environ.get("REPLAY", True))
print(session.chat("Hello").text)
for preset in lw.Preset(name="Base").sweep(temperature=[0, 1]):
    session.change_preset(preset)
    print(session.chat("Same words").text)
session.set_enabled_tools(["note"])
print(session.chat(f"Critique: {session.get_history()[-1]['content']}").text)
session.set_history(session.get_history()[:2])
print(session.chat("After the cut").text)
print([row.text for row in session.compare("p", ["Default", "Code"], history=True).rows])
session.close()
