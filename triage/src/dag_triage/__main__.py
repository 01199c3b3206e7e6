from dag_triage.cli import main

main()
