from headrace.cli.main import run

run()
