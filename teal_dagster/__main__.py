"""The entry point of the `teal-dagster` process."""

import gc

# Nearly all that a command allocates lives as long as it does, so the default of 700 spends a tenth of a run on
# searches for garbage that find none.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000


def start() -> None:
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    from teal_dagster.cli import main

    try:
        main(prog_name="teal-dagster")
    finally:
        # Spares the last collection, which walks everything as the process ends.
        gc.freeze()


if __name__ == "__main__":
    start()
