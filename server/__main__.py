from ct2serve.cli import main

main(prog_name="ct2serve")
