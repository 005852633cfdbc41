from uat.cli.main import main

main()
