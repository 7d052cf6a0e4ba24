from ._step import STEP


def main() -> None:
    print(STEP)
