from explaincheck.cli.app import main

main()
