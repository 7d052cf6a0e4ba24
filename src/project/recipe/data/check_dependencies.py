"""Fails unless the environment meets a wheel's Requires-Dist: check_dependencies.py WHEEL."""

from __future__ import annotations

import sys
import zipfile
from email.parser import BytesParser

from kiln_requirements import installed, packaging


def requirements_of(wheel: str) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if name.endswith(".dist-info/METADATA")]
        metadata = BytesParser().parsebytes(archive.read(min(names, key=len)), headersonly=True)
    return metadata.get_all("Requires-Dist", [])


def main() -> None:
    texts = requirements_of(sys.argv[1])
    if not texts:
        return
    parser = packaging("requirements")
    if parser is None:
        print("@kiln-warning not checking the wheel's dependencies: `packaging` is not installed")
        return
    problems = []
    for text in texts:
        requirement = parser.Requirement(text)
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        found = installed(requirement.name)
        if found is None:
            problems.append(f"{text} (not installed)")
        elif not requirement.specifier.contains(found.version, prereleases=True):
            problems.append(f"{text} ({found.version} is installed)")
    if problems:
        print(f"@kiln-error the wheel requires {', '.join(problems)}")
        sys.exit("@kiln-hint install them, or list them in pythonRelaxDeps or pythonRemoveDeps")


main()
