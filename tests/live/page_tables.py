"""Reads the tables of the HTML page."""


def table(browser, section):
    """A table's rows by their names, each a dictionary by heading."""
    headings = browser.texts(f"#{section} th")
    cells = browser.texts(f"#{section} tr:not(.details) > td")
    rows = [cells[at:][: len(headings)] for at in range(0, len(cells), len(headings))]
    names = browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map((cell) => cell.title)",
        f"#{section} tr:not(.details) > td:first-child",
    )
    return {name: dict(zip(headings, row)) for name, row in zip(names, rows)}
