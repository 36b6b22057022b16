import io

import ujson


def test_it():
    report = {"rows": [{"id": n, "text": "abc" * 60} for n in range(500)]}
    failures = 0
    for _ in range(600):
        output = io.StringIO()
        output.close()
        try:
            ujson.dump(report, output)
        except ValueError:
            failures += 1
    assert failures == 600
