import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from tests.support.make_corpus.cases import CASES, Case
from tests.support.make_corpus.verify import verify


def main(cases: Sequence[Case]) -> int:
    """Build and verify the cases in the folder named on the command line."""
    parser = argparse.ArgumentParser(description="Generate barcode videos and manifest.json.")
    parser.add_argument("out_dir", type=Path)
    out_dir: Path = parser.parse_args().out_dir.resolve()
    out_dir.mkdir(parents=True, exist_ok=True)
    problems = []
    for case in cases:
        path = out_dir / case.file
        case.build(path)
        problems += [f"{case.file}: {problem}" for problem in verify(path, case.entry())]
    records = ",\n".join(json.dumps(case.entry()) for case in cases)
    (out_dir / "manifest.json").write_text(f"[\n{records}\n]\n")
    for problem in problems:
        print(problem, file=sys.stderr)
    print(f"{len(cases)} files written, {len(problems)} problems")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(CASES))
