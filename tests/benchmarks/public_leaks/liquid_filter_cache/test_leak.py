from liquid import Environment


def test_it():
    template = Environment().from_string("{{ title | upcase }}: {{ lines.size }} lines")
    for n in range(200):
        lines = [f"entry {i} of report {n} " * 10 for i in range(1500)]
        assert template.render(title="report", lines=lines) == "REPORT: 1500 lines"
