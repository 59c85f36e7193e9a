from bellmark.cli.app import main

main()
