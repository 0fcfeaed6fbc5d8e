from neartime.cli.main import main

main()
