"""Short texts of many kinds, whose token counts per character differ by more than ten times."""

import base64
import hashlib
import json
import uuid

_NOISE = [hashlib.sha256(bytes([n])).digest() for n in range(12)]
_ORDERS = [
    {"order_id": f"A-{1040 + 37 * n}", "customer": name, "total": 19.5 * n, "paid": n > 1, "tags": ["gift"]}
    for n, name in enumerate(["Ada Okafor", "Jonas Berg", "Mei Tanaka"], 1)
]

SAMPLES: dict[str, str] = {
    "english": (
        "The ferry left an hour late, so we spent the morning walking along the harbour and watching the "
        "fishermen repair their nets. By the time we reached the island, the weather had changed completely. "
        "Our host, a retired teacher, explained that visitors usually underestimate the distance to the "
        "lighthouse, and recommended that we take plenty of water."
    ),
    "chat": (
        "Hey! I can't believe it's been so long. How's the new job? I've been super busy, but we finally "
        "got a puppy, and she's adorable. Let me know if you're free on Saturday... we'd love to see you!"
    ),
    "markdown": (
        "## Getting started\n\n1. **Install** the package with `pip install example`.\n"
        "2. Read the [guide](https://example.org/docs/guide.html).\n\n"
        "| Option | Default |\n|---|---|\n| `timeout` | 30 |\n| `retries` | 3 |\n\n> Note: *back up* first.\n"
    ),
    "python": (
        "def moving_average(values: list[float], width: int = 3) -> list[float]:\n"
        '    if width < 1:\n        raise ValueError(f"width must be positive, not {width!r}")\n'
        "    totals = [0.0]\n    for value in values:\n        totals.append(totals[-1] + value)\n"
        "    return [(b - a) / width for a, b in zip(totals, totals[width:])]\n"
    ),
    "javascript": (
        "export async function loadUserProfile(userId) {\n\tconst res = await fetch(`/api/users/${userId}`);"
        "\n\tif (!res.ok) throw new Error(res.statusText);\n"
        "\tconst { firstName, avatarUrl } = await res.json();\n"
        "\tdocument.querySelector('#name').textContent = firstName ?? '';\n\treturn avatarUrl;\n}\n"
    ),
    "json": json.dumps(_ORDERS),
    "indented json": json.dumps(_ORDERS, indent=2),
    "csv": "day,count,mean\n" + "".join(f"2024-03-{n + 10},{n * 731},{n * 0.377:.3f}\n" for n in range(12)),
    "hex": "\n".join(noise.hex() for noise in _NOISE[:5]),
    "uuids": " ".join(str(uuid.UUID(bytes=noise[:16])) for noise in _NOISE[:8]),
    "base64": base64.b64encode(b"".join(_NOISE[:8])).decode(),
    "dna": "".join("ACGT"[byte % 4] for byte in b"".join(_NOISE)),
    "capitals": "WARNING: THE BACKUP OF VOLUME SEVEN FAILED. CONTACT YOUR ADMINISTRATOR. " * 3,
    "french": (
        "L'été dernier, nous sommes allés à la montagne avec nos grands-parents. Après une journée de "
        "randonnée, ma sœur a préparé des crêpes près de la cheminée, et nous avons décidé "
        "d'y retourner à Noël."
    ),
    "german": (
        "Gestern hat mir meine Nachbarin erzählt, dass die Straßenbahnhaltestelle wegen Bauarbeiten "
        "verlegt wird. Deshalb müssen wir früher aufstehen, "
        "um pünktlich zur Geburtstagsfeier meines Bruders zu kommen."
    ),
    "polish": (
        "Wczoraj wieczorem poszliśmy z przyjaciółmi nad rzekę, żeby obejrzeć zachód słońca. Później zrobiło "
        "się chłodno, więc wróciliśmy do domu i ugotowaliśmy zupę z grzybów zebranych w pobliskim lesie."
    ),
    "indonesian": (
        "Kemarin saya pergi ke pasar bersama adik untuk membeli sayuran dan buah segar. Setelah itu kami "
        "memasak makan siang, lalu membersihkan halaman rumah sebelum hujan turun pada sore hari."
    ),
    "vietnamese": (
        "Sáng nay tôi đi chợ với mẹ để mua rau và cá. Trời mưa rất to nên chúng tôi phải đợi ở một quán cà "
        "phê nhỏ gần nhà. Buổi chiều cả gia đình cùng nấu ăn và nói chuyện về chuyến du lịch sắp tới."
    ),
    "russian": (
        "Вчера вечером мы долго гуляли по набережной и обсуждали планы на лето. Сестра хочет поехать в горы, "
        "а я предпочитаю море. В конце концов мы решили сначала навестить бабушку, которая живёт в деревне."
    ),
    "greek": (
        "Χθες το απόγευμα πήγαμε στη θάλασσα με τους φίλους μας. Το νερό ήταν κρύο, αλλά κολυμπήσαμε για "
        "μία ώρα και μετά φάγαμε ψάρι σε μια μικρή ταβέρνα δίπλα στο λιμάνι."
    ),
    "arabic": (
        "ذهبت أمس إلى السوق مع أخي لشراء بعض الخضروات والفواكه. كان الطقس حارا جدا، فجلسنا في مقهى صغير "
        "وشربنا الشاي بالنعناع. في المساء زارتنا جدتي وحكت لنا قصة عن طفولتها في القرية."
    ),
    "hebrew": (
        "אתמול בערב הלכנו לים עם חברים. המים היו קרים, אבל שחינו כמעט שעה ואחר כך אכלנו ארוחת ערב במסעדה "
        "קטנה ליד הנמל. בשבוע הבא אנחנו מתכננים לנסוע לצפון."
    ),
    "hindi": (
        "कल शाम हम अपने दोस्तों के साथ बाज़ार गए थे। वहाँ बहुत भीड़ थी, "
        "इसलिए हमने जल्दी से सब्ज़ियाँ खरीदीं और घर लौट आए। "
        "रात को माँ ने स्वादिष्ट खाना बनाया और हमने छुट्टियों की योजना बनाई।"
    ),
    "thai": (
        "เมื่อวานฉันไปตลาดกับแม่เพื่อซื้อผักและผลไม้ อากาศร้อนมากเราจึงแวะดื่มน้ำมะพร้าวที่ร้านเล็กๆริมถนน "
        "ตอนเย็นทุกคนในครอบครัวช่วยกันทำอาหารและคุยเรื่องการเดินทางไปเชียงใหม่ในเดือนหน้า"
    ),
    "chinese": (
        "昨天下午我和朋友去了郊外的植物园，那里的樱花已经全部开放了。我们沿着湖边散步，拍了很多照片，"
        "然后在一家小饭馆吃了饺子。回家的路上突然下起大雨，幸好邻居开车经过，把我们送到了地铁站。"
        "下个月我们打算一起去爬山，顺便看望住在附近的老师。"
    ),
    "japanese": (
        "昨日の午後、友達と一緒に駅の近くの新しいカフェへ行きました。チーズケーキがとてもおいしかったので、"
        "家族のお土産にも買いました。帰り道で急に雨が降り出しましたが、傘を持っていなかったので、"
        "本屋でしばらく雨宿りをしました。来月は京都へ旅行する予定です。"
    ),
    "korean": (
        "어제 오후에 친구와 함께 한강 공원에 갔습니다. "
        "날씨가 좋아서 자전거를 타고 김밥도 먹었습니다. "
        "저녁에는 갑자기 비가 와서 근처 서점에서 책을 읽으며 기다렸습니다. "
        "다음 달에는 부산으로 여행을 갈 계획입니다."
    ),
    "emoji": "🎉🎂🎈 👍🏽 👨‍👩‍👧‍👦 ❤️🔥 🇯🇵🇧🇷 😂😅🥲 🦊🐙🦜 🍋🥑🧀 🚀✨🌍 " * 4,
    "symbols": "∀ε>0 ∃δ: |x−a|<δ ⇒ |f(x)−f(a)|≤ε — “quoted” ± 5 °C → €20 … ┌──┬──┐ │ ✓│ ✗│ └──┴──┘\n" * 3,
}
