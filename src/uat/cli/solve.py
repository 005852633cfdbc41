"""`uat solve EQUATION ...`"""

import argparse
import re
from pathlib import Path

from uat.analysis.linear_systems import METHODS, LinearSystem, expression
from uat.data.tables.cells import text_encoding
from uat.errors import UatError

_VERDICTS = {
    "independent": "The system is independent: it has exactly one solution.",
    "dependent": "The system is dependent: it has infinitely many solutions.",
    "inconsistent": "The system is inconsistent: it has no solution. The least-squares one is:",
}


def _from_file(path: Path) -> LinearSystem:
    """Equations, or an augmented matrix with or without a header, a row on each line."""
    lines = path.read_text(text_encoding(path)).lstrip("\ufeff").splitlines()
    lines = [line for line in (line.partition("#")[0].strip(" \t,;|[]") for line in lines) if line]
    if lines and all("=" in line for line in lines):
        return LinearSystem.from_equations(lines)
    if any(";" in line or ("\t" in line and ", " not in line) for line in lines):  # commas are decimal marks then
        lines = [line.replace(",", ".") for line in lines]
    elif any(re.search(r"\d,\d", line) and re.search(r"\d +[-+\d]", line) for line in lines):
        raise UatError(f"{path} has both commas and spaces between digits. Use decimal points.")
    rows = [[expression(cell.strip('"')) for cell in re.split(r"\s*[,;|]\s*|\s+", line)] for line in lines]
    header = rows.pop(0) if rows and all(cell.is_Symbol for cell in rows[0]) else []
    if not rows or any(len(row) != len(header or rows[0]) or not all(cell.is_number for cell in row) for row in rows):
        raise UatError(
            f"{path} is not an augmented matrix: each line needs the same count of numbers, and nothing else."
        )
    return LinearSystem.from_augmented(rows, [cell.name for cell in header[:-1]])


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("uat solve", description="Solve a system of linear equations exactly.")
    parser.add_argument(
        "equations",
        nargs="+",
        metavar="EQUATION",
        help='such as "2x + y = 3"; or one file of equations or with an augmented matrix',
    )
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
    system = _from_file(Path(typed[0])) if from_file else LinearSystem.from_equations(typed)
    if options.plot:
        from uat.report.system_plot import draw_system

        if Path(options.plot).suffix.lower() not in (".png", ".pdf", ".svg"):
            raise UatError(f"--plot needs a .png, .pdf or .svg file, not {options.plot!r}.")
        draw_system(system).savefig(options.plot)
    if options.method:
        print(*METHODS[options.method](system), sep="\n", end="\n\n")
    print(_VERDICTS[system.kind])
    for unknown, value in system.solution().items():
        approximately = f" (about {float(value):.6g})" if value.is_Rational and not value.is_Integer else ""
        print(f"  {unknown} is free" if value == unknown else f"  {unknown} = {value}{approximately}")
    if options.plot:
        print(f"Plot: {options.plot}")
    return 0
