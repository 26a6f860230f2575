from onlinesvdd.cli import main

main(prog_name="onlinesvdd")
