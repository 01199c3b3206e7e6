from labkit._cli.main import main

main()
