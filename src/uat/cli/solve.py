"""`uat solve EQUATION ...`"""

import argparse
import io
import re
from pathlib import Path

from uat.analysis.linear_systems import METHODS, LinearSystem, expression
from uat.data.text import read_text
from uat.errors import UatError
from uat.records.outputs import OutputFolder

_COMMENT = re.compile(r"#(?!N/A|[A-Z]+(/0)?[!?]).*")
"""A spreadsheet's errors, such as #DIV/0!, are cells."""
_VERDICTS = {
    "independent": "The system is independent: it has exactly one solution.",
    "dependent": "The system is dependent: it has infinitely many solutions.",
    "inconsistent": "The system is inconsistent: it has no solution. The least-squares one is:",
}


def _from_file(path: Path, decimal: str | None) -> LinearSystem:
    """Equations, or an augmented matrix with or without a header, a row on each line."""
    from uat.data.tables.matrices import read_matrix

    lines = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if (line := _COMMENT.sub("", line)).strip(" \t,;|[]\x1a"):
            lines[number] = line
    if lines and all("=" in line for line in lines.values()):
        return LinearSystem.from_equations([line.strip(" \t,;|[]") for line in lines.values()])
    rows = {number: list(map(expression, cells)) for number, cells in read_matrix(path, lines, decimal).items()}
    first = next(iter(rows.values()), [])
    header = rows.pop(min(rows)) if first and all(cell.is_Symbol for cell in first) else []
    if not rows:
        raise UatError(f"{path} has no equations.")
    for number, row in rows.items():
        if len(row) != len(first) or not all(cell.is_number for cell in row):
            raise UatError(
                f"{path} is not an augmented matrix: line {number} needs {len(first)} numbers, and nothing else."
            )
    return LinearSystem.from_augmented(list(rows.values()), [cell.name for cell in header[:-1]])


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("uat solve", description="Solve a system of linear equations exactly.")
    parser.add_argument(
        "equations",
        nargs="+",
        metavar="EQUATION",
        help='such as "2x + y = 3"; or one file of equations or with an augmented matrix',
    )
    parser.add_argument("--decimal", choices=["point", "comma"], help="the decimal mark, where a file is ambiguous")
    parser.add_argument("--method", choices=METHODS, help="show the steps")
    parser.add_argument(
        "--plot", nargs="?", const="system.png", metavar="FILE", help="draw the lines or planes (default: system.png)"
    )
    # An equation may start with a minus sign, which argparse would take for an option.
    options = parser.parse_intermixed_args([f" {text}" if re.match("-[^-].*=", text) else text for text in arguments])
    typed = [text.strip() for text in options.equations]
    if options.plot and "=" in options.plot:  # a bare --plot took the first equation as its file
        typed, options.plot = [options.plot, *typed], "system.png"
    from_file = len(typed) == 1 and "=" not in typed[0] and Path(typed[0]).is_file()
    system = _from_file(Path(typed[0]), options.decimal) if from_file else LinearSystem.from_equations(typed)
    if options.plot:
        from uat.report.system_plot import draw_system

        path = Path(options.plot)
        if path.suffix.lower() not in (".png", ".pdf", ".svg"):
            raise UatError(f"--plot needs a .png, .pdf or .svg file, not {options.plot!r}.")
        picture = io.BytesIO()
        draw_system(system).savefig(picture, format=path.suffix[1:].lower())
        OutputFolder(path.parent).write({path.name: picture.getvalue()})
    if options.method:
        print(*METHODS[options.method](system), sep="\n", end="\n\n")
    print(_VERDICTS[system.kind])
    for unknown, value in system.solution().items():
        approximately = f" (about {float(value):.6g})" if value.is_Rational and not value.is_Integer else ""
        print(f"  {unknown} is free" if value == unknown else f"  {unknown} = {value}{approximately}")
    if options.plot:
        print(f"Plot: {options.plot}")
    return 0
