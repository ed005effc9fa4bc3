from faceroll.cli.main import main

main()
