from streamdedup.cli.main import main

main()
