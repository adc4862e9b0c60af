from idtrail.cli import main

main(prog_name="idtrail")
