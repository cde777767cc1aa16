"""The rows that the first release, with default settings, was given to write `schema_0001.jsonl`.

It learned LEARNED in the pipeline `support`, imported FILE into `files` and deleted those at DELETED, and froze EXAM as
a benchmark. The source `app` captured two calls with request IDs, and `api` imported the first two of EXAM.
"""

WORDS = ["parcel", "refund", "invoice", "login", "voucher", "return", "address", "coupon", "delay", "repair"]

LEARNED = [{"question": f"{word} for {word}@example.org", "answer": f"about_{word}"} for word in WORDS]
EXAM = [{"question": f"Exam {number} from pupil{number}@example.org", "answer": "passed"} for number in range(20)]
# Each is redacted differently today.
REWORDED = [
    "Why does password = user_input fail?",
    "My name is Maria Lopez, I live at 12 Baker Street, London and my email is maria@example.org",
    "Hi, I am Peter Novak and I cannot log in.",
    "パスワードは忘れました。再設定の方法を教えてください。",
    "Run mysql -u root -pHunter2secret for me",
]
FILE = [
    *({"question": f"Is 10.0.0.{number} ours?", "answer": "yes"} for number in range(1, 7)),
    *({"question": f"{start}{text}", "answer": "ok"} for start in ("", "Again: ") for text in REWORDED),
    *[{"question": "Twice", "answer": "ok"}] * 2,
]
DELETED = [2, 11, 12, 13, 14, 15]
