"""The headings of a finding's parts. The outputs print them, and `explain` finds them in a log."""

SECTIONS = {
    "advice": "What to do",
    "shares": "Who held what",
    "contributors": "Caused by",
    "slowest": "Slowest",  # the contributors, where nothing was stuck
    "involved": "Involved",  # the contributors, where they may not be the cause
    "suspects": "One of these",
    "evidence": "Evidence",
    "stack": "Stack",
    "history": "History",
}
