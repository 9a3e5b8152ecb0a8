from teal_dagster.cli import main

main(prog_name="teal-dagster")
